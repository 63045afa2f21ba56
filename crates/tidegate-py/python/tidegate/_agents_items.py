"""The input items of the OpenAI Agents SDK, as entries of a history."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from ._account import Entry, Shown
from ._values import as_json, is_media, is_plain

Item: TypeAlias = Mapping[str, Any]

# A shorter `str` of a value is read as it is. It is cut only in a run's last turns, if at all.
SHORT_VALUE = 500


@dataclass(frozen=True)
class Place:
    """A message, a result, or one stream of one command in a shell call's result."""

    at: int
    stream: tuple[int, str] | None = None


def is_output(item: Item) -> bool:
    return str(item.get("type")).endswith("_output")


def is_of_model(item: Item) -> bool:
    return item.get("role", "assistant") == "assistant" and not str(item.get("type")).endswith(
        ("_output", "_response")
    )


def is_call(item: Item) -> bool:
    return str(item.get("type")).endswith("_call")


def places_in(items: Sequence[Item]) -> list[Place]:
    places = []
    for at, item in enumerate(items):
        if item.get("type") == "shell_call_output" and isinstance(item["output"], list):
            streams = [(n, name) for n in range(len(item["output"])) for name in ("stdout", "stderr")]
            places += [Place(at, stream) for stream in streams]
        # What a program of the model's calls goes to that program, and not into the history.
        elif (item.get("caller") or {}).get("type") != "program":
            places.append(Place(at))
    return places


def content_of(item: Item, place: Place) -> Any:
    if place.stream:
        return item["output"][place.stream[0]].get(place.stream[1], "")
    return item.get("output" if is_output(item) else "content")


def entry_of(item: Item, place: Place, tool: str, value: object) -> Entry:
    """`value` is what the tool returned, if that is known."""
    content = content_of(item, place)
    blocks = content if isinstance(content, list) else [content]
    media = [block for block in blocks if is_media(block)]
    text = "\n".join(
        block if isinstance(block, str) else block["text"] for block in blocks if _is_text(block)
    )
    if not is_output(item):
        return Entry(text or as_json(item.get("arguments") or item.get("action") or ""), media)
    if not isinstance(content, str | list) or item["type"] in ("program_output", "tool_search_output"):
        return Entry(text, media)
    return Entry(_as_data(text, value) if isinstance(content, str) else text, media, tool)


def _as_data(text: str, value: object) -> str:
    """The SDK sends a value as its `str`: one line, in which no error is found. So it is cut as JSON."""
    if len(text) < SHORT_VALUE:
        return text
    if value is not None:
        return (
            as_json(value) if not isinstance(value, str) and is_plain(value) and str(value) == text else text
        )
    try:
        return as_json(ast.literal_eval(text)) if text.startswith(("{'", "['", "[{'", "('")) else text
    except (ValueError, SyntaxError, MemoryError, RecursionError):
        return text


def _is_text(block: object) -> bool:
    return isinstance(block, str) or (isinstance(block, Mapping) and isinstance(block.get("text"), str))


def changed(item: Item, place: Place, shown: Shown) -> Item:
    content = content_of(item, place)
    if place.stream:
        outputs, (n, name) = list(item["output"]), place.stream
        outputs[n] = {**outputs[n], name: shown.after(content)}
        return {**item, "output": outputs}
    if isinstance(content, str):
        return {**item, "output": shown.after(content)}
    return {
        **item,
        "output": shown.among(content, _is_text, lambda text: {"type": "input_text", "text": text}),
    }
