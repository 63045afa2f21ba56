import asyncio

import mcp_server
import pytest
from checks import CUT, THREE_FLOODS, once
from harnesses import ERROR, LOG, PydanticAI, flood
from provider import text_of
from pydantic import BaseModel
from pydantic_ai import BinaryContent, ModelRetry, RunContext, ToolReturn, UsageLimits
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.messages import ToolReturnPart

import tidegate


@pytest.fixture
def harness(provider):
    return PydanticAI(provider.url)


def returns(result):
    return [
        part
        for message in result.all_messages()
        for part in message.parts
        if isinstance(part, ToolReturnPart)
    ]


@pytest.mark.parametrize(
    ("around", "limits"), [(lambda function: function, {"budget": "100k"}), (tidegate.bounded, None)]
)
def test_metadata_stays_with_the_app_and_an_image_is_an_image(harness, provider, png, around, limits):
    def query():
        """Has metadata."""
        return ToolReturn(
            "2 rows", content=[BinaryContent(png, media_type="image/png")], metadata={"rows": LOG}
        )

    provider.script = once(("query", {}))
    (part,) = returns(harness.agent([around(query)], limits).run_sync("task"))
    request = provider.requests[-1]
    assert part.metadata == {"rows": LOG} and request.results[0].startswith("2 rows")
    assert (
        "compiling" not in str(request.body)
        and '"tidegate"' not in str(request.body)
        and 2000 < request.billed < 3000
    )


def test_images_beside_a_flood_pass_and_are_priced(harness, provider, png):
    def screenshot():
        """Shows the screen."""
        return ToolReturn([LOG, BinaryContent(png, media_type="image/png")], metadata=LOG)

    provider.script = lambda _: [("screenshot", {})] * 2
    result = harness.agent([screenshot], {"budget": "100k"}).run_sync("task")
    text, image = (part := returns(result)[0]).content
    assert text.startswith(CUT) and ERROR in text and image.data == png and part.metadata == LOG
    assert result.output == "report" and provider.requests[-2].is_warned and provider.billed <= 100_000


def test_a_tools_extra_content_is_cut_and_the_users_prompt_is_not(harness, provider, png):
    def fetch(with_image: bool):
        """Attaches the log."""
        return ToolReturn(
            "attached", content=[LOG, BinaryContent(png, media_type="image/png")] if with_image else LOG
        )

    provider.script = once(("fetch", {"with_image": False}), ("fetch", {"with_image": True}))
    harness.run(harness.agent([fetch], {}), LOG)
    task, *attached = [
        text_of(message) for message in provider.requests[-1].messages if message["role"] == "user"
    ]
    assert task == LOG and "".join(attached).count(CUT) == "".join(attached).count(ERROR) == 2
    assert "image_url" in str(provider.requests[-1].body)


def test_a_retry_is_bounded_and_stays_a_retry(harness, provider):
    def build():
        """Fails."""
        raise ModelRetry(LOG)

    provider.script = once(("build", {}))
    (part,) = returns(harness.agent([build], {}).run_sync("task"))
    assert (
        part.outcome == "retried"
        and part.content.startswith(CUT)
        and ERROR in provider.requests[-1].results[0]
    )


def test_a_value_that_fits_keeps_its_type_in_the_history(harness, provider):
    def count():
        """Counts."""
        return {"n": 1}

    provider.script = lambda _: [("count", {})]
    provider.reply_tokens = 700
    parts = returns(harness.agent([count], {"budget": "40k"}).run_sync("task"))
    assert all(part.content == {"n": 1} for part in parts) and "[tidegate budget:" in str(
        provider.requests[-4].body
    )


def test_mcp_tools(harness, provider):
    provider.script = once(("fetch_log", {}))
    asyncio.run(harness.arun(harness.agent([], {}, toolsets=[MCPToolset(mcp_server.server)]), "task"))
    assert provider.requests[-1].results[0].startswith(CUT) and "it broke" in provider.requests[-1].results[0]


def test_the_report_can_be_structured_and_the_next_run_starts_afresh(harness, provider):
    class Finding(BaseModel):
        cause: str

    def script(request):
        is_forced = request.body["tool_choice"] != "required" or "flood" not in request.tools
        return [("final_result", {"cause": "typo"})] if is_forced else [("flood", {})]

    provider.script, agent = script, harness.agent([flood], {"max_steps": 1}, output_type=Finding)
    result = agent.run_sync("task")
    assert result.output == agent.run_sync("again", message_history=result.all_messages()).output
    assert [request.is_report for request in provider.requests] == [False, True] * 2


def test_the_report_comes_before_a_limit_on_calls(harness, provider):
    provider.script = lambda _: THREE_FLOODS
    agent = harness.agent([flood], {"budget": "10m"})
    assert agent.run_sync("task", usage_limits=UsageLimits(tool_calls_limit=7)).output == "report"
    assert len(provider.requests) == 3


def test_a_sub_agent_on_the_same_usage_leaves_a_request_for_its_parents_report(harness, provider):
    child = harness.agent([flood], {})

    async def delegate(ctx: RunContext) -> str:
        """Gives a task to a helper."""
        return (await child.run("part", usage=ctx.usage, usage_limits=ctx.usage_limits)).output

    provider.script = lambda request: [("flood" if request.task == "part" else "delegate", {})]
    assert harness.run(harness.agent([delegate], {"budget": "10m"}), "task", turns=6) == "report"
    assert [request.is_report for request in provider.requests] == [False] * 4 + [True] * 2
