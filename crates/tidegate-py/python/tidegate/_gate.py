"""The gate, and the functions that use the default one."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Protocol, TypeAlias, runtime_checkable

from . import _native
from ._native import Answer, Bounded, Pending, Ran, Recorder
from ._threads import in_thread
from ._values import as_json, is_plain


@runtime_checkable
class Readable(Protocol):
    """An open file, in text or binary mode."""

    def read(self, size: int, /) -> str | bytes: ...


StrPath: TypeAlias = str | os.PathLike[str]
Piece: TypeAlias = str | bytes | bytearray | memoryview
Output: TypeAlias = Piece | os.PathLike[str] | Readable | Iterable[Piece]
"""Text, bytes, the path of a file, an open file, or pieces of text or bytes. A `str` is never a path."""
Command: TypeAlias = str | Sequence[StrPath]
"""Shell text, or a program and its arguments."""
Limit: TypeAlias = int | float | str | timedelta | tuple[float, float, float] | Callable[[str], int] | None
"""A number, text such as `256KiB`, or for `tokenizer` a function that counts. `None` changes nothing."""

READ_SIZE = 256 << 10


def feed(recorder: Recorder, output: Output) -> None:
    """Writes all of `output`, a piece at a time."""
    if isinstance(output, str | bytes):
        recorder.write(output)
    elif isinstance(output, bytearray | memoryview):
        view = memoryview(output)
        view = view.cast("B") if view.c_contiguous else memoryview(view.tobytes())
        for start in range(0, len(view), READ_SIZE):
            recorder.write(view[start : start + READ_SIZE].tobytes())
    elif isinstance(output, os.PathLike):
        with Path(output).open("rb") as file:
            feed(recorder, file)
    elif isinstance(output, Readable):
        while recorder.write(output.read(READ_SIZE)):
            pass
    elif isinstance(output, Iterable) and not isinstance(output, Mapping):
        for piece in output:
            if not isinstance(piece, Piece):
                raise TypeError(f"each piece must be str or bytes, not {type(piece).__name__}")
            feed(recorder, piece)
    else:
        raise TypeError(
            f"expected text, bytes, a path, a file or pieces of text, not {type(output).__name__}"
        )


def as_piece(item: object) -> Piece:
    """What a generator has yielded: text as it is, and anything else as a line of JSON."""
    return item if isinstance(item, Piece) else as_json(item) + "\n"


def feed_result(recorder: Recorder, result: object) -> None:
    """Writes what a tool has returned, as its model reads it: a path as its name, and data as JSON."""
    if isinstance(result, Piece | Readable):
        feed(recorder, result)
    elif isinstance(result, Iterator):
        feed(recorder, map(as_piece, result))
    elif isinstance(result, os.PathLike):
        recorder.write(os.fsdecode(result))
    elif isinstance(result, Bounded | Answer):
        recorder.write(result.text)
    elif is_plain(result):
        recorder.write(as_json(result))
    else:
        raise TypeError(
            f"expected text or plain data, and this {type(result).__name__} is or holds something else"
        )


class Gate:
    """Bounds results under one set of limits, and saves what it cuts. Safe to share between threads.

    A pickled gate keeps its limits wherever it is loaded.

    Args:
        store: The folder for saved outputs, instead of `$TIDEGATE_HOME` or the user's cache.
            Or `s3://bucket/prefix`, for recall on other machines too.
        recall_tool: The name of the model's recall tool, for notices to name instead of the command.
        **limits: Limits by name. They win over the `TIDEGATE_` variables and `tidegate.toml`, read now.
    """

    def __init__(
        self, *, store: StrPath | None = None, recall_tool: str | None = None, **limits: Limit
    ) -> None:
        self._open(store, None, recall_tool, limits)

    def _open(
        self,
        store: StrPath | None,
        choices: list[Any] | None,
        recall_tool: str | None,
        limits: dict[str, Limit],
    ) -> None:
        self._native = _native.Gate(store, choices).with_limits(limits, "Gate")
        if recall_tool is not None:
            self._native = self._native.with_recall_tool(recall_tool)
        self._store = store if store is None or "://" in str(store) else os.path.abspath(store)
        self._tokenizer = limits.get("tokenizer")

    def __getstate__(self) -> dict[str, Any]:
        state = {
            "store": self._store,
            "recall_tool": self._native.recall_tool,
            "limits": self._native.choices(),
        }
        return {**state, "tokenizer": self._tokenizer if callable(self._tokenizer) else None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        choices = [tuple(choice) for choice in state["limits"]]
        self._open(state["store"], choices, state["recall_tool"], {"tokenizer": state.get("tokenizer")})

    def _with(self, limits: dict[str, Limit], place: str) -> _native.Gate:
        """Refuses a limit that has no effect on `place`, the function or class that was given it."""
        return self._native.with_limits(limits, place) if limits else self._native

    def with_limits(self, **limits: Limit) -> Gate:
        """This gate with other limits."""
        return self._for(limits, "Gate")

    def _for(self, limits: dict[str, Limit], place: str) -> Gate:
        gate = object.__new__(Gate)
        gate._native, gate._store = self._with(limits, place), self._store
        gate._tokenizer = limits.get("tokenizer") or self._tokenizer
        return gate

    @property
    def limits(self) -> dict[str, str]:
        """Every limit in force, as a person would write it."""
        return dict(self._native.limits())

    def cap(self, /, output: Output, *, exit_code: int | None = None, **limits: Limit) -> Bounded:
        """Bounds text, bytes or a file, in fixed memory. What fits comes back unchanged.

        `exit_code` is that of the program that wrote the text: a hint for choosing lines.
        """
        brief = self._with(limits, "cap").cap_brief("cap", output) if exit_code is None else None
        return brief or self.capture(output, exit_code=exit_code, **limits).render()

    def capture(self, /, output: Output, *, exit_code: int | None = None, **limits: Limit) -> Pending:
        """As `cap`, but the size of the result is left for a `Ledger` to settle."""
        recorder = self.record(**limits)
        feed(recorder, output)
        return recorder.finish(exit_code)

    def record(self, **limits: Limit) -> Recorder:
        """Starts to capture a stream that arrives in pieces."""
        return self._with(limits, "cap").record("cap")

    def count(self, text: str) -> int:
        """What `text` costs in this gate's tokens."""
        return self._native.count(text)

    def save(self, output: str | bytes) -> str | None:
        """Saves text for recall without showing it, as a fold does. Returns its id, if it was saved."""
        return self._native.save(
            output.encode("utf-8", "surrogatepass") if isinstance(output, str) else output
        )

    def _capture_result(self, result: object, tool: str = "cap") -> Pending:
        """What a tool has returned. Text that was just cut is taken from its source, not cut again."""
        if isinstance(result, str) and result.startswith(_native.NOTICE_START):
            # A model may have asked recall for more than the usual cap.
            source = self._native.uncut(None if tool == self._native.recall_tool else tool, result)
            if source is not None:
                return source
        recorder = self._native.record(tool)
        feed_result(recorder, result)
        return recorder.finish()

    def run(
        self,
        /,
        command: Command,
        *,
        cwd: StrPath | None = None,
        env: Mapping[str, str | None] | None = None,
        input: str | bytes | None = None,
        merge: bool = False,
        **limits: Limit,
    ) -> Ran:
        """Runs a command under the watchdog and bounds its output. Ctrl-C stops all its processes.

        Args:
            command: Shell text for bash, or a program and its arguments.
            cwd: The folder to run in.
            env: Changes to our environment; `None` removes a variable.
            input: What the command reads. Without it, stdin is empty.
            merge: Sends stderr into stdout, which keeps the order between them.
            **limits: Limits for this call, such as `timeout`.

        Raises:
            RunError: The command could not be started.
        """
        return _native.run(self._with(limits, "run"), _request(command, cwd, env, input, merge), None)

    async def arun(
        self,
        /,
        command: Command,
        *,
        cwd: StrPath | None = None,
        env: Mapping[str, str | None] | None = None,
        input: str | bytes | None = None,
        merge: bool = False,
        **limits: Limit,
    ) -> Ran:
        """As `run`, for asyncio. Cancelling the task stops the command's processes first."""
        request = _request(command, cwd, env, input, merge)
        return await in_thread(functools.partial(_native.run, self._with(limits, "run"), request))

    def recall(
        self,
        /,
        id: str,
        *,
        grep: str | None = None,
        context: int = 0,
        before: int | None = None,
        after: int | None = None,
        lines: str | None = None,
        bytes: str | None = None,
        head: int | None = None,
        tail: int | None = None,
        pointer: str | None = None,
        line_numbers: bool = False,
        **limits: Limit,
    ) -> Bounded:
        """Reads or searches what a result left out. Without a selector, gives the first page.

        Args:
            id: The id of a cut result.
            grep: Lines that match this regular expression, with their numbers.
            context: Lines to show around each match.
            before: Lines to show before each match, instead of `context`.
            after: Lines to show after each match, instead of `context`.
            lines: `A:B`, counted from 1, both included.
            bytes: `A:B`, counted from 0, without byte B.
            head: The first so many lines.
            tail: The last so many lines.
            pointer: A part of a JSON document, such as `/rows/0`. Other selectors apply to its lines.
            line_numbers: Put the number of each line before it.
            **limits: Limits for this call.

        Raises:
            RecallError: The id is unknown, or the selector is senseless.
        """
        search = {"grep": grep, "context": context, "before": before, "after": after}
        part = {"lines": lines, "bytes": bytes, "head": head, "tail": tail, "pointer": pointer}
        return self._with(limits, "recall").recall(id, {**search, **part, "line_numbers": line_numbers})

    def recall_raw(
        self,
        id: str,
        *,
        lines: str | None = None,
        bytes: str | None = None,
        head: int | None = None,
        tail: int | None = None,
    ) -> bytes:
        """The original bytes, without any bound: not for a model. Raises if they are not all saved."""
        return self._native.recall_raw(id, {"lines": lines, "bytes": bytes, "head": head, "tail": tail})


def _request(
    command: Command,
    cwd: StrPath | None,
    env: Mapping[str, str | None] | None,
    input: str | bytes | None,
    merge: bool,
) -> dict[str, Any]:
    return {
        "shell": isinstance(command, str),
        "words": [command] if isinstance(command, str) else [os.fsdecode(word) for word in command],
        "cwd": cwd,
        "env": list((env or {}).items()),
        "input": input.encode("utf-8", "surrogatepass") if isinstance(input, str) else input,
        "merge": merge,
    }


@functools.cache
def default_gate() -> Gate:
    """The gate of the package's functions. It reads the user's settings when it is first used."""
    return Gate()
