"""`@bounded`: the gate around a tool function."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import functools
import inspect
import io
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from typing import Any, ParamSpec, Protocol, TypeVar, cast, overload

from . import _native
from ._errors import ToolError
from ._gate import READ_SIZE, Gate, Limit, Output, Piece, Readable, as_piece, default_gate, feed
from ._native import Answer, Bounded
from ._tools import RECALL
from ._values import SNIFFED, as_json, is_binary, is_of_framework, is_plain

P = ParamSpec("P")
T = TypeVar("T")


class Decorator(Protocol):
    """What `bounded(...)` returns."""

    @overload
    def __call__(
        self, function: Callable[P, Awaitable[T]], /
    ) -> Callable[P, Coroutine[Any, Any, T | str]]: ...
    @overload
    def __call__(self, function: Callable[P, T], /) -> Callable[P, T | str]: ...


@overload
def bounded(function: Callable[P, Awaitable[T]], /) -> Callable[P, Coroutine[Any, Any, T | str]]: ...
@overload
def bounded(function: Callable[P, T], /) -> Callable[P, T | str]: ...
@overload
def bounded(*, gate: Gate | None = None, **limits: Limit) -> Decorator: ...
def bounded(
    function: Callable[..., Any] | None = None, /, *, gate: Gate | None = None, **limits: Limit
) -> Any:
    """Bounds what a sync or async tool function returns or raises. Its signature and docstring stay.

    Text, in a `str`, bytes, an open file or a generator, becomes a bounded `str`. Plain data stays as it is
    if it fits, and otherwise becomes bounded JSON text. All else is left alone, such as an image or a
    framework's own object. Notices name the tool that `recall_tool` makes.

    It cannot know who calls the function. A tool that a script calls needs an adapter or the gateway instead.

    Use it bare, or with a gate or limits: `@bounded(max_output_tokens=2000)`.
    """
    if limits:
        # A senseless limit is reported where it is written.
        (gate or Gate())._with(limits, "bounded")
    if function is None:
        return functools.partial(bounded, gate=gate, **limits)
    if not callable(function):
        raise TypeError(
            "bounded takes a function; give limits by name, as in bounded(max_output_tokens=2000)"
        )
    bounder = Bounder(getattr(function, "__name__", type(function).__name__), gate, limits)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        with bounder.errors():
            value = function(*args, **kwargs)
            if not isinstance(value, Awaitable | AsyncIterator):
                return bounder.result(value)
        return bounder.awaited(value)

    @functools.wraps(function)
    async def call_async(*args: Any, **kwargs: Any) -> Any:
        with bounder.errors():
            value = function(*args, **kwargs)
        return await bounder.awaited(value)

    forms = (function, type(function).__call__)
    is_async = any(inspect.iscoroutinefunction(f) or inspect.isasyncgenfunction(f) for f in forms)
    return call_async if is_async else call


@dataclasses.dataclass
class Bounder:
    """Bounds the results of one tool."""

    tool: str
    gate: Gate | None
    limits: dict[str, Limit]

    @functools.cached_property
    def native(self) -> _native.Gate:
        """Made at the first call, so that importing a module of tools does not settle the default gate."""
        native = (self.gate or default_gate())._with(self.limits, "bounded")
        return native.with_recall_tool(native.recall_tool or RECALL)

    def text(self, output: Output) -> str:
        if isinstance(output, str) and output.startswith(_native.NOTICE_START):
            # It is cut already. If it has to be shorter, that is drawn from the original.
            source = None if self.native.fits(self.tool, output) else self.native.uncut(self.tool, output)
            if source is not None:
                return source.render().text
        result = self.native.cap_brief(self.tool, output)
        if result is None:
            recorder = self.native.record(self.tool)
            feed(recorder, output)
            result = recorder.finish().render()
        return result.text

    def result(self, value: Any) -> Any:
        if isinstance(value, Piece | io.IOBase):
            return value if _is_binary(value) else self.text(value)
        if isinstance(value, Iterator):
            return self.text(map(as_piece, value))
        if isinstance(value, Bounded | Answer):
            return self.text(value.text)
        if type(value) is tuple and len(value) == 2:
            # It may be LangChain's content and artifact, of which a model reads only the first.
            content = self.result(value[0]) if is_plain(value[0]) else value[0]
            return value if content == value[0] else (content, value[1])
        if not is_plain(value):
            return value
        # Frameworks send a value as its JSON or as its `str`, so both must fit.
        document = as_json(value)
        fits = self.native.fits(self.tool, document) and self.native.fits(self.tool, str(value))
        return value if fits else self.text(document)

    async def awaited(self, value: Any) -> Any:
        with self.errors():
            if inspect.isawaitable(value):
                value = await value
            if isinstance(value, AsyncIterator):
                recorder = self.native.record(self.tool)
                async for item in value:
                    feed(recorder, as_piece(item))
                return recorder.finish().render().text
            if isinstance(value, str | bytes) and len(value) > READ_SIZE:
                return await asyncio.to_thread(self.text, value)
            return self.result(value)

    @contextlib.contextmanager
    def errors(self) -> Iterator[None]:
        """Bounds an exception's message, which frameworks show to the model, and keeps its type if it can."""
        try:
            yield
        except Exception as error:
            message = str(error)
            # A framework's exception that holds more than a message steers the run, as an interrupt does.
            steers = error.args != (message,) and is_of_framework(error)
            if steers or self.native.fits(self.tool, message):
                raise
            text = self.text(message)
            if error.args == (message,):
                error.args = (text,)
            copies = [name for name, held in vars(error).items() if isinstance(held, str) and held == message]
            vars(error).update(dict.fromkeys(copies, text))
            if str(error) != text and not is_of_framework(error):
                raise ToolError(text) from error
            raise


def _is_binary(value: Any) -> bool:
    if isinstance(value, str | io.TextIOBase):
        return False
    if not isinstance(value, io.IOBase):
        view = memoryview(value)
        return is_binary((view.cast("B")[:SNIFFED] if view.c_contiguous else view).tobytes())
    if not value.seekable():
        return hasattr(value, "peek") and is_binary(value.peek(SNIFFED))
    position, start = value.tell(), cast("Readable", value).read(SNIFFED)
    value.seek(position)
    return isinstance(start, bytes) and is_binary(start)
