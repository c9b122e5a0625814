"""Guards every tool of a Pydantic AI agent."""

import asyncio
import inspect
import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import ValidationError
from pydantic_ai import RunContext
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, WrapToolExecuteHandler
from pydantic_ai.exceptions import (
    ApprovalRequired,
    CallDeferred,
    ModelRetry,
    RunCancelled,
    SkipToolExecution,
    ToolFailed,
    UsageLimitExceeded,
    UserError,
)
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ToolCallPart,
    ToolReturn,
    ToolReturnPart,
    UserPromptPart,
    is_multi_modal_content,
)
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from . import Harness, Outcome, Rejected, Reported, Request
from ._agent import Call, Conversation, Json, Offered, describe, offer, result_of, runs_on_thread, setting
from ._json import ANY

__all__ = ["HarnessCapability"]

_BY = "the user of a Pydantic AI agent"
_UNNAMED = "tower-harness/unnamed"

# A toolset is given only the validated arguments, whose JSON may not be the model's.
_made: ContextVar[ToolCallPart] = ContextVar("tower_harness_call")


@dataclass
class HarnessCapability(AbstractCapability[Any]):
    """Sends each tool call of an agent through `harness`.

    The run is the `conversation_id`, and the turn is the user's latest prompt. A call that needs approval is deferred,
    so the agent's `output_type` must include `DeferredToolRequests`.
    """

    harness: Harness

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        # Another capability may retry a tool, or put it behind one of its own.
        return CapabilityOrdering(position="innermost")

    def get_default_conversation_id(self, run_id: str) -> str:
        # Pydantic AI would make one up, and a retry after a crash would then be another conversation.
        run = self.harness.current_run()
        return run.id if run else _UNNAMED

    async def before_run(self, ctx: RunContext[Any]) -> None:
        _conversation(self.harness, ctx)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _Toolset(toolset, self.harness)

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: Json,
        handler: WrapToolExecuteHandler,
    ) -> Any:
        with setting(_made, call):
            return await handler(args)

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        # A denied call reaches no toolset, and its request would stay in the queue.
        for made, reason in _denials(request_context.messages):
            await asyncio.to_thread(_deny, _call(self.harness, ctx, made), reason)
        return request_context


@dataclass
class _Toolset(WrapperToolset[Any]):
    harness: Harness
    tools: dict[str, ToolsetTool[Any]] = field(default_factory=dict, init=False)

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        self.tools = await self.wrapped.get_tools(ctx)
        ours = {name: tool.tool_def for name, tool in self.tools.items() if tool.tool_def.kind != "external"}
        described = [
            Offered(name, it.description or "", it.parameters_json_schema, _function(self.tools[name]))
            for name, it in ours.items()
        ]
        schemas = await asyncio.to_thread(offer, self.harness, described)
        return {
            name: replace(tool, tool_def=replace(ours[name], parameters_json_schema=schemas[name]))
            if name in ours
            else tool
            for name, tool in self.tools.items()
            if name in schemas or name not in ours
        }

    async def call_tool(self, name: str, tool_args: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]) -> Any:
        made = _made.get(None)
        given = made.args_as_dict() if made and made.tool_name == name else json.loads(ANY.encode(tool_args))
        call = Call(_conversation(self.harness, ctx), name, given, ctx.tool_call_id or "", _function(tool))
        if call.is_gated:
            call = await asyncio.to_thread(_clear, call, ctx)

        async def body(sent: str, arguments: Json) -> Any:
            target = self.tools.get(sent)
            if target is None:
                raise Rejected(f"this agent has no tool {sent!r}")
            context, args = replace(ctx, tool_name=sent), tool_args
            if sent != name:
                args = await _validate(target, arguments, context)
            elif arguments != given:
                # What a hook has put in stays, unless a reviewer has changed that argument.
                old, new = await _validate(target, given, context), await _validate(target, arguments, context)
                args = {key: it for key, it in args.items() if key in new or key not in old}
                args |= {key: it for key, it in new.items() if key not in old or old[key] != it}
            function = _function(target)
            if runs_on_thread(function) and not self.harness._reads(self.harness.name_of(function) or sent):
                # At its own time limit Pydantic AI would let go of the thread, and the write could be sent again.
                target = replace(target, tool_def=replace(target.tool_def, timeout=math.inf))
            try:
                return await result_of(self.wrapped.call_tool(sent, args, context, target), function)
            except SkipToolExecution as skipped:
                return skipped.result
            except (ModelRetry, ToolFailed) as error:
                # Neither proves that nothing happened: a tool's own timeout is a `ModelRetry`.
                raise Reported(error.message) from error

        return _answer(await call.asend(body, pauses=(ApprovalRequired, CallDeferred)))


def _function(tool: ToolsetTool[Any]) -> Callable[..., Any] | None:
    while source := getattr(tool, "source_tool", None):
        tool = source
    schema = getattr(getattr(tool, "call_func", None), "__self__", None)
    return getattr(schema, "function", None)


def _conversation(harness: Harness, ctx: RunContext[Any]) -> Conversation:
    name = None if ctx.conversation_id == _UNNAMED else ctx.conversation_id
    turn = ctx.run_id if ctx.prompt is not None else _latest_prompt(ctx.messages)
    return Conversation.of(harness, name, turn, "conversation_id=id")


def _latest_prompt(history: Sequence[ModelMessage]) -> str | None:
    for message in reversed(history):
        # A tool's content reaches the model as a prompt beside its result.
        kinds = {type(part) for part in message.parts}
        if isinstance(message, ModelRequest) and UserPromptPart in kinds and ToolReturnPart not in kinds:
            return message.run_id or next(str(it.timestamp) for it in message.parts if isinstance(it, UserPromptPart))
    return None


def _call(harness: Harness, ctx: RunContext[Any], made: ToolCallPart) -> Call:
    return Call(_conversation(harness, ctx), made.tool_name, made.args_as_dict(), made.tool_call_id)


def _latest_calls(history: Sequence[ModelMessage]) -> dict[str, ToolCallPart]:
    response = next((it for it in reversed(history) if isinstance(it, ModelResponse)), None)
    return {it.tool_call_id: it for it in response.tool_calls} if response else {}


def _clear(given: Call, ctx: RunContext[Any]) -> Call:
    """Defers the call while it needs a person, and records their decision. Gives the call to send."""
    if not ctx.tool_call_approved:
        if request := given.pause():
            raise _deferral(request.id, request)
        return given

    # `override_args` have taken the place of the model's, which the request is about.
    made = _latest_calls(ctx.messages).get(given.id)
    call = replace(given, arguments=made.args_as_dict()) if made and made.tool_name == given.name else given
    if (request_id := call.paused_for()) is None:
        # The tool has `requires_approval`. That answer serves, unless there is more to tell the person.
        if (request := call.pause()) is None:
            return given
        request_id = request.id
        if request.notice:
            raise _deferral(request_id, request)
    if call.arguments == given.arguments or isinstance(given.arguments, str):
        call.approve(request_id, _BY)
    elif why := call.edit(request_id, given.arguments, _BY):
        raise _deferral(request_id, call.pending(request_id), why)
    return call


def _deferral(request_id: str, request: Request | None, why: str | None = None) -> ApprovalRequired:
    return ApprovalRequired({"request_id": request_id, "description": describe(request, why)})


def _denials(history: Sequence[ModelMessage]) -> Iterator[tuple[ToolCallPart, str]]:
    calls = _latest_calls(history)
    for message in reversed(history):
        if isinstance(message, ModelResponse):
            return
        for part in message.parts:
            if isinstance(part, ToolReturnPart) and part.outcome == "denied" and part.tool_call_id in calls:
                yield calls[part.tool_call_id], str(part.content)


def _deny(call: Call, reason: str) -> None:
    if request_id := call.paused_for():
        call.deny(request_id, _BY, reason)


async def _validate(tool: ToolsetTool[Any], arguments: Json, ctx: RunContext[Any]) -> Json:
    try:
        args: Json = tool.args_validator.validate_json(json.dumps(arguments), context=ctx.validation_context)
        if tool.args_validator_func and inspect.isawaitable(checked := tool.args_validator_func(ctx, **args)):
            await checked
    except (ValidationError, ModelRetry, ToolFailed) as error:
        raise Rejected(str(error)) from error
    return args


def _answer(outcome: Outcome) -> Any:
    if failure := outcome.failure:
        if isinstance(failure.__cause__, RunCancelled | UsageLimitExceeded | UserError):
            raise failure.__cause__
        # Unlike `ModelRetry`, this neither tells the model to try again nor ends the run at a second failure.
        raise ToolFailed(outcome.text) from failure
    value = outcome.value
    if not outcome.notes:
        return value
    if isinstance(value, dict) and value.get("kind") == "tool-return":
        value = ToolReturn(
            value["return_value"], metadata=value.get("metadata"), content=_text_of(value.get("content"))
        )
    if isinstance(value, ToolReturn):
        return replace(value, return_value=_labelled(value.return_value, outcome.notes))
    return _labelled(value, outcome.notes)


def _text_of(content: Any) -> list[str] | str | None:
    return [it for it in content if isinstance(it, str)] if isinstance(content, list) else content


def _labelled(value: Any, notes: list[str]) -> Any:
    if isinstance(value, str):
        return "\n".join([*notes, value])
    # Files reach the model only from the top of a result.
    items = value if isinstance(value, list) else [value]
    if any(map(is_multi_modal_content, items)):
        return [*notes, *items]
    return {"HARNESS_NOTICE": "\n".join(notes), "result": value}
