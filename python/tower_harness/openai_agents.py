"""Guards every function tool of an agent on the OpenAI Agents SDK."""

import asyncio
import copy
import functools
import json
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, TypeVar
from uuid import uuid4

from agents import (
    Agent,
    AgentBase,
    FunctionTool,
    ItemHelpers,
    ModelBehaviorError,
    RunContextWrapper,
    Runner,
    RunResult,
    RunResultStreaming,
    RunState,
    Tool,
    ToolTimeoutError,
    TResponseInputItem,
)
from agents.run_config import RunOptions
from agents.tool import (
    ToolOriginType,
    default_tool_error_function,
    get_function_tool_origin,
    invoke_function_tool,
    maybe_invoke_function_tool_failure_error_function,
    resolve_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval, parse_function_tool_arguments
from typing_extensions import Unpack

from . import Failure, Harness, Outcome, Rejected, Reported, ToolError
from ._agent import Call, Conversation, Json, Offered, offer, result_of, setting

__all__ = ["HarnessRunner"]

_Context = TypeVar("_Context")
_Input = str | list[TResponseInputItem] | RunState[Any]

_BY = "the user of an OpenAI agent"

_conversation: ContextVar[Conversation | None] = ContextVar("tower_harness_conversation", default=None)


class HarnessRunner:
    """The SDK's `Runner`, with each function tool behind `harness`, in every agent that the run reaches.

    The run is the `conversation_id`, the session's id or the `group_id`, and each input but a `RunState` begins a turn.
    A call that needs approval is one of the result's `interruptions`.
    """

    def __init__(self, harness: Harness) -> None:
        self.harness = harness
        _intercept_tools()

    async def run(self, agent: Agent[_Context], input: _Input, **options: Unpack[RunOptions[_Context]]) -> RunResult:
        """As `Runner.run`."""
        with setting(_conversation, await asyncio.to_thread(self._begin, input, options)):
            return await Runner.run(agent, input, **options)

    def run_sync(self, agent: Agent[_Context], input: _Input, **options: Unpack[RunOptions[_Context]]) -> RunResult:
        """As `Runner.run_sync`."""
        with setting(_conversation, self._begin(input, options)):
            return Runner.run_sync(agent, input, **options)

    def run_streamed(
        self, agent: Agent[_Context], input: _Input, **options: Unpack[RunOptions[_Context]]
    ) -> RunResultStreaming:
        """As `Runner.run_streamed`."""
        with setting(_conversation, self._begin(input, options)):
            return Runner.run_streamed(agent, input, **options)

    def _begin(self, input: _Input, options: RunOptions[Any]) -> Conversation:
        state = input if isinstance(input, RunState) else None
        session, config = options.get("session"), options.get("run_config")
        name = (
            options.get("conversation_id")
            or (state and state._conversation_id)
            or (session.session_id if session is not None else None)
            or (config.get("group_id") if isinstance(config, dict) else config.group_id if config else None)
        )
        how = "session=, conversation_id= or run_config=RunConfig(group_id=id), also to resume"
        conversation = Conversation.of(self.harness, name, None if state else uuid4().hex, how)
        if state:
            _exchange_decisions(conversation, state)
        return conversation


@functools.cache
def _intercept_tools() -> None:
    """The SDK has no hook around a tool, and a run may reach any agent. Other runners' agents get their own tools."""
    get_all_tools = AgentBase.get_all_tools

    @functools.wraps(get_all_tools)
    async def guarded(self: AgentBase[Any], run_context: RunContextWrapper[Any]) -> list[Tool]:
        tools, conversation = await get_all_tools(self, run_context), _conversation.get()
        return await asyncio.to_thread(_guard_all, conversation, tools) if conversation else tools

    AgentBase.get_all_tools = guarded  # type: ignore[method-assign]


def _exchange_decisions(conversation: Conversation, state: RunState[Any]) -> None:
    """Records what was decided in `state`, and lets the calls go on that an operator has decided."""
    for item in state.get_interruptions():
        arguments = parse_function_tool_arguments(item.arguments) or {}
        call = Call(conversation, item.qualified_name or "", arguments, item.call_id or "")
        owner, item_there = state._find_nested_approval_state(item) or (state, item)
        if (request_id := call.paused_for()) is None or (context := owner._context) is None:
            continue
        name = item.name or ""
        is_approved = context.get_approval_status(name, call.id, existing_pending=item_there)
        if is_approved:
            call.approve(request_id, _BY)
        elif is_approved is False:
            call.deny(request_id, _BY, context.get_rejection_message(name, call.id, existing_pending=item_there) or "")
        elif not call.pending(request_id):
            state.approve(item)


def _guard_all(conversation: Conversation, tools: list[Tool]) -> list[Tool]:
    ours = {it.qualified_name: it for it in tools if isinstance(it, FunctionTool) and _is_function(it)}
    offered = (Offered(name, it.description, it.params_json_schema, _function(it)) for name, it in ours.items())
    schemas = offer(conversation.harness, offered)
    guarded: list[Tool] = []
    for tool in tools:
        if not isinstance(tool, FunctionTool) or not _is_function(tool):
            guarded.append(tool)
        elif tool.qualified_name in schemas:
            guarded.append(_guard(conversation, tool, schemas[tool.qualified_name], ours))
    return guarded


def _function(tool: FunctionTool) -> Callable[..., Any] | None:
    return getattr(tool, "__wrapped__", None)


def _is_function(tool: FunctionTool) -> bool:
    """An agent's own tools are guarded in its place. An MCP tool needs a gateway, since the SDK hides its errors."""
    origin = get_function_tool_origin(tool)
    return origin is None or origin.type == ToolOriginType.FUNCTION


def _guard(
    conversation: Conversation, tool: FunctionTool, schema: Json, tools: dict[str, FunctionTool]
) -> FunctionTool:
    blank = Call(conversation, tool.qualified_name, {}, "", _function(tool))

    async def needs_approval(context: RunContextWrapper[Any], arguments: Json, call_id: str) -> bool:
        if await asyncio.to_thread(replace(blank, arguments=arguments, id=call_id).pause):
            return True
        return (
            await evaluate_function_tool_approval(tool, context, json.dumps(arguments), call_id)
        ).outcome != "invoke"

    async def invoke(context: ToolContext[Any], text: str) -> Any:
        async def body(sent: str, arguments: Json) -> Any:
            if sent not in tools:
                raise Rejected(f"this agent has no tool {sent!r}")
            return await result_of(_invoke(tools[sent], context, json.dumps(arguments)), _function(tools[sent]))

        return _answer(await replace(blank, arguments=text, id=context.tool_call_id).asend(body), tool)

    guarded = copy.copy(tool)
    guarded.on_invoke_tool, guarded.params_json_schema = invoke, schema
    # The time limit moves inside the harness, so that the model is told of the doubt that it leaves.
    guarded.timeout_seconds = None
    # A label or a failure does not fit a schema of results. The tool itself still checks its own.
    guarded.output_json_schema = guarded._output_type_adapter = None
    if blank.is_gated:
        guarded.needs_approval = needs_approval
    return guarded


async def _invoke(tool: FunctionTool, context: ToolContext[Any], arguments: str) -> Any:
    # By default the SDK turns an exception or a timeout into an ordinary result.
    raising = set_function_tool_failure_error_function(copy.copy(tool), None)
    raising.timeout_behavior = "raise_exception"
    if prepare := getattr(tool.on_invoke_tool, "prepare_arguments", None):
        try:
            prepare(arguments, tool.name)
        except ModelBehaviorError as error:
            raise Rejected(str(error)) from error
    context.tool_arguments, context._function_tool_arguments = arguments, None
    try:
        return await invoke_function_tool(function_tool=raising, context=context, arguments=arguments)
    except (ToolError, Failure, ToolTimeoutError):
        raise
    except Exception as error:
        if resolve_function_tool_failure_error_function(tool) is default_tool_error_function:
            raise
        text = await maybe_invoke_function_tool_failure_error_function(function_tool=tool, context=context, error=error)
        if text is None:
            raise
        raise Reported(text) from error


def _answer(outcome: Outcome, tool: FunctionTool) -> Any:
    if failure := outcome.failure:
        cause = failure.__cause__
        if isinstance(cause, ToolTimeoutError):
            is_raised = tool.timeout_behavior == "raise_exception"
        else:
            is_raised = resolve_function_tool_failure_error_function(tool) is None and not isinstance(cause, ToolError)
        if cause and is_raised:
            raise cause
        return outcome.text
    value = outcome.value
    if not outcome.notes:
        return value if tool.output_json_schema is None else outcome.text
    if ItemHelpers._convert_tool_output_as_structured(value) is None:
        return outcome.text
    return [
        {"type": "text", "text": "\n".join(outcome.notes)},
        *(value if isinstance(value, list | tuple) else [value]),
    ]
