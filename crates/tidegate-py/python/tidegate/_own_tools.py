"""A Python function as a tool of a `Toolbox`: its schema, and a call of it."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import json
import re
import types
import typing
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

from ._errors import SettingsError
from ._gate import feed_result
from ._native import Recorder

Awaiter: TypeAlias = Callable[[typing.Coroutine[Any, Any, Any]], Any]

AWAITER: contextvars.ContextVar[Awaiter] = contextvars.ContextVar("awaiter", default=asyncio.run)
"""Runs an async tool from the thread of its call: `acall` sends it back to the caller's loop."""

JSON_TYPES: dict[object, str] = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    Sequence: "array",
    dict: "object",
    Mapping: "object",
}


def description_of(function: Callable[..., Any]) -> str:
    """Its docstring, up to the arguments."""
    return (inspect.getdoc(function) or "").partition("\nArgs:\n")[0].strip()


def schema_of(function: Callable[..., Any]) -> dict[str, Any]:
    """The JSON Schema of its arguments, from their annotations and the `Args:` of its docstring."""
    section = (inspect.getdoc(function) or "").partition("\nArgs:\n")[2].partition("\n\n")[0]
    described = dict(re.findall(r"^ {2,4}(\w+)(?: \(.*?\))?: (.*(?:\n {5,}.*)*)", section, re.MULTILINE))
    properties, required = {}, []
    for name, parameter in inspect.signature(function, eval_str=True).parameters.items():
        properties[name] = _schema(name, parameter.annotation)
        if name in described:
            properties[name]["description"] = " ".join(described[name].split())
        if parameter.default is parameter.empty:
            required.append(name)
    return {"type": "object", "properties": properties, "required": required}


def _schema(name: str, annotation: object) -> dict[str, Any]:
    origin, members = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    given = [member for member in members if member is not type(None)]
    if origin is typing.Annotated or (origin in (typing.Union, types.UnionType) and len(given) == 1):
        return _schema(name, given[0])
    if origin is Literal:
        return {**_schema(name, type(members[0])), "enum": list(members)}
    if origin not in JSON_TYPES:
        raise SettingsError(
            f"the argument `{name}` is not annotated with a type of JSON: do so, or give `schema`"
        )
    kind = JSON_TYPES[origin]
    return (
        {"type": kind, "items": _schema(name, members[0])} if kind == "array" and members else {"type": kind}
    )


def call(function: Callable[..., Any], arguments: str, recorder: Recorder) -> str | None:
    """Records what the function gives, or returns the error that the model is to read."""
    given = json.loads(arguments)
    try:
        inspect.signature(function).bind(**given)
    except TypeError as error:
        return f"{error}; correct the arguments and call again"
    try:
        value = function(**given)
        if isinstance(value, Awaitable | AsyncIterator):
            AWAITER.get()(_record(value, recorder))
        else:
            feed_result(recorder, value)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


async def _record(value: Awaitable[object] | AsyncIterator[object], recorder: Recorder) -> None:
    if isinstance(value, Awaitable):
        feed_result(recorder, await value)
        return
    async for item in value:
        feed_result(recorder, iter([item]))
