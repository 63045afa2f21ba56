"""The three frameworks behind one interface, for what all their adapters must do alike.

Run as a program, it resumes a paused run.
"""

import asyncio
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import agents
import pydantic_ai
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.errors import GraphRecursionError
from langgraph.types import Command
from openai import AsyncOpenAI
from pydantic_ai.messages import ModelMessagesTypeAdapter
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from tidegate.langchain import TidegateMiddleware
from tidegate.openai_agents import with_tidegate
from tidegate.pydantic_ai import TidegateCapability

agents.set_tracing_disabled(True)

ERROR = "error: no field `colour` on type `Pen`"
LOG = "".join(f"{ERROR}\n" if n == 7000 else f"compiling unit {n}\n" for n in range(1, 12_001))
Tools = Sequence[Callable[..., Any]]
Limits = dict[str, Any] | None


def flood() -> str:
    """The log of the build."""
    return LOG


def deploy() -> str:
    """Needs approval."""
    return "deployed"


class LangChain:
    limit_error = GraphRecursionError

    def __init__(self, url: str) -> None:
        self.url = url

    def model(self, **settings: Any) -> Any:
        key: Any = "none"
        return ChatOpenAI(model="scripted", base_url=self.url, api_key=key, stream_usage=True, **settings)

    def agent(
        self,
        tools: Tools,
        limits: Limits,
        more: Sequence[Any] = (),
        max_reply: int | None = None,
        **options: Any,
    ) -> Any:
        ours = [] if limits is None else [TidegateMiddleware(**limits)]
        return create_agent(self.model(max_tokens=max_reply), tools, middleware=[*ours, *more], **options)

    def run(self, agent: Any, task: str, turns: int = 100) -> Any:
        return agent.invoke({"messages": [("user", task)]}, {"recursion_limit": 3 * turns + 2})["messages"][
            -1
        ].text

    async def arun(self, agent: Any, task: str) -> Any:
        return (await agent.ainvoke({"messages": [("user", task)]}))["messages"][-1].text

    async def stream(self, agent: Any, task: str) -> Any:
        chunks = agent.astream({"messages": [("user", task)]}, stream_mode="messages")
        return "".join([chunk.text async for chunk, _ in chunks if chunk.type == "AIMessageChunk"])

    def converse(self, agent: Any, tasks: Sequence[str]) -> None:
        messages: list[Any] = []
        for task in tasks:
            messages = agent.invoke({"messages": [*messages, ("user", task)]})["messages"]

    def pause_or_resume(self, task: str | None) -> Any:
        with SqliteSaver.from_conn_string("paused") as saver:
            approval = HumanInTheLoopMiddleware[Any, Any, Any]({"deploy": True})
            agent = self.agent([flood, deploy], {"budget": "100k"}, [approval], checkpointer=saver)
            given: Any = (
                {"messages": [("user", task)]}
                if task
                else Command(resume={"decisions": [{"type": "approve"}]})
            )
            return agent.invoke(given, {"configurable": {"thread_id": "1"}})["messages"][-1].text


class PydanticAI:
    limit_error = pydantic_ai.UsageLimitExceeded

    def __init__(self, url: str) -> None:
        self.url = url

    def agent(
        self,
        tools: Sequence[Any],
        limits: Limits,
        more: Sequence[Any] = (),
        max_reply: int | None = None,
        **options: Any,
    ) -> Any:
        model = OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=self.url, api_key="none"))
        ours = [] if limits is None else [TidegateCapability(**limits)]
        options["model_settings"] = {"max_tokens": max_reply} if max_reply else None
        return pydantic_ai.Agent(model, tools=tools, capabilities=[*ours, *more], **options)

    def run(self, agent: Any, task: str, turns: int = 100) -> Any:
        return agent.run_sync(task, usage_limits=pydantic_ai.UsageLimits(request_limit=turns)).output

    async def arun(self, agent: Any, task: str) -> Any:
        return (await agent.run(task)).output

    async def stream(self, agent: Any, task: str) -> Any:
        async with agent.run_stream(task) as result:
            return "".join([text async for text in result.stream_text(delta=True)])

    def converse(self, agent: Any, tasks: Sequence[str]) -> None:
        messages: list[Any] = []
        for task in tasks:
            messages = agent.run_sync(task, message_history=messages).all_messages()

    def pause_or_resume(self, task: str | None) -> Any:
        tools = [flood, pydantic_ai.Tool(deploy, requires_approval=True)]
        agent = self.agent(tools, {"budget": "100k"}, output_type=[str, pydantic_ai.DeferredToolRequests])
        if task:
            return Path("paused").write_bytes(agent.run_sync(task).all_messages_json())
        history = ModelMessagesTypeAdapter.validate_json(Path("paused").read_bytes())
        parts: list[Any] = [part for message in history for part in message.parts]
        approvals: Any = {
            part.tool_call_id: True for part in parts if getattr(part, "tool_name", "") == "deploy"
        }
        approved = pydantic_ai.DeferredToolResults(approvals=approvals)
        return agent.run_sync(message_history=history, deferred_tool_results=approved).output


class OpenAIAgents:
    limit_error = agents.MaxTurnsExceeded

    def __init__(self, url: str) -> None:
        self.url = url

    def model(self) -> Any:
        return agents.OpenAIChatCompletionsModel("scripted", AsyncOpenAI(base_url=self.url, api_key="none"))

    def agent(
        self,
        tools: Sequence[Any],
        limits: Limits,
        max_reply: int | None = None,
        name: str = "agent",
        **options: Any,
    ) -> Any:
        tools = [agents.function_tool(tool) if callable(tool) else tool for tool in tools]
        settings = agents.ModelSettings(max_tokens=max_reply, include_usage=True)
        agent = agents.Agent(name, model=self.model(), tools=tools, model_settings=settings, **options)
        return agent if limits is None else with_tidegate(agent, **limits)

    def run(self, agent: Any, task: str, turns: int = 100) -> Any:
        return agents.Runner.run_sync(agent, task, max_turns=turns).final_output

    async def arun(self, agent: Any, task: str) -> Any:
        return (await agents.Runner.run(agent, task, max_turns=100)).final_output

    async def stream(self, agent: Any, task: str) -> Any:
        events = agents.Runner.run_streamed(agent, task, max_turns=100).stream_events()
        data: list[Any] = [event.data async for event in events if event.type == "raw_response_event"]
        return "".join(one.delta for one in data if one.type == "response.output_text.delta")

    def converse(self, agent: Any, tasks: Sequence[str]) -> None:
        session = agents.SQLiteSession("1")
        for task in tasks:
            agents.Runner.run_sync(agent, task, session=session, max_turns=100)
        session.close()

    def pause_or_resume(self, task: str | None) -> Any:
        agent = self.agent([flood, agents.function_tool(deploy, needs_approval=True)], {"budget": "100k"})
        if task:
            return Path("paused").write_text(
                agents.Runner.run_sync(agent, task, max_turns=100).to_state().to_string()
            )
        state = asyncio.run(agents.RunState.from_string(agent, Path("paused").read_text()))
        state.approve(state.get_interruptions()[0])
        return agents.Runner.run_sync(agent, state).final_output


HARNESSES = {harness.__name__: harness for harness in (LangChain, PydanticAI, OpenAIAgents)}

if __name__ == "__main__":
    harness: Any = HARNESSES[sys.argv[1]](sys.argv[2])
    print(harness.pause_or_resume(None))
