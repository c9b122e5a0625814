"""A LangChain tool's result, as the ledger keeps it and as the model reads it."""

import base64
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from langchain_core.messages import ToolMessage, convert_to_messages
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.errors import ParentCommand
from langgraph.types import Command
from pydantic import RootModel

from . import Outcome
from ._agent import Call

_WHOLE = "tower-harness/langchain"
_serializer = JsonPlusSerializer()


class Result(RootModel[Any]):
    """Is stored as its content alone, unless it has more: an artifact, or a `Command`."""

    _whole: Any = None

    @classmethod
    def of(cls, whole: Any, call: Call) -> "Result":
        message = next(messages(whole, call), None)
        stored: Any = message.content if message else ""
        if not isinstance(whole, ToolMessage) or whole.artifact is not None:
            is_raised = isinstance(whole, ParentCommand)
            # What a checkpoint could not hold either is left out of a replay.
            with suppress(TypeError):
                kind, data = _serializer.dumps_typed(whole.args[0] if is_raised else whole)
                packed = {"kind": kind, "data": base64.b64encode(data).decode(), "raised": is_raised}
                stored = {"result": stored, _WHOLE: packed | {"call": [call.place, call.id]}}
        result = cls(stored)
        result._whole = whole
        return result


def messages(whole: Any, call: Call) -> Iterator[ToolMessage]:
    """The answers to `call` in a result."""
    found: list[ToolMessage] = []

    def note(message: ToolMessage) -> ToolMessage:
        found.append(message)
        return message

    _rewrite(whole, call, note)
    return iter(found)


def answer(outcome: Outcome, call: Call, failed: Any = None) -> Any:
    """What the graph gets for `call`. `failed` is the result in which the tool reported an error, if it did."""
    if outcome.failure:
        error = {"content": outcome.text, "status": "error"}
        return _rewrite(failed or message(call, ""), call, lambda it: it.model_copy(update=error))
    whole = outcome.value._whole if isinstance(outcome.value, Result) else _restore(outcome.value, call)
    if whole is None:
        return message(call, outcome.text)
    whole = _rewrite(whole, call, lambda it: _labelled(it, outcome.notes))
    if isinstance(whole, ParentCommand):
        raise whole
    return whole


def message(call: Call, content: Any, **fields: Any) -> ToolMessage:
    return ToolMessage(content, name=call.name, tool_call_id=call.id, **fields)


def _restore(stored: Any, call: Call) -> Any:
    if isinstance(stored, list) and stored and all(isinstance(it, dict) and "type" in it for it in stored):
        return message(call, stored)
    if not isinstance(stored, dict) or _WHOLE not in stored:
        return None
    packed = stored[_WHOLE]
    whole = _serializer.loads_typed((packed["kind"], base64.b64decode(packed["data"])))
    # A step that is run again has lost its update of the state. A later repeat must not apply it a second time.
    if packed["call"] == [call.place, call.id]:
        return ParentCommand(whole) if packed["raised"] else whole
    return message(call, stored["result"], artifact=getattr(whole, "artifact", None))


def _labelled(message: ToolMessage, notes: list[str]) -> ToolMessage:
    if not notes:
        return message
    if isinstance(message.content, str):
        return message.model_copy(update={"content": "\n".join([*notes, message.content])})
    return message.model_copy(update={"content": [{"type": "text", "text": "\n".join(notes)}, *message.content]})


def _rewrite(value: Any, call: Call, change: Callable[[ToolMessage], ToolMessage]) -> Any:
    match value:
        case ToolMessage() if value.tool_call_id == call.id:
            return change(value)
        case {"role": "tool", "tool_call_id": call.id}:
            return _rewrite(convert_to_messages([value])[0], call, change)
        case ParentCommand():
            return ParentCommand(_rewrite(value.args[0], call, change))
        case Command(update=dict() as update):
            return replace(value, update={key: _rewrite(it, call, change) for key, it in update.items()})
        case Command():
            return replace(value, update=_rewrite(value.update, call, change))
        case list() if type(value) is list:
            return [_rewrite(it, call, change) for it in value]
    return value
