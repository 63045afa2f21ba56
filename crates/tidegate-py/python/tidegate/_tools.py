"""The bounded tools, and their definitions as each provider takes them."""

from __future__ import annotations

import asyncio
import functools
import json
import os
from collections.abc import Callable, Coroutine, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypeVar

from . import _native, _own_tools
from ._errors import SettingsError
from ._gate import Gate, Limit, StrPath, default_gate
from ._native import Answer, Cancel
from ._threads import in_thread

Api: TypeAlias = Literal["openai-chat", "openai-responses", "anthropic", "gemini"]
Arguments: TypeAlias = Mapping[str, Any] | str | None
"""A call's arguments, or their JSON text as the provider sent it."""

F = TypeVar("F", bound=Callable[..., Any])

RECALL = "recall"


@dataclass(frozen=True)
class Definition:
    """A tool as a model is told of it."""

    name: str
    description: str
    schema: dict[str, Any]
    """The JSON Schema of its arguments, in the subset that every provider accepts."""
    annotations: dict[str, bool]
    """`read_only`, `destructive`, `idempotent` and `open_world`, in the sense of MCP."""


class Toolbox:
    """The tools of one agent: `read`, `search`, `list` and `recall`, and more where allowed.

    Calls may run side by side. As a context manager, it stops its commands on the way out.

    Args:
        root: The folder that file tools are confined to, and that relative paths start from.
        *more_roots: Other folders that they may touch.
        allow: `exec` adds `exec` and `wait`, which no root confines; `write` adds `edit` and `write`;
            `secrets` lets the file tools open `.env`, private keys and the like.
        hide_env: Variables to keep from commands, such as provider keys.
        gate: The gate whose limits and store are used.
        **limits: Limits for these tools.
    """

    def __init__(
        self,
        root: StrPath = ".",
        *more_roots: StrPath,
        allow: str | Iterable[str] = (),
        hide_env: str | Iterable[str] = (),
        gate: Gate | None = None,
        **limits: Limit,
    ) -> None:
        self._gate = (gate or default_gate())._with(limits, "Toolbox")
        self._native = _native.Toolbox(
            self._gate, root, more_roots, ",".join(_words(allow)), _words(hide_env)
        )
        self._own: set[str] = set()

    def add(
        self,
        function: F,
        *,
        name: str | None = None,
        description: str | None = None,
        schema: Mapping[str, Any] | None = None,
        read_only: bool = False,
    ) -> F:
        """Offers a sync or async function as a tool, in place of any other of its name. Also a decorator.

        It returns text, bytes, an open file, a generator or plain data. What it raises is shown to the model.

        Args:
            function: It is called with the model's arguments by name.
            name: By default the function's.
            description: By default its docstring.
            schema: The JSON Schema of its arguments. By default it is made from their annotations.
            read_only: A call changes nothing.
        """
        name = name or function.__name__
        description = description or _own_tools.description_of(function)
        definition = json.dumps(
            [name, description, dict(schema or _own_tools.schema_of(function)), read_only]
        )
        call = functools.partial(_own_tools.call, function)
        self._native = self._native.with_tool(self._gate, definition, call)
        self._own.add(name)
        return function

    def definitions(self) -> list[Definition]:
        """The tools on offer, always in the same order and words, which keeps a prompt cache warm."""
        return [Definition(**tool) for tool in json.loads(self._native.definitions())]

    def schemas(self, api: Api) -> list[dict[str, Any]]:
        """The value of `tools` in a request to this API."""

        def shaped(key: str) -> list[dict[str, Any]]:
            return [{"name": t.name, "description": t.description, key: t.schema} for t in self.definitions()]

        match api:
            case "openai-chat":
                return [{"type": "function", "function": tool} for tool in shaped("parameters")]
            case "openai-responses":
                # Strict mode, the default there, would make every argument required.
                return [{"type": "function", **tool, "strict": False} for tool in shaped("parameters")]
            case "anthropic":
                return shaped("input_schema")
            case "gemini":
                return [{"function_declarations": shaped("parameters")}]
        raise SettingsError(f"unknown API {api!r}: use openai-chat, openai-responses, anthropic or gemini")

    def call(self, name: str, arguments: Arguments = None) -> Answer:
        """Runs a tool. Whatever the model got wrong is an answer too, which tells it what to do instead."""
        # With a `Cancel`, a function runs on this thread, where Ctrl-C reaches it as it does any Python code.
        return self._native.call(name, _json(arguments), Cancel() if name in self._own else None)

    async def acall(self, name: str, arguments: Arguments = None) -> Answer:
        """As `call`, for asyncio. Cancelling the task stops a command or an async tool that it started."""
        loop = asyncio.get_running_loop()
        stopped: Future[None] = Future()

        def on_this_loop(work: Coroutine[Any, Any, Any]) -> object:
            started = asyncio.run_coroutine_threadsafe(work, loop)
            stopped.add_done_callback(lambda _: started.cancel())
            return started.result()

        def call(cancel: Cancel) -> Answer:
            _own_tools.AWAITER.set(on_this_loop)
            return self._native.call(name, _json(arguments), cancel)

        return await in_thread(call, on_cancel=stopped.cancel)

    def end_jobs(self) -> None:
        """Stops every command that these tools started and that still runs, and waits for their end."""
        self._native.end_jobs()

    def __enter__(self) -> Toolbox:
        return self

    def __exit__(self, *_: object) -> None:
        self.end_jobs()


def _words(words: str | Iterable[str]) -> list[str]:
    return [word.strip() for word in words.split(",")] if isinstance(words, str) else list(words)


def _json(arguments: Arguments) -> str:
    if isinstance(arguments, str):
        return arguments
    return json.dumps(dict(arguments) if isinstance(arguments, Mapping) else arguments, default=os.fspath)


def recall_tool(gate: Gate | None = None) -> Callable[..., str]:
    """A function named `recall` to register beside your `bounded` tools, which gets what they cut."""
    gate = gate or default_gate()
    tools = Toolbox("/", gate=gate)

    def recall(
        id: str,
        grep: str | None = None,
        context: int | None = None,
        lines: str | None = None,
        bytes: str | None = None,
        tail: int | None = None,
        pointer: str | None = None,
        max_output_tokens: int | None = None,
        before: int | None = None,
        after: int | None = None,
        head: int | None = None,
        line_numbers: bool | None = None,
    ) -> str:
        search = {"grep": grep, "context": context, "before": before, "after": after}
        part = {"lines": lines, "bytes": bytes, "head": head, "tail": tail, "pointer": pointer}
        form = {"line_numbers": line_numbers, "max_output_tokens": max_output_tokens}
        return tools.call(RECALL, {"id": id, **search, **part, **form}).text

    definition = next(tool for tool in tools.definitions() if tool.name == RECALL)
    described = [
        f"    {name}: {about['description']}" for name, about in definition.schema["properties"].items()
    ]
    recall.__doc__ = "\n".join([definition.description, "", "Args:", *described])
    recall.__name__ = recall.__qualname__ = gate._native.recall_tool or RECALL
    return recall
