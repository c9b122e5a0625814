"""A model for each framework that makes the calls it is given, and notes what it reads."""

import os
from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_function

os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false", OPENAI_AGENTS_DISABLE_TRACING="1")

Json = dict[str, Any]
Made = tuple[str, Json]


class Script:
    """Each step is the calls of one reply. When none is left, the model says that it is done."""

    def __init__(self, *steps: Made | list[Made]) -> None:
        self.steps = list(steps)
        self.read: dict[str, str] = {}
        self.schemas: dict[str, Json] = {}
        self._ids: list[str] = []

    def next_calls(self) -> list[tuple[str, str, Json]]:
        step = self.steps.pop(0) if self.steps else []
        calls = [(f"call_{uuid4().hex}", *made) for made in (step if isinstance(step, list) else [step])]
        self._ids += [call[0] for call in calls]
        return calls

    def take_answers(self) -> list[str]:
        """What the model has read since this was last called, in the order of its calls."""
        answers = [self.read[it] for it in self._ids if it in self.read]
        self._ids = [it for it in self._ids if it not in self.read]
        return answers


class ScriptedChatModel(BaseChatModel):
    script: Script

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> "ScriptedChatModel":
        self.script.schemas = {it["name"]: it["parameters"] for it in map(convert_to_openai_function, tools)}
        return self

    def _generate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        self.script.read |= {it.tool_call_id: str(it.content) for it in messages if isinstance(it, ToolMessage)}
        calls = [{"id": id, "name": name, "args": args} for id, name, args in self.script.next_calls()]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("" if calls else "done", tool_calls=calls))])
