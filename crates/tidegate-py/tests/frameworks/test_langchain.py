import asyncio
import base64
from typing import Annotated

import mcp_server
import pytest
from checks import CUT, THREE_FLOODS, assert_paced, once
from harnesses import ERROR, LOG, LangChain, flood
from langchain.agents import AgentState
from langchain.agents.middleware import SummarizationMiddleware, after_agent, after_model, wrap_model_call
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from pydantic import BaseModel

import tidegate

TASK = {"messages": [("user", "task")]}
THREAD = {"configurable": {"thread_id": "1"}}


@pytest.fixture
def harness(provider):
    return LangChain(provider.url)


@pytest.fixture(params=["middleware", "decorator"])
def bounding(request):
    """What goes around a tool's function, and the limits of the middleware."""
    return (
        (lambda function: function, {"budget": "100k"})
        if request.param == "middleware"
        else (tidegate.bounded, None)
    )


class Notes(AgentState):
    notes: str


def test_artifacts_state_updates_and_interrupts_pass_untouched(harness, provider, bounding):
    around, limits = bounding

    @tool(response_format="content_and_artifact")
    @around
    def query():
        """Has an artifact."""
        return LOG, {"rows": LOG}

    @tool
    @around
    def remember(id: Annotated[str, InjectedToolCallId]):
        """Updates the state."""
        answer = interrupt({"approve": LOG})
        return Command(update={"notes": LOG, "messages": [ToolMessage(answer, tool_call_id=id)]})

    provider.script = once(("query", {}), ("remember", {}))
    agent = harness.agent([query, remember], limits, state_schema=Notes, checkpointer=InMemorySaver())
    assert agent.invoke(TASK, THREAD)["__interrupt__"][0].value == {"approve": LOG}
    state = agent.invoke(Command(resume="yes"), THREAD)
    (queried,) = [message for message in state["messages"] if message.name == "query"]
    assert set(state) == {"messages", "notes"} and state["notes"] == LOG and queried.artifact == {"rows": LOG}
    assert queried.content.startswith(CUT) and set(provider.requests[-1].results) == {queried.content, "yes"}


def test_images_pass_and_are_priced(harness, provider, png):
    image = {
        "type": "image_url",
        "image_url": {"url": f"data:image/png;base64,{base64.b64encode(png).decode()}"},
    }

    def screenshot():
        """Shows the screen."""
        return [{"type": "text", "text": LOG}, image]

    provider.script = lambda _: [("screenshot", {})] * 2
    assert harness.run(harness.agent([screenshot], {"budget": "100k"}), "task") == "report"
    text, sent = next(message for message in provider.requests[1].messages if message["role"] == "tool")[
        "content"
    ]
    assert text["text"].startswith(CUT) and ERROR in text["text"] and sent == image
    assert provider.requests[-2].is_warned and provider.billed <= 100_000


def test_what_goes_to_the_caller_is_not_cut(harness, provider):
    provider.script = once(("flood", {}))
    assert harness.run(harness.agent([tool(return_direct=True)(flood)], {}), "task") == LOG
    updates = harness.agent([flood], {"budget": "100k"}).stream(TASK, stream_mode="updates")
    assert [update["tools"]["messages"][0].content for update in updates if "tools" in update] == [LOG]


def test_a_history_that_began_without_us_is_bounded_in_the_state_too(harness, provider):
    call = AIMessage("", tool_calls=[{"name": "flood", "args": {}, "id": "1"}])
    history = [
        ("user", "first"),
        call,
        ToolMessage(LOG, tool_call_id="1"),
        AIMessage("seen"),
        ("user", "next"),
    ]
    messages = harness.agent([flood], {"budget": "100k"}).invoke({"messages": history})["messages"]
    assert [messages[2].content] == provider.requests[0].results and messages[2].content.startswith(CUT)


@pytest.mark.filterwarnings("ignore:.*beta")
def test_mcp_tools(harness, provider):
    from langchain.mcp import MCPAdapter

    async def main():
        async with MCPAdapter(mcp_server.server) as server:
            return await harness.arun(harness.agent(await server.list_tools(), {}), "task")

    provider.script = once(("fetch_log", {}))
    asyncio.run(main())
    assert provider.requests[-1].results[0].startswith(CUT) and "it broke" in provider.requests[-1].results[0]


def test_the_report_can_be_structured(harness, provider):
    class Finding(BaseModel):
        cause: str

    provider.script = lambda request: (
        THREE_FLOODS if "flood" in request.tools else [("Finding", {"cause": "typo"})]
    )
    agent = harness.agent([flood], {"budget": "40k"}, response_format=ToolStrategy(Finding))
    assert (
        agent.invoke(TASK)["structured_response"] == Finding(cause="typo") and provider.requests[-1].is_report
    )


@pytest.mark.parametrize("limit", range(14, 18))
def test_the_steps_of_other_middleware_are_counted_against_the_recursion_limit(harness, provider, limit):
    others = [after_model(lambda *_: None, name="checks"), after_agent(lambda *_: None, name="ends")]
    provider.script = lambda _: [("flood", {})]
    agent = harness.agent([flood], {"budget": "10m"}, others)
    assert agent.invoke(TASK, {"recursion_limit": limit})["messages"][-1].text == "report"


def test_a_summary_makes_room_in_the_window(harness, provider):
    def page() -> str:
        """Reads on."""
        return LOG[:4000]

    def script(request):
        return [("page", {})] if request.tools and len(provider.requests) < 25 else "done"

    provider.script = script
    summary = SummarizationMiddleware(harness.model(), trigger=("messages", 8), keep=("messages", 2))
    assert harness.run(harness.agent([page], {"context_window": 20_000}, [summary]), "task") == "done"
    assert not any(request.is_warned for request in provider.requests)


def test_a_sub_agent_that_is_paused_and_resumed_is_charged_once(harness, provider):
    def ask() -> str:
        """Asks the user."""
        return interrupt("go on?")

    def build():
        child = harness.agent([flood, ask], {})

        def delegate() -> str:
            """Gives a task to a helper."""
            return child.invoke({"messages": [("user", "part")]})["messages"][-1].text

        return harness.agent([delegate, flood], {"budget": "150k"}, checkpointer=saver)

    def script(request):
        if request.task == "task" and not request.results:
            return [("delegate", {})]
        return [("ask", {})] if request.task == "part" and len(request.results) == 9 else THREE_FLOODS

    provider.script, provider.reply_tokens, saver = script, 700, InMemorySaver()
    assert build().invoke(TASK, THREAD)["__interrupt__"]
    assert build().invoke(Command(resume="yes"), THREAD)["messages"][-1].text == "report"
    assert_paced(provider.of("part"), 65_000)
    assert 130_000 < provider.billed <= 150_000


def test_anthropics_models_get_the_report_in_their_own_terms(harness, provider):
    class Anthropic(type(harness.model())):
        thinking: dict = {"type": "enabled", "budget_tokens": 10_000}  # noqa: RUF012
        _llm_type = property(lambda _: "anthropic-chat")

    seen = []

    @wrap_model_call
    def spy(request, handler):
        seen.append(request)
        return AIMessage("done")

    harness.model = lambda **settings: Anthropic(model="scripted", base_url=provider.url, **settings)
    harness.run(harness.agent([flood], {"budget": "40k", "max_steps": 0}, [spy], max_reply=64_000), "task")
    settings = seen[0].model_settings
    assert seen[0].tool_choice == {"type": "none"} and 30_000 < settings["max_tokens"] < 40_000
    harness.run(harness.agent([flood], {"budget": "40k"}, [spy], max_reply=64_000), "task")
    settings = seen[1].model_settings
    assert 1024 <= settings["thinking"]["budget_tokens"] < settings["max_tokens"] < 10_000
