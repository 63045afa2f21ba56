import asyncio
import threading
from typing import Literal

import pytest

import tidegate


@pytest.fixture
def tools():
    return tidegate.Toolbox(".")


def test_a_function_is_defined_by_its_signature_and_docstring(tools):
    @tools.add
    def fetch(job: str, steps: list[int] | None = None, level: Literal["all", "errors"] = "all"):
        """The log of a job.

        Args:
            job: Its name,
                in full.
        """

    definition = tools.definitions()[-1]
    assert (definition.name, definition.description) == ("fetch", "The log of a job.")
    assert definition.schema["required"] == ["job"] and definition.schema["properties"].pop(
        "max_output_tokens"
    )
    assert definition.schema["properties"] == {
        "job": {"type": "string", "description": "Its name, in full."},
        "steps": {"type": "array", "items": {"type": "integer"}},
        "level": {"type": "string", "enum": ["all", "errors"]},
    }
    with pytest.raises(tidegate.SettingsError, match="`row`"):
        tools.add(lambda row: row, name="echo")
    tools.add(lambda row: row, name="echo", schema={"properties": {"row": {}}}, read_only=True)
    assert tools.call("echo", {"row": [1]}).text == "[1]" and tools.definitions()[-1].annotations["read_only"]


def test_its_answer_is_bounded_recalled_and_admitted_like_any_other(tools, log):
    tools.add(lambda: {"log": log}, name="fetch")
    answer = tools.call("fetch", {"max_output_tokens": 300})
    (result,) = tidegate.Ledger("the task").admit([answer])
    assert result.tokens <= 300 and "error: it broke" in result.text
    assert "step 7 ok" in tools.call("recall", {"id": result.id, "pointer": "/log", "lines": "7:7"}).text


def test_a_mistake_or_an_exception_is_an_answer_but_an_interrupt_is_not(tools):
    @tools.add
    def fail(hard: bool):
        raise KeyboardInterrupt if hard else LookupError(threading.current_thread().name)

    failed, wrong = tools.call("fail", {"hard": False}), tools.call("fail", {"soft": True})
    assert failed.is_error and failed.text == "error: LookupError: MainThread\n"
    assert wrong.is_error and "'hard'" in wrong.text
    with pytest.raises(KeyboardInterrupt):
        tools.call("fail", {"hard": True})
    assert not tools.call("list").is_error


def test_an_async_tool_runs_on_the_callers_loop_and_is_cancelled_with_it(tools):
    @tools.add
    async def count():
        yield "one\n"
        yield {"two": 2}

    async def main():
        started, ended = asyncio.Event(), asyncio.Event()

        @tools.add
        async def hang():
            started.set()
            try:
                await asyncio.Event().wait()
            finally:
                ended.set()

        call = asyncio.create_task(tools.acall("hang"))
        await started.wait()
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
        await ended.wait()
        return (await tools.acall("count")).text

    assert asyncio.run(main()) == tools.call("count").text == 'one\n{"two": 2}\n'
