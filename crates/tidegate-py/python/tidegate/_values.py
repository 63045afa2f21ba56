"""Which values are text or plain data, and how a model reads them."""

from __future__ import annotations

import base64
import binascii
import dataclasses
import datetime
import decimal
import enum
import json
import os
import re
import uuid
from collections.abc import Mapping
from typing import Any

from . import _native

# Their classes carry more than what a model reads, or steer a run.
FRAMEWORKS = re.compile(
    r"(agents|anthropic|autogen_\w+|claude_agent_sdk|crewai|deepagents|fastmcp|google\.adk|google\.genai"
    r"|langchain\w*|langgraph\w*|llama_index|mcp|mcp_types|openai|pydantic_ai\w*|strands)(\.|$)"
)
SCALARS = (str, int, float, type(None))
PRINTABLE = (
    datetime.date,
    datetime.time,
    datetime.timedelta,
    decimal.Decimal,
    enum.Enum,
    os.PathLike,
    uuid.UUID,
)
# The `type` of a content block that is no text, and the members that may hold its data.
MEDIA_TYPES = {"audio", "document", "file", "image", "image_url", "input_audio", "input_file", "input_image"}
MEDIA_TYPES |= {"computer_screenshot", "video"}
MEDIA_MEMBERS = (
    "base64",
    "data",
    "source",
    "image_url",
    "url",
    "file",
    "file_data",
    "file_id",
    "input_audio",
)
# Git looks at as much to tell a binary file from text.
SNIFFED = 8000


def is_of_framework(value: object) -> bool:
    """Whether its class, or a base of that, is an agent framework's."""
    return any(FRAMEWORKS.match(base.__module__) for base in type(value).__mro__)


def is_binary(start: bytes) -> bool:
    """Whether bytes that start so are an image, a document or the like, and no text."""
    is_utf16 = start.startswith((b"\xff\xfe", b"\xfe\xff"))
    return start.startswith(b"%PDF-") or (b"\0" in start[:SNIFFED] and not is_utf16)


def is_media(block: object) -> bool:
    """Whether it is a content block with an image, a sound or a file."""
    if not isinstance(block, Mapping) or not isinstance(kind := block.get("type"), str):
        return False
    # A listing also has rows of the type `file`, with a name or a link but no content.
    members = [name for name in MEDIA_MEMBERS if block.get(name)]
    return kind in MEDIA_TYPES and bool(members) and not (members == ["url"] and "name" in block)


def media_tokens(media: object) -> int:
    """What a content block costs, or its bytes, their base64 or a URL."""
    while isinstance(media, Mapping):
        media = next((media[name] for name in MEDIA_MEMBERS if media.get(name)), None)
    if isinstance(media, str):
        try:
            media = base64.b64decode(media.rpartition("base64,")[2])
        except (binascii.Error, ValueError):
            media = None
    return _native.media_tokens(media if isinstance(media, bytes) else b"")


def is_plain(value: object) -> bool:
    """Whether all of it is data that JSON can show with nothing lost."""
    waiting, seen = [value], {}
    while waiting:
        value = waiting.pop()
        if isinstance(value, SCALARS + PRINTABLE) or id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, list | tuple | set | frozenset):
            waiting.extend(value)
        elif isinstance(value, Mapping) and not is_media(value):
            waiting.extend(value.values())
        elif (fields := _fields(value)) is not None and not is_of_framework(value):
            waiting.extend(fields.values())
        else:
            return False
    return True


def as_json(value: object) -> str:
    """Plain data as text. The cutter keeps JSON valid, and finds an error inside its strings."""
    try:
        return json.dumps(value, ensure_ascii=False, default=_for_json)
    except (TypeError, ValueError):  # keys that JSON lacks, or a cycle
        return str(value)


def _fields(value: Any) -> dict[str, Any] | None:
    if isinstance(value, type):
        return None
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return dict(value) if hasattr(type(value), "model_fields") else None


def _for_json(value: Any) -> object:
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return list(value)
    fields = _fields(value)
    return str(value) if fields is None else fields
