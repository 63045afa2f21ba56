"""The methods of the default gate, as functions."""

import functools
import inspect
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar, cast

from ._gate import Gate, default_gate

P = ParamSpec("P")
T = TypeVar("T")


def _of_default_gate(method: Callable[Concatenate[Gate, P], T]) -> Callable[P, T]:
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return method(default_gate(), *args, **kwargs)

    async def call_async(*args: P.args, **kwargs: P.kwargs) -> object:
        return await call(*args, **kwargs)  # type: ignore[misc]

    function = call_async if inspect.iscoroutinefunction(method) else call
    # Bound to a stand-in, the method shows its signature without `self`.
    functools.update_wrapper(function, method.__get__(object()))
    function.__module__, function.__qualname__ = "tidegate", method.__name__
    return cast("Callable[P, T]", function)


cap = _of_default_gate(Gate.cap)
capture = _of_default_gate(Gate.capture)
count = _of_default_gate(Gate.count)
save = _of_default_gate(Gate.save)
run = _of_default_gate(Gate.run)
arun = _of_default_gate(Gate.arun)
recall = _of_default_gate(Gate.recall)
recall_raw = _of_default_gate(Gate.recall_raw)
