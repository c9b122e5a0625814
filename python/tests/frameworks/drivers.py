"""One way to talk to a guarded agent of any framework. What a restart would lose is rebuilt for every message."""

import asyncio
import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import agents
import pydantic_ai
from agents.testing import ModelCall, ModelStep, ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command
from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.models.function import AgentInfo, FunctionModel
from scripted import Json, Made, Script, ScriptedChatModel

from tower_harness import Harness
from tower_harness.langchain import HarnessMiddleware, HarnessToolNode
from tower_harness.openai_agents import HarnessRunner
from tower_harness.pydantic_ai import HarnessCapability

Decision = Literal["approve", "deny", "leave"] | Json
"""A dictionary is an edit. "leave" resumes with no answer of its own, for an operator's to count."""


class Driver(ABC):
    def __init__(self, folder: Path) -> None:
        self.store = f"sqlite:{folder / 'harness.db'}"
        self.script = Script()
        self.tools: list[Any] = []
        self.chat: str | None = "chat-1"
        self.waiting: list[Json] = []
        """The arguments of the calls that the agent has paused for."""
        self.interrupts: list[Any] = []
        self.saved: Any = None
        """What the application keeps between messages."""

    def start(self, *tools: Any, **policy: Any) -> Harness:
        self.tools, self._policy = list(tools), policy
        self.harness = Harness(store=self.store, **policy)
        return self.harness

    def restart(self) -> None:
        self.harness.close()
        self.start(*self.tools, **self._policy)

    def say(self, *steps: Made | list[Made]) -> list[str]:
        """Sends the same message each time. Gives what the model then reads."""
        self.script.steps += steps
        self._say("Refund my order.")
        return self.script.take_answers()

    def resume(self, *decisions: Decision) -> list[str]:
        self._resume(decisions)
        return self.script.take_answers()

    @contextmanager
    def forgetting(self) -> Iterator[None]:
        """The application's own state is put back afterwards, as if it had crashed before saving it."""
        saved = copy.deepcopy((self.saved, self.waiting, self.interrupts, self.script))
        yield
        self.saved, self.waiting, self.interrupts, self.script = saved

    @abstractmethod
    def _say(self, text: str) -> None: ...

    @abstractmethod
    def _resume(self, decisions: Sequence[Decision]) -> None: ...


class LangChain(Driver):
    is_async = False
    before: Sequence[Any] = ()
    after: Sequence[Any] = ()
    state_schema: Any = None

    def graph(self) -> Any:
        return create_agent(
            ScriptedChatModel(script=self.script),
            self.tools,
            middleware=[*self.before, HarnessMiddleware(self.harness), *self.after],
            state_schema=self.state_schema,
            checkpointer=self.saver(),
        )

    def saver(self) -> Any:
        self.saved = self.saved or InMemorySaver()
        return self.saved if self.chat else None

    def invoke(self, input: Any) -> None:
        graph, config = self.graph(), {"configurable": {"thread_id": self.chat} if self.chat else {}}
        self.state = asyncio.run(graph.ainvoke(input, config)) if self.is_async else graph.invoke(input, config)
        self.interrupts = self.state.get("__interrupt__", [])
        self.waiting = [it.value["args"] for it in self.interrupts if isinstance(it.value, dict)]

    def _say(self, text: str) -> None:
        self.invoke({"messages": [{"role": "user", "content": text}]})

    def _resume(self, decisions: Sequence[Decision]) -> None:
        values = {
            paused.id: self.answer(paused, it)
            for paused, it in zip(self.interrupts, decisions, strict=True)
            if it != "leave"
        }
        self.invoke(Command(resume=values) if values else None)

    def answer(self, paused: Any, decision: Decision) -> Json:
        named = {"request_id": paused.value["request_id"], "by": "ada"}
        if isinstance(decision, dict):
            return named | {"type": "edit", "edited_action": {"args": decision}}
        return named | ({"type": "approve"} if decision == "approve" else {"type": "reject", "message": "too much"})

    def resume_plainly(self, decision: Decision) -> None:
        """With no interrupt's id."""
        self.invoke(Command(resume=self.answer(self.interrupts[0], decision)))


class AsyncLangChain(LangChain):
    is_async = True


class LangGraph(LangChain):
    options: Json = {}

    def graph(self) -> Any:
        model = ScriptedChatModel(script=self.script)
        graph = StateGraph(self.state_schema or MessagesState)
        graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
        graph.add_node("tools", HarnessToolNode(self.harness, self.tools, **self.options))
        graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
        return graph.compile(checkpointer=self.saver())


class AsyncLangGraph(LangGraph):
    is_async = True


def openai_model(script: Script) -> ScriptedModel:
    def respond(call: ModelCall) -> ModelStep:
        script.schemas = {it.name: it.params_json_schema for it in call.tools if isinstance(it, agents.FunctionTool)}
        script.read |= {it["call_id"]: str(it["output"]) for it in call.input if "output" in it}
        calls = [function_call(name, args, call_id=id) for id, name, args in script.next_calls()]
        return ModelStep(output=calls or [assistant_message("done")])

    return ScriptedModel([ModelStep.respond(respond)] * 20)


class OpenAI(Driver):
    make_agent: Callable[[agents.Agent[Any]], agents.Agent[Any]] | None = None

    def agent(self) -> agents.Agent[Any]:
        tools: list[Any] = [
            it if isinstance(it, agents.FunctionTool) else agents.function_tool(it) for it in self.tools
        ]
        agent = agents.Agent[Any]("support", model=openai_model(self.script), tools=tools)
        return self.make_agent(agent) if self.make_agent else agent

    def run(self, agent: agents.Agent[Any], input: Any) -> Any:
        return HarnessRunner(self.harness).run_sync(agent, input, run_config=agents.RunConfig(group_id=self.chat))

    def _keep(self, result: Any) -> None:
        self.saved = result.to_state().to_string()
        self.waiting = [ToolCallPart("", it.arguments).args_as_dict() for it in result.interruptions]

    def _say(self, text: str) -> None:
        self._keep(self.run(self.agent(), text))

    def _resume(self, decisions: Sequence[Decision]) -> None:
        agent = self.agent()
        state = asyncio.run(agents.RunState.from_string(agent, self.saved))
        for item, decision in zip(state.get_interruptions(), decisions, strict=True):
            if decision == "approve":
                state.approve(item)
            elif decision == "deny":
                state.reject(item, rejection_message="too much")
        self._keep(self.run(agent, state))


class StreamedOpenAI(OpenAI):
    def run(self, agent: agents.Agent[Any], input: Any) -> Any:
        async def stream() -> Any:
            result = HarnessRunner(self.harness).run_streamed(agent, input, run_config={"group_id": self.chat})
            async for _ in result.stream_events():
                pass
            return result

        return asyncio.run(stream())


def pydantic_model(script: Script) -> FunctionModel:
    def respond(history: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        script.schemas = {it.name: it.parameters_json_schema for it in info.function_tools}
        parts = [part for message in history for part in message.parts if isinstance(part, ToolReturnPart)]
        script.read |= {it.tool_call_id: it.model_response_str(wrap_if_error=False) for it in parts}
        calls: list[Any] = [ToolCallPart(name, args, id) for id, name, args in script.next_calls()]
        return ModelResponse(calls or [TextPart("done")])

    return FunctionModel(respond)


class PydanticAI(Driver):
    def _run(self, text: str | None, results: pydantic_ai.DeferredToolResults | None = None) -> None:
        agent: pydantic_ai.Agent[None, Any] = pydantic_ai.Agent(
            pydantic_model(self.script),
            tools=self.tools,
            output_type=[str, pydantic_ai.DeferredToolRequests],
            capabilities=[HarnessCapability(self.harness)],
        )
        history = ModelMessagesTypeAdapter.validate_json(self.saved or "[]")
        self.result = asyncio.run(
            agent.run(text, conversation_id=self.chat, message_history=history, deferred_tool_results=results)
        )
        self.saved = self.result.all_messages_json()
        self.waiting = [it.args_as_dict() for it in getattr(self.result.output, "approvals", [])]

    def _say(self, text: str) -> None:
        self._run(text)

    def _resume(self, decisions: Sequence[Decision]) -> None:
        history = ModelMessagesTypeAdapter.validate_json(self.saved)
        calls = next(it for it in reversed(history) if isinstance(it, ModelResponse)).tool_calls
        results = pydantic_ai.DeferredToolResults()
        for call, decision in zip([it for it in calls if it.args in self.waiting], decisions, strict=True):
            if decision == "deny":
                results.approvals[call.tool_call_id] = pydantic_ai.ToolDenied("too much")
            else:
                edit = decision if isinstance(decision, dict) else None
                results.approvals[call.tool_call_id] = pydantic_ai.ToolApproved(override_args=edit)
        self._run(None, results)


@contextmanager
def driving(kind: type[Driver], folder: Path) -> Iterator[Any]:
    driver = kind(folder)
    yield driver
    driver.harness.close()


GRAPHS = [LangChain, AsyncLangChain, LangGraph, AsyncLangGraph]
EVERY = [*GRAPHS, OpenAI, StreamedOpenAI, PydanticAI]
