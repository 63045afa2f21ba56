import asyncio
import base64
import dataclasses
import inspect
import io
import json
import subprocess
from pathlib import Path

import pydantic
import pytest
from agents import ToolOutputImage
from langchain_core.messages import ToolMessage
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.types import Command, Interrupt
from pydantic_ai import BinaryContent, ModelRetry, ToolReturn

import tidegate

CUT = "[tidegate truncated: true"


def test_signature_and_docstring_stay(log):
    def fetch(job: str, *, attempt: int = 1) -> str:
        """The log of a job."""
        return log if job == "long" else f"{job} {attempt}"

    tool = tidegate.bounded(fetch)
    assert (tool.__name__, tool.__doc__) == ("fetch", "The log of a job.")
    assert inspect.signature(tool) == inspect.signature(fetch) and not inspect.iscoroutinefunction(tool)
    assert tool("short", attempt=2) == "short 2"
    assert tool("long").startswith(CUT) and "error: it broke" in tool("long")


def test_every_form_of_async_tool(log):
    async def function():
        return log

    async def generator():
        yield log

    class Instance:
        async def __call__(self):
            return log

    for tool in map(tidegate.bounded, [function, generator, Instance()]):
        assert inspect.iscoroutinefunction(tool) and asyncio.run(tool()).startswith(CUT)
    assert asyncio.run(tidegate.bounded(lambda: function())()).startswith(CUT)


def test_methods_limits_and_per_tool_settings(log, monkeypatch):
    class Tools:
        @tidegate.bounded(max_output_tokens=100)
        def small(self):
            return log

        @tidegate.bounded
        def fetch(self):
            return log

    Path("t.toml").write_text("[tools.fetch]\nmax_output_tokens = 500")
    monkeypatch.setenv("TIDEGATE_CONFIG", "t.toml")
    assert tidegate.cap(Tools().small()).tokens <= 100 < tidegate.cap(Tools().fetch()).tokens <= 500
    with pytest.raises(tidegate.SettingsError, match="max_tokens"):
        tidegate.bounded(max_tokens=100)
    with pytest.raises(TypeError, match="by name"):
        tidegate.bounded(100)


@dataclasses.dataclass
class Row:
    n: int


class Model(pydantic.BaseModel):
    n: int


@pytest.mark.parametrize("row", [lambda n: {"n": n}, Row, lambda n: Model(n=n)])
def test_a_structure_stays_if_it_fits_and_else_is_cut_as_json(row):
    echo = tidegate.bounded(lambda value: value)
    few = [row(1)]
    assert echo(few) is few
    notice, document = echo({"rows": [row(n) for n in range(20_000)]}).split("\n", 1)
    assert notice.startswith(CUT) and json.loads(document)["rows"][0] == {"n": 0}


def test_other_values(log):
    echo = tidegate.bounded(lambda value: value)
    assert [echo(None), echo(7), echo(b"bytes"), echo(io.StringIO("file"))] == [None, 7, "bytes", "file"]
    assert echo(iter(["a\n", {"b": 1}])) == 'a\n{"b": 1}\n'
    assert echo({(1, 2): log}).startswith(CUT)
    ran = tidegate.run("seq 100000")
    assert echo(ran) == ran.text


def fail(error):
    raise error


def test_a_long_error_is_bounded_and_keeps_its_type(log):
    short = KeyError("short")
    with pytest.raises(KeyError) as raised:
        tidegate.bounded(fail)(short)
    assert raised.value is short
    with pytest.raises(ModelRetry) as raised:
        tidegate.bounded(fail)(ModelRetry(log))
    assert str(raised.value).startswith(CUT) and raised.value.message == str(raised.value)


def test_a_long_error_that_makes_its_own_message_is_replaced(log):
    error = subprocess.CalledProcessError(1, log)
    with pytest.raises(tidegate.ToolError) as raised:
        tidegate.bounded(fail)(error)
    assert str(raised.value).startswith(CUT) and raised.value.__cause__ is error


def test_what_is_not_known_to_be_text_or_plain_data_is_left_alone(log, png):
    class Unknown:
        def __str__(self):
            return log

    encoded = base64.b64encode(png).decode()
    values = [
        *[png, io.BytesIO(png), Unknown(), {"rows": [Unknown()]}, {"log": log, "screenshot": png}],
        *[
            ToolReturn("done", metadata={"rows": log}),
            ["a chart", BinaryContent(png, media_type="image/png")],
        ],
        *[Command(update={"log": log}), ToolMessage("done", tool_call_id="1", artifact=log), ("done", log)],
        *[
            ToolOutputImage(image_url=f"data:image/png;base64,{encoded}"),
            [{"type": "image", "base64": encoded}],
        ],
    ]
    echo = tidegate.bounded(lambda value: value)
    assert [value for value in values if echo(value) is not value] == []
    assert values[1].tell() == 0


def test_of_a_pair_only_the_content_is_cut_and_a_listing_is_no_media(log):
    echo = tidegate.bounded(lambda value: value)
    content, artifact = echo((log, log))
    assert content.startswith(CUT) and artifact is log
    listing = [{"type": "file", "name": f"{n}.py", "url": f"/files/{n}"} for n in range(9000)]
    assert echo(listing).startswith(CUT)
    assert echo(log.encode() + b"\xff").startswith(CUT) and echo(log.encode("utf-16")).startswith(CUT)


def test_an_exception_that_steers_a_run_passes_untouched(log):
    for error in [GraphInterrupt([Interrupt(log)]), ParentCommand(Command(update={"log": log}))]:
        before = error.args
        with pytest.raises(type(error)) as raised:
            tidegate.bounded(fail)(error)
        assert raised.value is error and error.args == before
