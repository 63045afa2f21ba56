"""A scripted model on loopback. It speaks Chat Completions, so each framework uses its real client."""

import contextlib
import itertools
import json
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import tidegate

IMAGE_TOKENS = 2000
Call = tuple[str, dict[str, Any]]


@dataclass
class Request:
    body: dict[str, Any]
    billed: int = 0

    @property
    def messages(self) -> list[dict[str, Any]]:
        return list(self.body["messages"])

    @property
    def task(self) -> str:
        return next(text_of(message) for message in self.messages if message["role"] == "user")

    @property
    def results(self) -> list[str]:
        return [text_of(message) for message in self.messages if message["role"] == "tool"]

    @property
    def tools(self) -> list[str]:
        return [tool["function"]["name"] for tool in self.body.get("tools", [])]

    @property
    def max_reply(self) -> int | None:
        return self.body.get("max_completion_tokens") or self.body.get("max_tokens")

    @property
    def is_report(self) -> bool:
        return "Report now" in text_of(self.messages[-1])

    @property
    def is_warned(self) -> bool:
        return any("[tidegate budget:" in result for result in self.results)


def text_of(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(block.get("text", "") for block in content)


@dataclass
class Provider:
    """`script` answers with text or with calls. Calls that a request forbids become the text `report`."""

    script: Callable[[Request], str | list[Call]] = lambda _: "done"
    url: str = ""
    requests: list[Request] = field(default_factory=list)
    refused: list[dict[str, Any]] = field(default_factory=list)
    """The requests in any other protocol."""
    obeys: bool = True
    reply_tokens: int = 100
    ids: Iterator[int] = field(default_factory=itertools.count)

    @property
    def billed(self) -> int:
        return sum(request.billed for request in self.requests)

    def of(self, task: str) -> list[Request]:
        return [request for request in self.requests if request.task == task]

    def answer(self, body: dict[str, Any]) -> tuple[dict[str, Any], dict[str, int]]:
        self.requests.append(request := Request(body))
        step = "report" if self.obeys and body.get("tool_choice") == "none" else self.script(request)
        message: dict[str, Any] = {"role": "assistant", "content": step}
        if not isinstance(step, str):
            functions = [{"name": name, "arguments": json.dumps(arguments)} for name, arguments in step]
            calls = [
                {"index": n, "id": f"call_{next(self.ids)}", "type": "function", "function": function}
                for n, function in enumerate(functions)
            ]
            message = {"role": "assistant", "content": None, "tool_calls": calls}
        texts = [text_of(one) + json.dumps(one.get("tool_calls", "")) for one in request.messages]
        images = json.dumps(body).count('"type": "image_url"')
        read = tidegate.count("\n".join([*texts, json.dumps(body.get("tools"))])) + images * IMAGE_TOKENS
        written = min(self.reply_tokens, request.max_reply or self.reply_tokens)
        request.billed = read + written
        return message, {"prompt_tokens": read, "completion_tokens": written, "total_tokens": request.billed}


@contextlib.contextmanager
def serving() -> Iterator[Provider]:
    provider = Provider()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if not self.path.endswith("/chat/completions"):
                provider.refused.append(body)
                return self.send_error(404)
            message, usage = provider.answer(body)
            choice = {"index": 0, "finish_reason": "stop" if message["content"] else "tool_calls"}
            head = {"id": f"reply_{next(provider.ids)}", "created": 1, "model": "scripted", "usage": usage}
            if body.get("stream"):
                chunk = {**head, "object": "chat.completion.chunk", "choices": [{**choice, "delta": message}]}
                kind, answer = "text/event-stream", f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
            else:
                whole = {**head, "object": "chat.completion", "choices": [{**choice, "message": message}]}
                kind, answer = "application/json", json.dumps(whole)
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(answer.encode())

        def log_message(self, format: str, *args: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        provider.url = f"http://127.0.0.1:{server.server_port}/v1"
        yield provider
        server.shutdown()
