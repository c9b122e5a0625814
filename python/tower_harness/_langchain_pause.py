"""A request for approval as a LangGraph interrupt, in the shape of LangChain's own."""

from typing import Annotated, Any, Literal

from langgraph.errors import GraphInterrupt
from langgraph.types import interrupt
from pydantic import BaseModel, Field

from . import Request
from ._agent import Call, describe

_DECIDED_ELSEWHERE = "-"


class _Decision(BaseModel):
    request_id: str
    """LangGraph may hand a resume value to a later interrupt as well, so each says what it answers."""
    by: str = Field("the user of a LangGraph agent", min_length=1)


class Approve(_Decision):
    type: Literal["approve"]


class EditedAction(BaseModel):
    args: dict[str, Any]


class Edit(_Decision):
    type: Literal["edit"]
    edited_action: EditedAction


class Reject(_Decision):
    type: Literal["reject"]
    message: str = ""


_SCHEMA: Any = Annotated[Approve | Edit | Reject, Field(discriminator="type")]


def clear(call: Call) -> str | None:
    """Interrupts the graph while `call` needs a person. Gives the model's answer if the call must not be sent.

    LangGraph matches resume values to interrupts by their order. So a call that has paused interrupts again each time
    that its step is run, until it has gone on without a value.
    """
    if not call.is_gated:
        return None
    request_id = call.paused_for()
    if request_id is None and (request := call.pause()):
        request_id = request.id
    if request_id is None or request_id == _DECIDED_ELSEWHERE:
        return None

    request = call.pending(request_id)
    try:
        decision = _interrupt(call, request_id, request)
    except GraphInterrupt:
        if request:
            raise
        call.note_pause(_DECIDED_ELSEWHERE)
        return None
    while isinstance(decision, Edit) and (why := call.edit(request_id, decision.edited_action.args, decision.by)):
        decision = _interrupt(call, request_id, request, why)
    if isinstance(decision, Approve):
        call.approve(request_id, decision.by)
    if isinstance(decision, Reject) and not call.deny(request_id, decision.by, decision.message):
        return f"Error DENIED: a person refused this call, and it was not sent. {decision.message}".strip()
    return None


def _interrupt(call: Call, request_id: str, request: Request | None, why: str | None = None) -> _Decision:
    question = {
        "type": "tool_approval",
        "tool_call_id": call.id,
        "name": call.name,
        "args": call.arguments,
        "description": describe(request, why),
        "request_id": request_id,
    }
    # This ends, since `interrupt` raises once the values are used up.
    while True:
        decision: _Decision = interrupt(question, response_schema=_SCHEMA)
        if decision.request_id == request_id:
            return decision
