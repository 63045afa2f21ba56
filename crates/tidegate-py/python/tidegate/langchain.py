"""tidegate as a middleware of LangChain's `create_agent`. Needs the extra `langchain`."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Annotated, Any, TypeAlias

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.middleware.types import ExtendedModelResponse, PrivateStateAttr
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.managed.is_last_step import RemainingStepsManager
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import Runtime
from langgraph.types import Command
from typing_extensions import NotRequired

from ._account import KEY, Account, Entry, Policy, Shown, UnfundedError, said_before, within
from ._gate import Gate, Limit
from ._native import Turn
from ._values import as_json, is_media

__all__ = ["TidegateMiddleware"]

Block: TypeAlias = str | dict[str, Any]
ToolResult: TypeAlias = ToolMessage | Command[Any]

# The steps of the graph in a turn, until that is measured: our `before_model`, the model and the tools.
LEAST_STEPS_A_TURN = 3
# The runs whose tools are running. One that is abandoned there stays until so many others have come.
MOST_CALLERS = 4096


class TidegateState(AgentState[Any]):
    """The run's account is in the graph's state, so that a checkpoint holds it."""

    tidegate: NotRequired[Annotated[str | None, PrivateStateAttr]]
    tidegate_steps_left: NotRequired[Annotated[int, PrivateStateAttr, RemainingStepsManager]]
    tidegate_steps_before: NotRequired[Annotated[int | None, PrivateStateAttr]]


class TidegateMiddleware(AgentMiddleware[TidegateState, Any, Any]):
    """Bounds the results of all an agent's tools, and with a `budget` warns it and has it report in time.

    List it before any middleware that summarises or edits the history. It adds the tool `recall`.

    Args:
        gate: The gate whose limits and store are used.
        recall_tool: Another name for the tool `recall`.
        max_steps: The working turns of a run. Its report comes after them.
        **limits: Limits by name, such as `budget`, `max_output_tokens` and `context_window`.
    """

    state_schema = TidegateState

    def __init__(
        self,
        *,
        gate: Gate | None = None,
        recall_tool: str | None = None,
        max_steps: int | None = None,
        **limits: Limit,
    ) -> None:
        self._policy = policy = Policy(gate, recall_tool, max_steps, limits)
        recall = policy.recall_definition
        self.tools = [
            StructuredTool(
                name=policy.recall_name,
                description=recall.description,
                args_schema=recall.schema,
                func=policy.recall,
            )
        ]
        self._callers: OrderedDict[str, Account] = OrderedDict()
        self._lock = threading.Lock()

    def before_agent(self, state: TidegateState, runtime: Runtime[Any]) -> dict[str, Any]:
        """New input starts a new run. A resumed one does not come through here."""
        return {KEY: None, "tidegate_steps_before": None}

    async def abefore_agent(self, state: TidegateState, runtime: Runtime[Any]) -> dict[str, Any]:
        return self.before_agent(state, runtime)

    def before_model(self, state: TidegateState, runtime: Runtime[Any]) -> dict[str, Any] | None:
        """Admits a turn's results together, and puts those that change in the place of the originals."""
        if not (saved := state.get("tidegate")):
            return None
        account, messages = Account.restore(self._policy, saved), state["messages"]
        account.ended = False
        new = dict(enumerate(messages[(start := _after_reply(messages)) :], start))
        with self._lock:
            caller = self._callers.pop(saved, None)
        if caller:
            caller.join_ended(even_running=True)
        # Those that ended before a pause are known only from their results.
        for children in [caller.joined if caller else {}, *map(_children_of, new.values())]:
            for id, ledger in children.items():
                account.join(id, ledger)
        changes = account.take_in({at: _entry(message) for at, message in new.items()})
        changed = [_changed(messages[at], shown) for at, shown in changes.items()]
        return {KEY: account.save(), **({"messages": changed} if changed else {})}

    async def abefore_model(self, state: TidegateState, runtime: Runtime[Any]) -> dict[str, Any] | None:
        return await asyncio.to_thread(self.before_model, state, runtime)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        """Reserves for a request, bounds its reply, asks for the report when that is due, and settles."""
        step = _Step(self._policy, request)
        return step.finish(handler(step.request))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ExtendedModelResponse[Any]:
        step = await asyncio.to_thread(_Step, self._policy, request)
        return step.finish(await handler(step.request))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]
    ) -> ToolResult:
        """Lets an agent that the tool starts share the budget. The result is not cut here."""
        with self._calling(request) as results:
            results.append(handler(request))
        return results[0]

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        with self._calling(request) as results:
            results.append(await handler(request))
        return results[0]

    @contextlib.contextmanager
    def _calling(self, request: ToolCallRequest) -> Iterator[list[ToolResult]]:
        results: list[ToolResult] = []
        if not (saved := request.state.get(KEY)):
            yield results
            return
        # A turn's calls each see the state from before it, so they lend out of one copy of the account.
        with self._lock:
            if saved not in self._callers:
                self._callers[saved] = Account.restore(self._policy, saved, is_copy=True)
            if len(self._callers) > MOST_CALLERS:
                self._callers.popitem(last=False)
            caller = self._callers[saved]
        try:
            with caller.calling():
                yield results
        except UnfundedError as error:
            call = request.tool_call
            results.append(
                ToolMessage(str(error), tool_call_id=call["id"], name=call["name"], status="error")
            )
        caller.join_ended()
        for message in _messages_in(results[0]) if caller.joined else ():
            message.response_metadata[KEY] = dict(caller.joined)


class _Step:
    """One request to the model."""

    def __init__(self, policy: Policy, request: ModelRequest[Any]) -> None:
        saved = request.state.get(KEY)
        self.account = account = Account.restore(policy, saved) if isinstance(saved, str) else Account(policy)
        self.update: dict[str, Any] = {}
        self.said = ""
        messages, start = list(request.messages), _after_reply(request.messages)
        preamble, own = _preamble(request) if account.paces else "", _own_max_reply(request)
        if not account.is_open:
            changes = account.open(preamble, list(map(_entry, messages)), start, own)
            for at, shown in changes.items():
                messages[at] = _changed(messages[at], shown)
                self.update.setdefault("messages", []).append(messages[at])
        self.request = request.override(messages=_with_what_was_said(messages))
        if account.paces:
            account.review(preamble, len(messages), start, lambda: list(map(_entry, messages)))
            self._obey(account.reserve(is_last=self._is_last()), own)

    def _is_last(self) -> bool:
        """Whether `recursion_limit` leaves too few steps for another turn and the end of the run."""
        state: Any = self.request.state
        left, before = state["tidegate_steps_left"], state.get("tidegate_steps_before")
        self.update["tidegate_steps_before"] = left
        # A run that is resumed has its whole limit again.
        a_turn = max((before or 0) - left, LEAST_STEPS_A_TURN)
        # The last reply is followed by the hooks that follow any, and perhaps by an `after_agent`.
        return bool(left - a_turn <= a_turn - LEAST_STEPS_A_TURN + 1)

    def _obey(self, turn: Turn, own: int | None) -> None:
        request, model = self.request, self.request.model
        self.said = said_before(turn)
        if self.said:
            request = request.override(messages=[*request.messages, HumanMessage(self.said)])
        if most := self.account.max_reply(turn, own):
            name = _max_reply_name(request)
            settings = {**request.model_settings, name: most}
            if thinking := within(settings.get("thinking", getattr(model, "thinking", None)), most):
                settings["thinking"] = thinking
            # Ollama takes it only as a field.
            if name == "num_predict":
                request = request.override(model=model.model_copy(update={name: most}))
            else:
                request = request.override(model_settings=settings)
        if turn.report_prompt and request.response_format is not None:
            # `tool_choice` is not passed on then, and the answer may itself be a tool call.
            request = request.override(tools=[])
        elif turn.report_prompt:
            request = request.override(tool_choice=_no_tools(getattr(model, "_llm_type", "")))
        self.request = request

    def finish(self, response: ModelResponse[Any]) -> ExtendedModelResponse[Any]:
        reply = next(
            (message for message in response.result if isinstance(message, AIMessage)), AIMessage("")
        )
        usage: Any = reply.usage_metadata or {}
        cached = usage.get("input_token_details", {}).get("cache_read") or 0
        counts = usage.get("input_tokens", 0), cached, usage.get("output_tokens", 0)
        self.account.settle(_entry(reply).text, len(reply.tool_calls), counts)
        self.account.ended = not reply.tool_calls or response.structured_response is not None
        if self.said:
            reply.response_metadata[KEY] = self.said
        return ExtendedModelResponse(response, Command(update={**self.update, KEY: self.account.save()}))


def _with_what_was_said(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    """Our messages are kept on the replies to them, so a user sees none and the history never changes."""
    whole: list[AnyMessage] = []
    for message in messages:
        said = message.response_metadata.get(KEY) if isinstance(message, AIMessage) else None
        whole += [HumanMessage(said), message] if said else [message]
    return whole


def _after_reply(messages: Sequence[AnyMessage]) -> int:
    return next((at for at in range(len(messages), 0, -1) if isinstance(messages[at - 1], AIMessage)), 0)


def _is_text(block: Block) -> bool:
    """Whether it may be cut. A block that we do not know is left alone."""
    return isinstance(block, str) or block.get("type") in ("text", "json", "search_result", "file", None)


def _may_cut(block: Block) -> bool:
    return _is_text(block) and not is_media(block)


def _text(block: Block) -> str:
    return block if isinstance(block, str) else block.get("text") or as_json(block.get("json", block))


def _entry(message: BaseMessage) -> Entry:
    blocks = [message.content] if isinstance(message.content, str) else message.content
    media = [block for block in blocks if is_media(block)]
    if isinstance(message, ToolMessage):
        return Entry(
            "\n".join(_text(block) for block in blocks if _may_cut(block)), media, message.name or ""
        )
    calls = [as_json([call["name"], call["args"]]) for call in getattr(message, "tool_calls", ())]
    return Entry("\n".join([message.text, *calls]), media)


def _changed(message: AnyMessage, shown: Shown) -> AnyMessage:
    """A copy with the same id, which so replaces it in the state."""
    if isinstance(message.content, str):
        return message.model_copy(update={"content": shown.after(message.content)})
    blocks = shown.among(message.content, _may_cut, lambda text: {"type": "text", "text": text})
    return message.model_copy(update={"content": blocks})


def _messages_in(result: object) -> list[ToolMessage]:
    if isinstance(result, Command):
        result = result.update.get("messages") if isinstance(result.update, dict) else None
    if isinstance(result, list):
        return [message for one in result for message in _messages_in(one)]
    return [result] if isinstance(result, ToolMessage) else []


def _children_of(message: AnyMessage) -> dict[str, str]:
    return message.response_metadata.get(KEY, {}) if isinstance(message, ToolMessage) else {}


def _preamble(request: ModelRequest[Any]) -> str:
    tools = [convert_to_openai_tool(tool) if isinstance(tool, BaseTool) else tool for tool in request.tools]
    return f"{request.system_prompt or ''}\n{as_json(tools)}"


def _max_reply_name(request: ModelRequest[Any]) -> str:
    known = [*request.model_settings, *getattr(type(request.model), "model_fields", ())]
    names = ("max_completion_tokens", "max_tokens", "max_output_tokens", "num_predict")
    return next((name for name in known if name in names), "max_tokens")


def _own_max_reply(request: ModelRequest[Any]) -> int | None:
    name = _max_reply_name(request)
    own = request.model_settings.get(name, getattr(request.model, name, None))
    return own if isinstance(own, int) and own > 0 else None


def _no_tools(provider: str) -> object:
    """The `tool_choice` that forbids calls. Two providers would take `none` for the name of a tool."""
    if "bedrock" in provider:
        return None
    return {"type": "none"} if "anthropic" in provider else "none"
