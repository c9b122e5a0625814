"""Guards every tool of a LangChain agent, or of a LangGraph `ToolNode`."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import HumanMessage, ToolCall
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, Tool, ToolException
from langchain_core.tracers.context import register_configure_hook
from langchain_core.utils.function_calling import convert_to_openai_function
from langgraph.errors import GraphBubbleUp, ParentCommand
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode
from langgraph.runtime import Runtime
from pydantic import BaseModel, ValidationError

from . import Failure, Harness, Rejected, Reported, ToolError
from ._agent import Call, Conversation, Json, Offered, offer, result_of, setting
from ._langchain_pause import clear
from ._langchain_results import Result, answer, message, messages

__all__ = ["HarnessMiddleware", "HarnessToolNode"]

_Handler = Callable[[ToolCallRequest], Any]
_AsyncHandler = Callable[[ToolCallRequest], Awaitable[Any]]


class HarnessMiddleware(AgentMiddleware[Any, Any]):
    """Sends each tool call of `create_agent` through `harness`. Put it last in the list of middleware.

    The run is the `thread_id`, and the turn is the latest `HumanMessage`. A call that needs approval interrupts the
    graph. Resume it with the interrupt's `request_id` and a `type` of `"approve"`, `"edit"` or `"reject"`, or with no
    input once an operator has decided.
    """

    def __init__(self, harness: Harness) -> None:
        self.harness = harness

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return handler(self._with_offered_tools(request))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        return await handler(await asyncio.to_thread(self._with_offered_tools, request))

    def wrap_tool_call(self, request: ToolCallRequest, handler: _Handler) -> Any:
        return self._prepare(request).run(handler)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: _AsyncHandler) -> Any:
        return await (await asyncio.to_thread(self._prepare, request)).arun(handler)

    def _with_offered_tools(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        schemas = _offer(self.harness, (it for it in request.tools if isinstance(it, BaseTool)))
        tools: list[BaseTool | Json] = []
        for tool in request.tools:
            if not isinstance(tool, BaseTool) or schemas.get(tool.name) == _schema(tool):
                tools.append(tool)
            elif tool.name in schemas:
                tools.append(tool.model_copy(update={"args_schema": schemas[tool.name]}))
        return request.override(tools=tools)

    def _prepare(self, request: ToolCallRequest) -> "_Execution":
        _offer(self.harness, _tools(request).values())
        call = _call(self.harness, request.tool_call, request.tool, request.state, request.runtime.config, "messages")
        return _Execution(request, call, clear(call))


class HarnessToolNode(ToolNode):
    """A `ToolNode` that sends each call through `harness`, as `HarnessMiddleware` does.

    LangGraph runs a whole node again after an interrupt. So this one asks about its calls one by one, and sends none
    until all are decided.
    """

    def __init__(self, harness: Harness, tools: Sequence[BaseTool | Callable[..., Any]], **options: Any) -> None:
        super().__init__(tools, wrap_tool_call=self._run, awrap_tool_call=self._arun, **options)
        self._harness = harness

    def _func(self, input: Any, config: RunnableConfig, runtime: Runtime) -> Any:
        with setting(_cleared, self._clear(input, config)):
            return super()._func(input, config, runtime)

    async def _afunc(self, input: Any, config: RunnableConfig, runtime: Runtime) -> Any:
        with setting(_cleared, await asyncio.to_thread(self._clear, input, config)):
            return await super()._afunc(input, config, runtime)

    def _clear(self, input: Any, config: RunnableConfig) -> list[tuple[ToolCall, Call, str | None]]:
        _offer(self._harness, self.tools_by_name.values())
        state, (made, _) = self._extract_state(input, config), self._parse_input(input)
        calls = [
            (it, _call(self._harness, it, self.tools_by_name.get(it["name"]), state, config, self._messages_key))
            for it in made
        ]
        return [(it, call, clear(call)) for it, call in calls]

    def _run(self, request: ToolCallRequest, handler: _Handler) -> Any:
        return self._execution(request).run(handler)

    async def _arun(self, request: ToolCallRequest, handler: _AsyncHandler) -> Any:
        return await self._execution(request).arun(handler)

    def _execution(self, request: ToolCallRequest) -> "_Execution":
        return next(
            _Execution(request, call, refusal) for it, call, refusal in _cleared.get() if it == request.tool_call
        )


class _Execution:
    """One call that waits for nobody, and its attempts."""

    def __init__(self, request: ToolCallRequest, call: Call, refusal: str | None) -> None:
        self._request, self._call, self._refusal = request, call, refusal
        self._failed: Any = None

    def run(self, handler: _Handler) -> Any:
        def body(name: str, arguments: Json) -> Result:
            with self._attempt(name, arguments) as attempt:
                attempt.result = handler(attempt.request)
            return Result.of(attempt.result, self._call)

        if self._refusal:
            return message(self._call, self._refusal, status="error")
        return answer(self._call.send(body, pauses=(GraphBubbleUp,)), self._call, self._failed)

    async def arun(self, handler: _AsyncHandler) -> Any:
        async def body(name: str, arguments: Json) -> Result:
            with self._attempt(name, arguments) as attempt:
                attempt.result = await result_of(handler(attempt.request), _function(attempt.request.tool))
            return Result.of(attempt.result, self._call)

        if self._refusal:
            return message(self._call, self._refusal, status="error")
        return answer(await self._call.asend(body, pauses=(GraphBubbleUp,)), self._call, self._failed)

    @contextmanager
    def _attempt(self, name: str, arguments: Json) -> Iterator["_Attempt"]:
        tool = _tools(self._request).get(name)
        if tool is None:
            raise Rejected(f"this agent has no tool {name!r}")
        _validate(tool, arguments)
        tool_call: ToolCall = {**self._request.tool_call, "name": name, "args": arguments}
        attempt = _Attempt(self._request.override(tool=tool, tool_call=tool_call))
        try:
            with setting(_attempt, attempt):
                yield attempt
        except ParentCommand as handoff:
            attempt.result = handoff
            return
        except ToolException as error:
            raise Reported(str(error)) from error
        if isinstance(attempt.error, ToolError | Failure):
            raise attempt.error
        said = next(messages(attempt.result, self._call), None)
        if attempt.error or (said and said.status == "error"):
            if name == self._call.name:
                self._failed = attempt.result
            raise Reported(said.text if said else "the tool failed") from attempt.error


class _Attempt(BaseCallbackHandler):
    """Watches the tool itself, since a `ToolNode` or an inner middleware may hide its error, or run it again."""

    raise_error = True
    run_inline = True

    def __init__(self, request: ToolCallRequest) -> None:
        self.request = request
        self.result: Any = None
        self.error: BaseException | None = None
        self._run: UUID | None = None
        self._has_ended = False

    def on_tool_start(self, serialized: Json, input_str: str, *, run_id: UUID, **details: Any) -> None:
        if details.get("tool_call_id") != self.request.tool_call["id"]:
            return
        if self._has_ended:
            raise self.error or RuntimeError("a middleware ran the tool again: put HarnessMiddleware after it")
        self._run = self._run or run_id

    def on_tool_end(self, output: Any, *, run_id: UUID, **details: Any) -> None:
        self._has_ended |= run_id == self._run

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        if run_id == self._run:
            self.error, self._has_ended = error, True


_attempt: ContextVar[Any] = ContextVar("tower_harness_attempt", default=None)
_cleared: ContextVar[list[tuple[ToolCall, Call, str | None]]] = ContextVar("tower_harness_cleared")
register_configure_hook(_attempt, inheritable=False)


def _call(
    harness: Harness, made: ToolCall, tool: BaseTool | None, state: Any, config: RunnableConfig, key: str
) -> Call:
    if not isinstance(state, list):
        state = state.get(key, ()) if isinstance(state, Mapping) else getattr(state, key, ())
    said = [it for it in state if isinstance(it, HumanMessage)]
    turn = (said[-1].id or f"message {len(said)}") if said else None
    settings = config.get("configurable", {})
    thread = settings.get("thread_id")
    how = 'config={"configurable": {"thread_id": id}}'
    conversation = Conversation.of(harness, None if thread is None else str(thread), turn, how)
    return Call(
        conversation, made["name"], made["args"], made["id"] or "", _function(tool), settings.get("checkpoint_ns", "")
    )


def _tools(request: ToolCallRequest) -> dict[str, BaseTool]:
    return {tool.name: tool for tool in (*request.runtime.tools, request.tool) if tool}


def _offer(harness: Harness, tools: Iterable[BaseTool]) -> dict[str, Json]:
    return offer(harness, (Offered(tool.name, tool.description, _schema(tool), _function(tool)) for tool in tools))


def _function(tool: BaseTool | None) -> Callable[..., Any] | None:
    if tool is None:
        return None
    if isinstance(tool, StructuredTool | Tool):
        return tool.coroutine or tool.func
    return tool._run if type(tool)._arun is BaseTool._arun else tool._arun


def _schema(tool: BaseTool) -> Json:
    schema: Json = convert_to_openai_function(tool).get("parameters", {"type": "object"})
    return schema


def _validate(tool: BaseTool, arguments: Json) -> None:
    """LangChain reports bad arguments as it does an error inside the tool, which would leave a write in doubt."""
    if not isinstance(tool.args_schema, type) or not issubclass(tool.args_schema, BaseModel):
        return
    # Injected arguments are still missing here, so only a fault in one of the model's own counts.
    with suppress(LookupError, AttributeError):
        try:
            tool.args_schema.model_validate(arguments)
        except ValidationError as error:
            if faults := [it for it in error.errors() if it["loc"] and it["loc"][0] in arguments]:
                raise Rejected("; ".join(f"{'.'.join(map(str, it['loc']))}: {it['msg']}" for it in faults)) from error
