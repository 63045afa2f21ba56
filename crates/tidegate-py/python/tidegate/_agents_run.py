"""One run in the OpenAI Agents SDK: a stand-in for its model edits each request, and hooks settle it."""

from __future__ import annotations

import asyncio
import copy
import dataclasses
import inspect
import json
from collections.abc import AsyncIterator
from typing import Any

from agents import Agent, Model, ModelProvider, ModelResponse, RunConfig, RunHooks, RunState
from agents.lifecycle import RunHooksBase
from agents.run import DEFAULT_MAX_TURNS
from agents.run_internal.turn_preparation import validate_run_hooks

from . import _agents_items as items
from ._account import KEY, Account, Policy, Shown, said_before
from ._agents_history import History, Memory
from ._values import as_json

# The names of a model's positional arguments.
ARGUMENTS = list(inspect.signature(Model.get_response).parameters)[1:]
# What a model is told of a tool or a handoff.
DEFINITION = (
    "name",
    "description",
    "params_json_schema",
    "tool_name",
    "tool_description",
    "input_json_schema",
)

_closing: set[asyncio.Task[None]] = set()


class Run:
    """`options` are the arguments for the SDK's runner, with our own copy of the `RunConfig`."""

    def __init__(
        self, policy: Policy, memory: Memory, agent: Agent[Any], input: Any, options: dict[str, Any]
    ) -> None:
        self._turns, self._max_turns = 0, options.get("max_turns", DEFAULT_MAX_TURNS)
        self.account, shown = Account(policy), {}
        if isinstance(input, RunState):
            agent, self._turns, self._max_turns = (
                input._current_agent or agent,
                input._current_turn,
                input._max_turns,
            )
            replies = input._model_responses
            if replies and (saved := getattr(replies[-1].usage.output_tokens_details, KEY, None)):
                account, fields = json.loads(saved)
                self.account = Account.restore(policy, account)
                shown = {key: Shown(*one) for key, one in fields.items()}
        self.history, self._memory = History(self.account, memory, shown), memory
        self._unanswered: tuple[object, dict[str, Any]] | None = None
        """The input of a request that may be tried again, and our changes to it."""

        given = options.get("run_config")
        self._owns_provider = given is None or (isinstance(given, dict) and "model_provider" not in given)
        self._config: RunConfig = (
            copy.copy(given) if isinstance(given, RunConfig) else RunConfig(**(given or {}))
        )
        # An agent that is called as a tool is handed its caller's config.
        self._override: Model | str | None = _original(self._config.model, "tidegate_override")
        self._provider: ModelProvider = _original(self._config.model_provider, "tidegate_original")
        self._config.model_provider = copy.copy(self._provider)
        vars(self._config.model_provider).update(
            get_model=lambda name: self._stand_in(self._provider.get_model(name)),
            tidegate_original=self._provider,
        )
        self.meet(agent)
        hooks = _Hooks(self, validate_run_hooks(options.get("hooks")))
        self.options = {**options, "run_config": self._config, "hooks": hooks}

    def meet(self, agent: Agent[Any]) -> None:
        """Puts the stand-in before the agent's model. A name stays one, since default settings go by it."""
        chosen = self._override or agent.model
        self._config.model = self._stand_in(chosen) if isinstance(chosen, Model) else self._override

    def _stand_in(self, model: Model) -> Model:
        """A copy, and so of the class that the SDK expects, which passes edited requests to `model`."""

        async def get_response(*args: Any, **kwargs: Any) -> ModelResponse:
            args, kwargs = await asyncio.to_thread(self._edited, args, kwargs)
            return await model.get_response(*args, **kwargs)

        async def stream_response(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
            args, kwargs = await asyncio.to_thread(self._edited, args, kwargs)
            events = model.stream_response(*args, **kwargs)
            try:
                async for event in events:
                    yield event
            finally:
                if close := getattr(events, "aclose", None):
                    await close()

        stand_in = copy.copy(model)
        vars(stand_in).update(
            get_response=get_response,
            stream_response=stream_response,
            _cleanup_on_run_end=model._cleanup_on_run_end,
            tidegate_override=self._override,
        )
        return stand_in

    def _edited(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        request = {**dict(zip(ARGUMENTS, args, strict=False)), **kwargs}
        if self._unanswered is None or self._unanswered[0] != request["input"]:
            self._unanswered = request["input"], self._changes(request)
        request.update(self._unanswered[1])
        return tuple(request[name] for name in ARGUMENTS[: len(args)]), {
            name: request[name] for name in kwargs
        }

    def _changes(self, request: dict[str, Any]) -> dict[str, Any]:
        account, given, settings = self.account, request["input"], request["model_settings"]
        if isinstance(given, str):
            given = [{"role": "user", "content": given}]
        input = self.history.edited(given, _preamble(request) if account.paces else "", settings.max_tokens)
        if account.paces:
            turn = account.reserve(is_last=self._max_turns is not None and self._turns + 1 >= self._max_turns)
            if said := said_before(turn):
                input.append(self.history.say(said))
            if most := account.max_reply(turn, settings.max_tokens):
                settings = dataclasses.replace(settings, max_tokens=most)
            if turn.report_prompt:
                settings = dataclasses.replace(settings, tool_choice="none")
        return {"input": input, "model_settings": settings}

    def settle(self, reply: ModelResponse) -> None:
        self._turns, self._unanswered = self._turns + 1, None
        output, usage = [item.model_dump(exclude_none=True) for item in reply.output], reply.usage
        text = "\n".join(items.entry_of(item, items.Place(0), "", None).text for item in output)
        counts = usage.input_tokens, usage.input_tokens_details.cached_tokens, usage.output_tokens
        self.account.settle(text, sum(map(items.is_call, output)), counts)

    def end(self, result: Any) -> None:
        """A paused run's account goes in the last reply's usage, which `RunState` saves and never sends."""
        may_go_on = result and result.final_output is None and result.raw_responses and self.account.is_open
        if may_go_on:
            shown = {key: dataclasses.astuple(one) for key, one in self.history.shown.items()}
            usage, saved = result.raw_responses[-1].usage, json.dumps([self.account.save(), shown])
            usage.output_tokens_details = usage.output_tokens_details.model_copy(update={KEY: saved})
        self.account.ended = not (may_go_on and result.interruptions)
        self._memory.keep(self.history.shown)

    async def close(self) -> None:
        """As the SDK does with a provider that it has made itself."""
        if self._owns_provider:
            await self._provider.aclose()

    def end_stream(self, result: Any, _: object) -> None:
        self.end(result)
        _closing.add(task := asyncio.create_task(self.close()))
        task.add_done_callback(_closing.discard)


def _original(given: Any, attribute: str) -> Any:
    return getattr(given, "__dict__", {}).get(attribute, given)


def _preamble(request: dict[str, Any]) -> str:
    offered = [*request["tools"], *request["handoffs"]]
    definitions = [getattr(tool, name) for tool in offered for name in DEFINITION if hasattr(tool, name)]
    return f"{request['system_instructions'] or ''}\n{as_json(definitions)}"


class _Hooks(RunHooksBase[Any, Agent[Any]]):
    """Tells the run, and the user's own hooks."""

    def __init__(self, run: Run, own: RunHooks[Any]) -> None:
        self._run, self._own = run, own
        passed = {name for name in vars(RunHooksBase) if name.startswith("on_")} - set(vars(_Hooks))
        vars(self).update({name: getattr(own, name) for name in passed})

    async def on_agent_start(self, context: Any, agent: Agent[Any]) -> None:
        await self._own.on_agent_start(context, agent)
        self._run.meet(agent)

    async def on_llm_end(self, context: Any, agent: Agent[Any], response: ModelResponse) -> None:
        self._run.settle(response)
        await self._own.on_llm_end(context, agent, response)

    async def on_tool_end(self, context: Any, agent: Agent[Any], tool: Any, result: object) -> None:
        self._run.history.values[getattr(context, "tool_call_id", "")] = result
        await self._own.on_tool_end(context, agent, tool, result)
