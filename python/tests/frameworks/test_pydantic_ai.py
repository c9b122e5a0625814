"""What only Pydantic AI does."""

import asyncio
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from drivers import PydanticAI, driving, pydantic_model
from pydantic import BaseModel, SecretStr
from pydantic_ai import Agent, ApprovalRequired, ModelRetry, RunContext, Tool, ToolReturn
from pydantic_ai.messages import ToolReturnPart
from scripted import Script
from shop import AUTO, LATE, REVIEW, WAIT, LateShop, Shop, refund

from tower_harness.pydantic_ai import HarnessCapability


@pytest.fixture
def agent(tmp_path: Path) -> Iterator[PydanticAI]:
    with driving(PydanticAI, tmp_path) as driver:
        yield driver


def test_a_model_retry_repeats_no_write_and_ends_no_run(agent: PydanticAI) -> None:
    shop = Shop()
    shop.after_paying = ModelRetry("the bank hung up")
    agent.start(shop.tool, tools={"issue_refund": AUTO})
    failed, repeat, _ = agent.say(refund(), refund(), refund(8))
    assert failed.startswith("Error TOOL_ERROR") and "the bank hung up" in failed
    assert repeat.startswith("Error IN_PROGRESS")
    assert (shop.paid, agent.result.output) == ([(7, 1000), (8, 1000)], "done")


def test_the_frameworks_timeout_is_a_doubt(agent: PydanticAI) -> None:
    shop = Shop()

    async def issue_refund(order_id: int, cents: int, reason: str) -> None:
        shop.pay(order_id, cents)
        await asyncio.Event().wait()

    agent.start(Tool(issue_refund, timeout=0.2), tools={"issue_refund": AUTO})
    assert agent.say(refund(), refund())[1].startswith("Error IN_PROGRESS")
    assert shop.paid == [(7, 1000)]


def test_the_frameworks_timeout_lets_go_of_no_thread_that_writes(agent: PydanticAI) -> None:
    shop = LateShop()
    agent.start(Tool(shop.tool, timeout=0.1), shop.waiter, tools=LATE)
    shop.assert_recorded(agent.say(refund(), WAIT, refund()))


def test_a_tool_return_keeps_its_metadata_in_a_replay(agent: PydanticAI) -> None:
    def issue_refund(ctx: RunContext[Any], order_id: int, cents: int, reason: str) -> ToolReturn:
        return ToolReturn({"cents": cents}, content="A receipt.", metadata={"chat": ctx.conversation_id})

    agent.start(issue_refund, tools={"issue_refund": AUTO})
    first, repeat = agent.say(refund(), refund())
    assert first in repeat and "REPLAYED" in repeat
    parts = [part for it in agent.result.all_messages() for part in it.parts if isinstance(part, ToolReturnPart)]
    assert [it.metadata for it in parts] == [{"chat": "chat-1"}] * 2


class Payment(BaseModel):
    card: SecretStr
    cents: int


def test_a_model_of_arguments_is_told_apart_and_edited_by_its_json(agent: PydanticAI) -> None:
    paid = []

    def pay(payment: Payment) -> str:
        paid.append((payment.card.get_secret_value(), payment.cents))
        return "Paid."

    agent.start(pay, tools={"pay": {"effect": "write", "risk": "review", "identity": ["card"]}})
    agent.say([("pay", {"card": "a", "cents": 1}), ("pay", {"card": "b", "cents": 1})])
    agent.resume("approve", {"card": "b", "cents": 2})
    assert sorted(paid) == [("a", 1), ("b", 2)]


@pytest.mark.parametrize("policy", [AUTO, REVIEW], ids=["auto", "review"])
@pytest.mark.parametrize("is_declared", [True, False])
def test_a_tools_own_need_for_approval_is_asked_once(agent: PydanticAI, policy: object, is_declared: bool) -> None:
    shop = Shop()

    def issue_refund(ctx: RunContext[Any], order_id: int, cents: int, reason: str) -> str:
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        return shop.pay(order_id, cents)

    agent.start(Tool(issue_refund, requires_approval=is_declared), tools={"issue_refund": policy})
    agent.say(refund())
    assert agent.resume(refund(cents=400)[1])[0].endswith("Refunded 400 cents.")
    assert shop.paid == [(7, 400)]


def test_an_edit_that_the_gate_refuses_is_asked_about_again(agent: PydanticAI) -> None:
    shop = Shop()
    agent.start(shop.tool, tools={"issue_refund": AUTO | {"risk": "confirm"}})
    agent.say(refund())
    agent.resume(refund(cents=400)[1])
    [about] = agent.result.output.metadata.values()
    assert about["description"].startswith("The edit was refused") and shop.paid == []
    assert agent.resume("approve") == ["Refunded 1000 cents."]


def test_a_delegate_shares_the_run(agent: PydanticAI) -> None:
    shop = Shop()

    async def ask_billing(question: str) -> str:
        billing = Agent(pydantic_model(Script(refund())), tools=[shop.tool], capabilities=[HarnessCapability(harness)])
        return (await billing.run(question)).output

    policy = {"issue_refund": AUTO, "ask_billing": {"effect": "idempotent", "risk": "auto", "timeout": "5m"}}
    harness = agent.start(ask_billing, shop.tool, tools=policy)
    assert agent.say(("ask_billing", {"question": "Refund order 7."}), refund())[1].startswith("REPLAYED")
    assert shop.paid == [(7, 1000)]
