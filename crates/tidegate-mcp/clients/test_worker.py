"""Gives a worker the official Python server, over stdio and over HTTP."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import unittest
from http.server import BaseHTTPRequestHandler, HTTPServer

import test_proxy
import uvicorn


class Model(BaseHTTPRequestHandler):
    """Asks for two rows and for many, and reports the results."""

    def do_POST(self):
        messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        results = [message["content"] for message in messages if message["role"] == "tool"]
        functions = [{"name": "mcp__rows__rows", "arguments": json.dumps({"count": n})} for n in (2, 20_000)]
        calls = [{"id": str(at), "function": function} for at, function in enumerate(functions)]
        message = (
            {"content": json.dumps([text[:200] for text in results])} if results else {"tool_calls": calls}
        )
        self.wfile.write(
            b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps({"choices": [{"message": message}]}).encode()
        )


class Worker(unittest.TestCase):
    def drive(self, server):
        home = self.enterContext(tempfile.TemporaryDirectory())
        model = self.enterContext(HTTPServer(("127.0.0.1", 0), Model))
        threading.Thread(target=model.serve_forever, daemon=True).start()
        self.addCleanup(model.shutdown)
        command = [os.environ["TIDEGATE"], "agent", "--api", "openai-chat", "--model", "m", "Count."]
        command += ["--base-url", f"http://127.0.0.1:{model.server_port}/v1"]
        command += ["--mcp-config", json.dumps({"mcpServers": {"rows": server}})]
        ran = subprocess.run(
            command, cwd=home, env={"HOME": home}, capture_output=True, text=True, check=False
        )
        self.assertEqual(ran.returncode, 0, ran.stderr)
        small, large = json.loads(ran.stdout)
        # The structured content only repeats the blocks.
        self.assertEqual(small.count("café"), 2)
        self.assertTrue(large.startswith("[tidegate truncated: true"), large)

    def test_stdio(self):
        self.drive({"command": sys.executable, "args": [os.path.abspath(test_proxy.__file__)]})

    def test_http(self):
        listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        server = uvicorn.Server(uvicorn.Config(test_proxy.server.streamable_http_app(), log_level="error"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        self.addCleanup(thread.join)
        self.addCleanup(setattr, server, "should_exit", True)
        self.drive({"type": "http", "url": f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"})
