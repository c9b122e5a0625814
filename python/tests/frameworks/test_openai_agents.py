"""What only the OpenAI Agents SDK does."""

import asyncio
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from agents import Agent, RunContextWrapper, Runner, SQLiteSession, ToolOutputImage, UserError, function_tool
from drivers import OpenAI, StreamedOpenAI, driving, openai_model
from pydantic import BaseModel
from scripted import Script
from shop import AUTO, REVIEW, Shop, refund

from tower_harness import PolicyError
from tower_harness.openai_agents import HarnessRunner


@pytest.fixture(params=[OpenAI, StreamedOpenAI])
def agent(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[OpenAI]:
    with driving(request.param, tmp_path) as driver:
        yield driver


def test_a_session_names_the_run_and_the_plain_runner_is_unchanged(agent: OpenAI) -> None:
    shop = Shop()
    runner = HarnessRunner(agent.start(shop.tool, tools={"issue_refund": AUTO}))
    support = agent.agent()
    for _ in range(2):
        agent.script.steps.append(refund())
        asyncio.run(runner.run(support, "Refund it.", session=SQLiteSession("chat-1")))
    assert len(shop.paid) == 1
    agent.script.steps.append(refund())
    asyncio.run(Runner.run(support, "Refund it."))
    assert len(shop.paid) == 2


def test_a_failure_function_words_the_error_but_makes_no_success(agent: OpenAI) -> None:
    shop = Shop()
    shop.after_paying = ConnectionResetError()
    worded = function_tool(shop.tool, failure_error_function=lambda *_: "the bank hung up")
    agent.start(worded, tools={"issue_refund": AUTO})
    failed, repeat = agent.say(refund(), refund())
    assert failed.startswith("Error TOOL_ERROR") and "the bank hung up" in failed
    assert repeat.startswith("Error IN_PROGRESS")


def test_a_tool_without_a_failure_function_still_ends_the_run(agent: OpenAI) -> None:
    shop = Shop()
    shop.after_paying = ConnectionResetError("reset")
    agent.start(function_tool(shop.tool, failure_error_function=None), tools={"issue_refund": AUTO})
    with pytest.raises(UserError):
        agent.say(refund())
    assert agent.say(refund())[0].startswith("Error IN_PROGRESS")


def test_the_sdks_timeout_is_a_doubt(agent: OpenAI) -> None:
    shop = Shop()

    @function_tool(timeout=0.2)
    async def issue_refund(order_id: int, cents: int, reason: str) -> None:
        shop.pay(order_id, cents)
        await asyncio.Event().wait()

    agent.start(issue_refund, tools={"issue_refund": AUTO})
    late, repeat = agent.say(refund(), refund())
    assert late.startswith("Error") and repeat.startswith("Error IN_PROGRESS")
    assert shop.paid == [(7, 1000)]


def test_a_tool_gets_its_context_and_an_image_is_replayed(agent: OpenAI) -> None:
    def issue_refund(context: RunContextWrapper[Any], order_id: int, cents: int, reason: str) -> ToolOutputImage:
        assert isinstance(context, RunContextWrapper)
        return ToolOutputImage(image_url="data:image/png;base64,AAAA")

    agent.start(issue_refund, tools={"issue_refund": AUTO})
    first, repeat = agent.say(refund(), refund())
    assert "input_image" in first and "input_image" in repeat and "REPLAYED" in repeat


@pytest.mark.parametrize("policy", [AUTO, REVIEW], ids=["auto", "review"])
def test_a_tools_own_need_for_approval_is_asked_once(agent: OpenAI, policy: object) -> None:
    shop = Shop()
    agent.start(function_tool(shop.tool, needs_approval=True), tools={"issue_refund": policy})
    agent.say(refund())
    agent.resume("leave")
    assert shop.paid == []
    assert agent.resume("approve") == ["Refunded 1000 cents."]


class Receipt(BaseModel):
    cents: int


def test_a_result_with_a_schema_stays_json_and_takes_a_label(agent: OpenAI) -> None:
    @function_tool(output_type=Receipt)
    def issue_refund(order_id: int, cents: int, reason: str) -> Receipt:
        return Receipt(cents=cents)

    agent.start(issue_refund, tools={"issue_refund": AUTO})
    first, repeat = agent.say(refund(), refund())
    assert first == '{"cents":1000}' and repeat.startswith("REPLAYED")


def test_a_decorated_function_must_name_its_context(agent: OpenAI) -> None:
    def whoami(context: RunContextWrapper[Any]) -> str:
        return type(context).__name__

    agent.tools = [agent.start().read(whoami)]
    with agent.forgetting(), pytest.raises(PolicyError, match="`attached`"):
        agent.say(("whoami", {}))
    agent.restart()
    agent.tools = [agent.harness.read(whoami, attached=["context"])]
    assert agent.say(("whoami", {})) == ["ToolContext"]


def test_always_approve_covers_no_later_call(agent: OpenAI) -> None:
    shop = Shop()
    agent.start(shop.tool, tools={"issue_refund": REVIEW})
    agent.script.steps += [refund(1), refund(2)]
    support = agent.agent()
    state = agent.run(support, "Refund both.").to_state()
    state.approve(state.get_interruptions()[0], always_approve=True)
    agent.run(support, state)
    assert agent.script.take_answers()[1].startswith("Error APPROVAL_PENDING")
    assert shop.paid == [(1, 1000)]


def test_the_tools_after_a_handoff_are_guarded(agent: OpenAI) -> None:
    shop = Shop()
    agent.make_agent = lambda support: Agent("triage", model=support.model, handoffs=[support])
    agent.start(shop.tool, tools={"issue_refund": REVIEW})
    agent.say(("transfer_to_support", {}), refund(), refund())
    assert agent.resume("approve")[-1].startswith("REPLAYED")
    assert shop.paid == [(7, 1000)]


@pytest.mark.parametrize("decision", ["approve", "deny", "leave"])
def test_an_agent_that_is_a_tool_pauses_its_parent(agent: OpenAI, decision: Any) -> None:
    shop, script = Shop(), Script(refund())

    def delegate(support: Agent[Any]) -> Agent[Any]:
        billing = support.clone(name="billing", model=openai_model(script))
        return support.clone(tools=[billing.as_tool("ask_billing", "Asks the billing agent.")])

    agent.make_agent = delegate
    approvals = agent.start(shop.tool, tools={"issue_refund": REVIEW}).approvals
    agent.say(("ask_billing", {"input": "Refund order 7."}))
    assert agent.waiting == [refund()[1]]
    if decision == "leave":
        approvals.approve(approvals.pending()[0].id, by="grace")
    assert agent.resume(decision) == ["done"]
    assert (shop.paid, approvals.pending()) == ([] if decision == "deny" else [(7, 1000)], [])
