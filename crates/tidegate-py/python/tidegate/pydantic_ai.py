"""tidegate as a capability of a pydantic-ai agent. Needs the extra `pydantic-ai`."""

from __future__ import annotations

import asyncio
import copy
import dataclasses
from collections.abc import Sequence
from typing import Any, cast

from pydantic_ai import (
    AgentRunResult,
    DeferredToolRequests,
    FunctionToolset,
    RunContext,
    Tool,
    ToolDefinition,
    ToolFailed,
)
from pydantic_ai.capabilities import AbstractCapability, WrapRunHandler, WrapToolExecuteHandler
from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextContent,
    ToolCallPart,
    ToolReturn,
    ToolReturnPart,
    UserPromptPart,
    is_multi_modal_content,
)
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.settings import ModelSettings

from ._account import KEY, Account, Entry, Policy, Shown, UnfundedError, said_before, within
from ._errors import BudgetError
from ._gate import Gate, Limit
from ._native import Turn
from ._values import as_json

__all__ = ["TidegateCapability"]


@dataclasses.dataclass
class _Run:
    """What changes during one run."""

    account: Account
    turn: Turn | None = None
    contents: list[tuple[object, str]] = dataclasses.field(default_factory=list)
    """Each `ToolReturn.content` of this turn, with its tool. In the history it passes for the user's."""

    def save(self, messages: Sequence[ModelMessage]) -> None:
        """Keeps the account in the latest reply's `metadata`, which is stored with it and never sent."""
        reply = _latest_reply(messages)
        if reply is not None and self.account.paces and self.account.steps:
            reply.metadata = {**(reply.metadata or {}), KEY: self.account.save()}


class TidegateCapability(AbstractCapability[Any]):
    """Bounds the results of all an agent's tools, and with a `budget` warns it and has it report in time.

    List it before any capability that summarises or edits the history. It adds the tool `recall`.

    Args:
        gate: The gate whose limits and store are used.
        recall_tool: Another name for the tool `recall`.
        max_steps: The working turns of a run. Its report comes after them.
        **limits: Limits by name, such as `budget`, `max_output_tokens` and `context_window`.
    """

    _run: _Run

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
        tool = Tool[Any].from_schema(policy.recall, policy.recall_name, recall.description, recall.schema)
        self._toolset = FunctionToolset[Any]([tool], id=KEY)

    def get_toolset(self) -> FunctionToolset[Any]:
        return self._toolset

    async def for_run(self, ctx: RunContext[Any]) -> TidegateCapability:
        """Each run has its own account. One that goes on from unanswered calls has its history's."""
        reply = _latest_reply(ctx.messages)
        saved = (reply.metadata or {}).get(KEY) if reply and reply.tool_calls else None
        account = Account.restore(self._policy, saved) if saved and not Account.has_ended(saved) else None
        capability = copy.copy(self)
        capability._run = _Run(account or Account(self._policy))
        return capability

    async def wrap_run(self, ctx: RunContext[Any], *, handler: WrapRunHandler) -> AgentRunResult[Any]:
        account = self._run.account
        try:
            result = await handler()
        except BaseException as error:
            # Its parent charges it now, but its own history may yet be taken up again, if anything is left.
            account.ended = isinstance(error, BudgetError)
            self._run.save(ctx.messages)
            account.ended = True
            raise
        account.ended = not isinstance(result.output, DeferredToolRequests)
        self._run.save(result.all_messages())
        return result

    async def process_history(self, ctx: RunContext[Any], messages: list[ModelMessage]) -> list[ModelMessage]:
        """Admits a turn's results together, and reserves for the request."""
        self._run.turn = None
        if not isinstance(messages[-1], ModelRequest):
            return messages
        return await asyncio.to_thread(self._prepare, ctx, list(messages))

    def _prepare(self, ctx: RunContext[Any], messages: list[ModelMessage]) -> list[ModelMessage]:
        account, contents, self._run.contents = self._run.account, self._run.contents, []
        places = [(at, n) for at, message in enumerate(messages) for n in range(len(message.parts))]
        replies = (
            k for k in range(len(places), 0, -1) if isinstance(messages[places[k - 1][0]], ModelResponse)
        )
        start, preamble = next(replies, 0), _preamble(ctx) if account.paces else ""

        def entries(first: int = 0) -> list[Entry]:
            return [_entry(messages[at].parts[n], contents) for at, n in places[first:]]

        if account.is_open:
            changes = account.take_in(dict(enumerate(entries(start), start)))
        else:
            changes = account.open(preamble, entries(), start, _own_max_reply(ctx.model_settings))
        for place, shown in changes.items():
            at, n = places[place]
            request = cast("ModelRequest", messages[at])
            parts: list[Any] = list(request.parts)
            if shown.is_addition and not isinstance(parts[n].content, str):
                # A value that is not cut keeps its type, for the app that reads the history.
                parts.append(UserPromptPart(shown.text))
            else:
                parts[n] = _changed(parts[n], shown)
            messages[at] = dataclasses.replace(request, parts=parts)
        if account.paces:
            account.review(preamble, len(places), start, entries)
            self._run.turn = account.reserve(is_last=_is_last(ctx, account))
            if said := said_before(self._run.turn):
                last = cast("ModelRequest", messages[-1])
                messages[-1] = dataclasses.replace(last, parts=[*last.parts, UserPromptPart(said)])
        return messages

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Bounds the reply, and forbids tools in the report."""
        if (turn := self._run.turn) is None:
            return request_context
        settings: dict[str, Any] = dict(request_context.model_settings or {})
        if most := self._run.account.max_reply(turn, _own_max_reply(request_context.model_settings)):
            settings["max_tokens"] = most
            if thinking := within(settings.get("anthropic_thinking"), most):
                settings["anthropic_thinking"] = thinking
        if turn.report_prompt:
            # Output tools stay allowed.
            settings["tool_choice"] = "none"
        return dataclasses.replace(request_context, model_settings=cast("ModelSettings", settings))

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        account, usage = self._run.account, response.usage
        if account.is_open and account.paces:
            text = "\n".join(_entry(part).text for part in response.parts)
            counts = usage.input_tokens, usage.cache_read_tokens, usage.output_tokens
            account.settle(text, len(response.tool_calls), counts)
            self._run.save([response])
        return response

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        """Lets an agent that the tool starts share the budget. Nothing is cut here: a script may call."""
        try:
            with self._run.account.calling():
                result = await handler(args)
        except UnfundedError as error:
            raise ToolFailed(str(error)) from error
        if isinstance(result, ToolReturn) and result.content:
            self._run.contents.append((result.content, call.tool_name))
        return result


def _latest_reply(messages: Sequence[ModelMessage]) -> ModelResponse | None:
    return next((message for message in reversed(messages) if isinstance(message, ModelResponse)), None)


def _is_last(ctx: RunContext[Any], account: Account) -> bool:
    """Whether `UsageLimits` would end the run after this request, or in calls as many as the last."""
    if (limits := ctx.usage_limits) is None:
        return False
    # A child may count on the same usage as its parent, whose report comes after its own.
    needed = 2 if account.parent else 1
    if limits.request_limit is not None and ctx.usage.requests + needed >= limits.request_limit:
        return True
    return (
        limits.tool_calls_limit is not None and ctx.usage.tool_calls + account.calls > limits.tool_calls_limit
    )


def _own_max_reply(settings: Any) -> int | None:
    return cast("int | None", (settings or {}).get("max_tokens"))


def _preamble(ctx: RunContext[Any]) -> str:
    if (request := ctx.model_request_parameters) is None:
        return ""
    tools = [
        [tool.name, tool.description, tool.parameters_json_schema]
        for tool in request.declared_tool_defs.values()
    ]
    return "\n".join([*(part.content for part in request.instruction_parts or ()), as_json(tools)])


def _entry(part: Any, contents: Sequence[tuple[object, str]] = ()) -> Entry:
    if isinstance(part, ToolCallPart):
        return Entry(f"{part.tool_name} {part.args_as_json_str()}")
    content = getattr(part, "content", "")
    items = content if isinstance(content, list | tuple) else [content]
    media = [
        item.data if isinstance(item, BinaryContent) else b""
        for item in items
        if is_multi_modal_content(item)
    ]
    if isinstance(part, ToolReturnPart):
        # A result of a known kind, such as a tool search's, is read by the framework too.
        tool = part.tool_name if part.tool_kind is None else None
        return Entry(part.model_response_str(wrap_if_error=False), media, tool)
    texts = [item.content if isinstance(item, TextContent) else item for item in items]
    tool = next((tool for returned, tool in contents if returned is content), None)
    return Entry("\n".join(text for text in texts if isinstance(text, str)), media, tool)


def _changed(part: ToolReturnPart | UserPromptPart, shown: Shown) -> ToolReturnPart | UserPromptPart:
    if isinstance(part.content, str):
        return dataclasses.replace(part, content=shown.after(part.content))
    if isinstance(part, UserPromptPart):
        content = shown.among(part.content, lambda item: isinstance(item, str | TextContent), str)
        return dataclasses.replace(part, content=content)
    if part.files:
        items = shown.among(part.content_items(), lambda item: not is_multi_modal_content(item), str)
        return dataclasses.replace(part, content=items)
    return dataclasses.replace(part, content=shown.text)
