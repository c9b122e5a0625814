"""What only LangChain and LangGraph do."""

import operator
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import pytest
from drivers import GRAPHS, LangChain, LangGraph, driving
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, ToolException
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt
from pydantic import AfterValidator, ValidationError
from scripted import Script, ScriptedChatModel
from shop import AUTO, LATE, REVIEW, WAIT, LateShop, Shop, refund

from tower_harness import Rejected
from tower_harness.langchain import HarnessMiddleware


@pytest.fixture(params=GRAPHS)
def agent(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[LangChain]:
    with driving(request.param, tmp_path) as driver:
        yield driver


def test_an_error_that_the_tool_handles_is_no_success(agent: LangChain) -> None:
    shop = Shop()
    shop.after_paying = ToolException("the receipt was not sent")
    handled = tool(shop.tool)
    handled.handle_tool_error = True
    agent.start(handled, tools={"issue_refund": AUTO})
    failed, repeat = agent.say(refund(), refund())
    assert failed.startswith("Error TOOL_ERROR") and "the receipt was not sent" in failed
    assert repeat.startswith("Error IN_PROGRESS")
    assert [it.status for it in agent.state["messages"] if isinstance(it, ToolMessage)] == ["error"] * 2


def test_a_node_that_handles_errors_hides_no_class(tmp_path: Path) -> None:
    def issue_refund(order_id: int, cents: int, reason: str) -> str:
        """Refunds an order."""
        if cents > 900:
            raise Rejected("too much")
        return "Refunded."

    with driving(LangGraph, tmp_path) as agent:
        agent.options = {"handle_tool_errors": True}
        agent.start(issue_refund, tools={"issue_refund": AUTO})
        assert agent.say(refund(), refund(cents=900))[1] == "Refunded."


@pytest.mark.parametrize("place", ["before", "after"])
def test_a_retrying_middleware_repeats_no_write(tmp_path: Path, place: str) -> None:
    shop = Shop()
    shop.after_paying = ConnectionResetError()
    with driving(LangChain, tmp_path) as agent:
        setattr(agent, place, [ToolRetryMiddleware(initial_delay=0, jitter=False)])
        agent.start(shop.tool, tools={"issue_refund": AUTO})
        assert agent.say(refund())[0].startswith("Error")
    assert shop.paid == [(7, 1000)]


def test_arguments_that_the_tool_refuses_leave_no_doubt(agent: LangChain) -> None:
    def whole_dollars(cents: int) -> int:
        assert cents % 100 == 0, "only whole dollars"
        return cents

    def issue_refund(order_id: int, cents: Annotated[int, AfterValidator(whole_dollars)], reason: str) -> str:
        """Refunds an order."""
        return "Refunded."

    agent.start(issue_refund, tools={"issue_refund": AUTO})
    refused, paid = agent.say(refund(cents=950), refund())
    assert "only whole dollars" in refused and paid == "Refunded."


def test_an_artifact_and_content_blocks_are_replayed(agent: LangChain) -> None:
    @tool(response_format="content_and_artifact")
    def issue_refund(order_id: int, cents: int, reason: str) -> tuple[list[dict[str, str]], dict[str, bytes]]:
        """Refunds an order."""
        return [{"type": "text", "text": "Refunded."}], {"pdf": b"\xff\x00"}

    agent.start(issue_refund, tools={"issue_refund": AUTO})
    agent.say(refund(), refund())
    first, repeat = (it for it in agent.state["messages"] if isinstance(it, ToolMessage))
    assert first.artifact == repeat.artifact == {"pdf": b"\xff\x00"}
    assert repeat.text.startswith("REPLAYED") and repeat.content[1:] == first.content


class Books(AgentState[Any]):
    total: Annotated[int, operator.add]


def test_a_command_updates_the_state_once(agent: LangChain) -> None:
    shop = Shop()

    def issue_refund(order_id: int, cents: int, reason: str, runtime: ToolRuntime) -> Command[Any]:
        """Refunds an order."""
        receipt = ToolMessage(shop.pay(order_id, cents), tool_call_id=runtime.tool_call_id)
        return Command(update={"total": cents, "messages": [receipt]})

    agent.state_schema = Books
    agent.start(issue_refund, tools={"issue_refund": REVIEW})
    agent.say(refund(), refund(reason="again"))
    with agent.forgetting():
        agent.resume("approve")
        assert agent.state["total"] == 1000
    redone, repeat = agent.resume("approve")
    assert redone.startswith("REPLAYED") and repeat == redone
    assert (agent.state["total"], shop.paid) == (1000, [(7, 1000)])


@pytest.mark.parametrize("approver", ["nobody", "user", "operator"])
def test_a_tools_own_interrupt_leaves_no_doubt(agent: LangChain, approver: str) -> None:
    shop = Shop()

    def issue_refund(order_id: int, cents: int, reason: str) -> str:
        """Refunds an order."""
        return shop.pay(order_id, cents, interrupt("To which card?"))

    approvals = agent.start(issue_refund, tools={"issue_refund": AUTO if approver == "nobody" else REVIEW}).approvals
    agent.say(refund())
    if approver == "operator":
        approvals.approve(approvals.pending()[0].id, by="grace")
    if approver != "nobody":
        agent.resume("approve" if approver == "user" else "leave")
    assert [it.value for it in agent.interrupts] == ["To which card?"]
    agent.invoke(Command(resume="the blue one"))
    assert shop.reasons == ["the blue one"]


def test_only_a_valid_decision_ends_the_pause(agent: LangChain) -> None:
    shop = Shop()
    agent.start(shop.tool, tools={"issue_refund": REVIEW})
    agent.say(refund())
    agent.resume("leave")
    with pytest.raises(ValidationError):
        agent.invoke(Command(resume={"type": "approve"}))
    agent.resume_plainly({"cents": "lots"})
    assert agent.interrupts[0].value["description"].startswith("The edit was refused")
    assert shop.paid == []
    agent.resume(refund(cents=400)[1])
    assert shop.paid == [(7, 400)]


@pytest.mark.parametrize("first", ["user", "operator"])
def test_one_answer_decides_one_call_of_a_node(tmp_path: Path, first: str) -> None:
    shop = Shop()
    with driving(LangGraph, tmp_path) as agent:
        approvals = agent.start(shop.tool, tools={"issue_refund": REVIEW}).approvals
        agent.say([refund(1), refund(2)])
        if first == "operator":
            approvals.approve(approvals.pending()[0].id, by="grace")
            agent.invoke(None)
        else:
            agent.resume_plainly("approve")
        for _ in range(2):
            assert (agent.waiting, shop.paid) == ([refund(2)[1]], [])
            agent.invoke(None)
        agent.resume_plainly("deny")
    assert (agent.waiting, shop.paid) == ([], [(1, 1000)])


def test_a_handoff_from_a_nested_graph_is_a_success(agent: LangChain) -> None:
    def issue_refund(order_id: int, cents: int, reason: str, runtime: ToolRuntime) -> None:
        """Refunds an order."""
        receipt = ToolMessage("Refunded.", tool_call_id=runtime.tool_call_id)
        nested = StateGraph(Books).add_edge(START, "pay")
        nested.add_node("pay", lambda state: Command(graph=Command.PARENT, update={"total": 1, "messages": [receipt]}))
        nested.compile().invoke(Books(messages=[], total=0))

    agent.state_schema = Books
    agent.start(issue_refund, tools={"issue_refund": AUTO})
    first, repeat = agent.say(refund(), refund())
    assert first == "Refunded." and repeat.startswith("REPLAYED") and agent.state["total"] == 1


def test_a_sub_agent_shares_the_run_and_pauses_its_parent(agent: LangChain) -> None:
    shop, script = Shop(), Script(refund(), refund(8))

    def ask_billing(question: str) -> str:
        """Asks the billing agent."""
        billing = create_agent(ScriptedChatModel(script=script), [shop.tool], middleware=[HarnessMiddleware(harness)])
        return str(billing.invoke({"messages": [{"role": "user", "content": question}]})["messages"][-1].text)

    policy = {"issue_refund": REVIEW, "ask_billing": {"effect": "idempotent", "risk": "auto", "timeout": "5m"}}
    harness = agent.start(ask_billing, shop.tool, tools=policy)
    agent.say(("ask_billing", {"question": "Refund order 7."}), refund())
    assert agent.waiting == [refund()[1]]
    agent.resume_plainly("approve")
    agent.resume("leave")
    assert agent.waiting == [refund(8)[1]]
    delegated, own = agent.resume("deny")
    assert delegated == "done" and own.startswith("REPLAYED")
    assert shop.paid == [(7, 1000)]


def test_a_tool_class_that_outlasts_its_deadline_has_its_result_recorded(agent: LangChain) -> None:
    shop = LateShop()

    class Refund(BaseTool):
        def _run(self, order_id: int, cents: int, reason: str) -> str:
            return shop.pay(order_id, cents)

    agent.start(Refund(name="issue_refund", description="Refunds an order."), shop.waiter, tools=LATE)
    shop.assert_recorded(agent.say(refund(), WAIT, refund()))
