"""tidegate around an agent of the OpenAI Agents SDK. Needs the extra `openai-agents`.

An agent has no hook that sees a run's `max_turns` or `RunConfig`. So `with_tidegate` marks the agent by its
recall tool, and puts a runner before the SDK's, which takes part in runs of marked agents and in no others.
"""

from __future__ import annotations

import asyncio
import contextlib
import copy
import dataclasses
import functools
import weakref
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, TypeAlias, TypeVar

from agents import (
    Agent,
    FunctionTool,
    Handoff,
    RunResult,
    RunResultStreaming,
    RunState,
    UserError,
    get_current_span,
)
from agents.run import AgentRunner, get_default_agent_runner, set_default_agent_runner

from ._account import Policy
from ._agents_history import Memory
from ._agents_run import Run
from ._gate import Gate, Limit

__all__ = ["with_tidegate"]

A = TypeVar("A", bound=Agent[Any])
Clones: TypeAlias = dict[int, tuple[Any, Any]]
"""By the id of an agent, that agent, which so stays alive, and its clone."""

_IN_FORCE: ContextVar[tuple[_Recall, Run] | None] = ContextVar("tidegate_in_force", default=None)
"""The run that we are inside, and whose policy it has."""


def with_tidegate(
    agent: A,
    *,
    gate: Gate | None = None,
    recall_tool: str | None = None,
    max_steps: int | None = None,
    **limits: Limit,
) -> A:
    """A clone of `agent` whose tools' results are bounded. With a `budget` it is warned, and reports in time.

    It has the tool `recall`. The agents that it hands off to or calls are covered, and share its budget.

    Args:
        agent: It is not changed.
        gate: The gate whose limits and store are used.
        recall_tool: Another name for the tool `recall`.
        max_steps: The working turns of a run. Its report comes after them.
        **limits: Limits by name, such as `budget`, `max_output_tokens` and `context_window`.
    """
    if not isinstance(runner := get_default_agent_runner(), _Runner):
        set_default_agent_runner(_Runner(runner))
    recall = _Recall(Policy(gate, recall_tool, max_steps, limits))
    return recall.given_to(agent, recall.clones)


class _Recall:
    """The function of the recall tool. An agent that has it is bounded under its policy."""

    def __init__(self, policy: Policy) -> None:
        self.policy, self.memory = policy, Memory()
        self.clones: Clones = {}
        """Those of the agents that were within reach at the start, which a saved run may name."""
        recall = policy.recall_definition
        self.tool = FunctionTool(
            policy.recall_name,
            recall.description,
            recall.schema,
            self,
            strict_json_schema=False,
            is_enabled=_before_turn,
        )

    async def __call__(self, context: object, arguments: str) -> str:
        return await asyncio.to_thread(self.policy.recall_json, arguments)

    @staticmethod
    def of(agent: Agent[Any]) -> _Recall | None:
        functions = (getattr(tool, "on_invoke_tool", None) for tool in agent.tools)
        return next((function for function in functions if isinstance(function, _Recall)), None)

    def __deepcopy__(self, _: object) -> _Recall:
        return self

    @contextlib.contextmanager
    def running(
        self, agent: Agent[Any], input: Any, options: dict[str, Any]
    ) -> Iterator[tuple[Agent[Any], Run]]:
        if not self.of(agent) and (id(agent) in self.clones or not isinstance(input, RunState)):
            agent = self.given_to(agent, dict(self.clones))
        run = Run(self.policy, self.memory, agent, input, options)
        token = _IN_FORCE.set((self, run))
        try:
            with run.account.calling():
                yield agent, run
        finally:
            _IN_FORCE.reset(token)

    def given_to(self, agent: A, clones: Clones) -> A:
        """Clones it and all the agents that it hands off to or calls."""
        if id(agent) not in clones:
            tools = [
                tool for tool in agent.tools if not isinstance(getattr(tool, "on_invoke_tool", 0), _Recall)
            ]
            if any(tool.name == self.tool.name for tool in tools):
                raise UserError(
                    f"`{agent.name}` has a tool named `{self.tool.name}`: rename ours with `recall_tool=`"
                )
            clone = agent.clone(tools=[*tools, self.tool])
            clones[id(agent)] = agent, clone
            clones[id(clone)] = clone, clone
            clone.tools = [self._calling(tool, clones) for tool in clone.tools]
            clone.handoffs = [self._handing_off(target, clones) for target in agent.handoffs]
        clone_of_agent: A = clones[id(agent)][1]
        return clone_of_agent

    def _calling(self, tool: Any, clones: Clones) -> Any:
        """A saved run finds the agent of a tool by this attribute."""
        if isinstance(agent := getattr(tool, "_agent_instance", None), Agent) and not self.of(agent):
            tool = copy.copy(tool)
            tool._agent_instance = self.given_to(agent, clones)
        return tool

    def _handing_off(self, target: Any, clones: Clones) -> Any:
        if not isinstance(target, Handoff):
            return self.given_to(target, clones)

        async def hand_off(context: Any, arguments: str) -> Agent[Any]:
            chosen: Agent[Any] = await target.on_invoke_handoff(context, arguments)
            return self.given_to(chosen, dict(clones))

        handoff = dataclasses.replace(target, on_invoke_handoff=hand_off)
        # A saved run finds its agents by this.
        if agent := _agent_of(target):
            handoff._agent_ref = weakref.ref(self.given_to(agent, clones))
        return handoff


def _agent_of(target: Any) -> Agent[Any] | None:
    agent = (target._agent_ref and target._agent_ref()) if isinstance(target, Handoff) else target
    return agent if isinstance(agent, Agent) else None


def _recall_for(start: Agent[Any]) -> _Recall | None:
    """That of `start`, or of an agent that it may hand off to, or of the run whose tool is starting it."""
    agents = [start]
    for agent in agents:
        if recall := _Recall.of(agent):
            return recall
        targets = filter(None, map(_agent_of, agent.handoffs))
        agents += [target for target in targets if not any(target is known for known in agents)]
    outer = _IN_FORCE.get()
    return outer[0] if outer and outer[1].account.is_calling else None


def _before_turn(context: object, agent: Any) -> bool:
    """Follows a change of the agent's model, and lets no agent run unbounded without a word."""
    # It is also called when a saved run is loaded, which is in no turn.
    if (span := get_current_span()) is None or span.span_data.type not in ("agent", "turn"):
        return True
    if (inside := _IN_FORCE.get()) is None:
        raise UserError(
            f"`{agent.name}` is running without tidegate: give `with_tidegate` the agent that starts "
            "the run, after any call of `set_default_agent_runner`"
        )
    inside[1].meet(agent)
    return True


class _Runner(AgentRunner):
    def __init__(self, inner: AgentRunner) -> None:
        self._inner = inner

    async def run(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResult:
        if (recall := _recall_for(starting_agent)) is None:
            return await self._inner.run(starting_agent, input, **options)
        with recall.running(starting_agent, input, options) as (agent, run):
            result = None
            try:
                result = await self._inner.run(agent, input, **run.options)
                return result
            finally:
                run.end(result)
                await run.close()

    def run_sync(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResult:
        if _recall_for(starting_agent) is None:
            return self._inner.run_sync(starting_agent, input, **options)
        # It starts an event loop for our `run`.
        return super().run_sync(starting_agent, input, **options)

    def run_streamed(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResultStreaming:
        if (recall := _recall_for(starting_agent)) is None:
            return self._inner.run_streamed(starting_agent, input, **options)
        with recall.running(starting_agent, input, options) as (agent, run):
            result = self._inner.run_streamed(agent, input, **run.options)
        if result.run_loop_task is not None:
            result.run_loop_task.add_done_callback(functools.partial(run.end_stream, result))
        return result
