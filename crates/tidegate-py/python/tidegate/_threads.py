"""Awaiting a blocking call."""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from ._native import Cancel

T = TypeVar("T")


async def in_thread(work: Callable[[Cancel], T], on_cancel: Callable[[], object] = lambda: None) -> T:
    """Runs `work` off the event loop. If the task is cancelled, so is `work`, and its end is waited for."""
    cancel = Cancel()
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work(cancel))
        except BaseException as error:
            result.set_exception(error)

    # Not the loop's executor: a few long commands would fill it, and stall even its name lookups.
    threading.Thread(target=contextvars.copy_context().run, args=[run], name="tidegate", daemon=True).start()
    done = asyncio.wrap_future(result)
    try:
        return await asyncio.shield(done)
    except BaseException as error:
        cancel.cancel()
        on_cancel()
        while isinstance(error, asyncio.CancelledError) and not done.done():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait([done])
        raise
