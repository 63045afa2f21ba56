"""The examples' provider and project: a scripted model on loopback, and a long log."""

import contextlib
import json
import re
import tempfile
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

CAUSE = "error: no field `colour` on type `Pen`"
LOG = "".join(f"{CAUSE}\n" if n == 41_000 else f"compiling unit {n}\n" for n in range(1, 50_001))

Step = str | tuple[str, dict[str, Any]]


def page_until_warned(results: list[str]) -> Step:
    seen = "".join(results)
    if "cause.txt" in seen:
        return f"The build failed with {CAUSE}"
    if CAUSE in seen:
        return "write", {"path": "cause.txt", "content": CAUSE}
    if "[tidegate budget:" in seen:
        return "search", {"pattern": "error"}
    return "read", {"path": "build.log", "lines": f"{len(results) * 1000 + 1}:"}


def fetch_then_recall(results: list[str]) -> Step:
    if not results:
        return "fetch_log", {"job": "build"}
    notice = re.match(r"\[tidegate truncated: true.* tool recall (\w+)", results[0])
    if notice is None or CAUSE not in results[0]:
        return "The log told me nothing."
    if len(results) == 1:
        return "recall", {"id": notice[1], "lines": "25000:25000"}
    return f"The build failed with {CAUSE}. Halfway it was {results[1].strip()}."


class ChatCompletions(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(body)
        results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
        offered = [tool["function"]["name"] for tool in request["tools"]]
        step = (page_until_warned if "read" in offered else fetch_then_recall)(results)
        message: dict[str, Any]
        if isinstance(step, str):
            message = {"content": step}
        elif request.get("tool_choice") == "none":
            message = {"content": "I found nothing."}
        else:
            function = {"name": step[0], "arguments": json.dumps(step[1])}
            message = {
                "tool_calls": [{"id": f"call_{len(results)}", "type": "function", "function": function}]
            }
        finish = "stop" if "content" in message else "tool_calls"
        billed = len(body) // 3
        answer = {
            "id": "scripted",
            "object": "chat.completion",
            "created": 1,
            "model": request["model"],
            "choices": [{"index": 0, "finish_reason": finish, "message": {"role": "assistant", **message}}],
            "usage": {"prompt_tokens": billed, "completion_tokens": 30, "total_tokens": billed + 30},
        }
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextlib.contextmanager
def provider() -> Iterator[str]:
    """The base URL of a model that speaks OpenAI's Chat Completions."""
    with ThreadingHTTPServer(("127.0.0.1", 0), ChatCompletions) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


@contextlib.contextmanager
def project() -> Iterator[Path]:
    """A folder that holds build.log."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "build.log").write_text(LOG)
        yield Path(folder)
