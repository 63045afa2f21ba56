"""Drives `tidegate mcp` with the official Python client. TIDEGATE names the binary."""

import json
import os
import re
import tempfile
import unittest
from pathlib import Path

from mcp import Client, StdioServerParameters

CALLS = json.loads(Path(__file__).with_name("calls.json").read_text(encoding="utf-8"))


class Server(unittest.IsolatedAsyncioTestCase):
    async def drive(self, mode, revision):
        home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (home / "root").mkdir()
        server = StdioServerParameters(
            command=os.environ["TIDEGATE"],
            args=["mcp", "--root", str(home / "root"), "--allow", "exec,write"],
            env={"HOME": str(home), "TIDEGATE_HOME": str(home / "store")},
        )
        async with Client(server, mode=mode) as client:
            self.assertEqual(client.protocol_version, revision)
            listed = await client.list_tools()
            self.assertEqual({tool.name for tool in listed.tools}, {call["tool"] for call in CALLS})
            previous = ""
            for call in CALLS:
                arguments = json.loads(json.dumps(call["arguments"]).replace("$1", previous))
                result = await client.call_tool(call["tool"], arguments)
                [block] = result.content
                self.assertIsNone(result.structured_content)
                self.assertRegex(block.text, call["expect"])
                self.assertEqual(result.is_error, call.get("error", False))
                previous = "".join(re.search(call["expect"], block.text).groups())

    async def test_every_tool_after_a_handshake(self):
        await self.drive("legacy", "2025-11-25")

    async def test_every_tool_after_discovery(self):
        await self.drive("auto", "2026-07-28")
