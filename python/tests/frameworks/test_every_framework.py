"""What holds on every framework."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from drivers import EVERY, Driver, LangGraph, OpenAI, driving
from shop import AUTO, LATE, READ, REVIEW, WAIT, LateShop, Shop, refund

from tower_harness import PolicyError, Rejected, Unavailable


@pytest.fixture(params=EVERY)
def agent(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[Driver]:
    with driving(request.param, tmp_path) as driver:
        yield driver


@pytest.fixture
def shop() -> Shop:
    return Shop()


def test_a_reworded_repeat_is_replayed_and_other_values_conflict(agent: Driver, shop: Shop) -> None:
    agent.start(shop.tool, tools={"issue_refund": AUTO})
    first, repeat, more = agent.say(refund(), refund(reason="damaged"), refund(cents=2000))
    assert first == "Refunded 1000 cents."
    assert repeat.startswith("REPLAYED") and repeat.endswith(first)
    assert more.startswith("Error CONFLICT")
    assert shop.paid == [(7, 1000)]


def test_the_conversation_is_the_run_also_after_a_restart(agent: Driver, shop: Shop) -> None:
    agent.start(shop.tool, tools={"issue_refund": AUTO})
    agent.say(refund())
    agent.restart()
    assert agent.say(refund())[0].startswith("REPLAYED")
    agent.chat = "chat-2"
    assert agent.say(refund()) == ["Refunded 1000 cents."]
    assert len(shop.paid) == 2


def test_a_conversation_needs_an_id_or_an_enclosing_run(agent: Driver, shop: Shop) -> None:
    harness = agent.start(shop.tool, tools={"issue_refund": AUTO})
    agent.chat = None
    with agent.forgetting(), pytest.raises(ValueError, match="this one has no id"):
        agent.say(refund())
    assert shop.paid == []
    for _ in range(2):
        with harness.run("job-1"):
            agent.say(refund())
    assert shop.paid == [(7, 1000)]


def test_an_equal_message_begins_a_turn(agent: Driver, shop: Shop) -> None:
    agent.start(shop.tool, tools={"issue_refund": AUTO}, run={"max_steps": 2})
    assert "BUDGET_EXCEEDED" in agent.say(refund(1), refund(2), refund(3))[2]
    assert agent.say(refund(3)) == ["Refunded 1000 cents."]


def test_a_resume_begins_no_turn(agent: Driver, shop: Shop) -> None:
    def find_order(order_id: int) -> str:
        """Looks an order up."""
        return f"order {order_id}"

    agent.start(shop.tool, find_order, tools={"issue_refund": REVIEW, "find_order": READ}, run={"max_steps": 2})
    agent.say(("find_order", {"order_id": 7}), refund(), ("find_order", {"order_id": 8}))
    *_, paid, stopped = agent.resume("approve")
    assert paid == "Refunded 1000 cents."
    assert "BUDGET_EXCEEDED" in stopped


def test_parallel_duplicates_have_one_effect(agent: Driver, shop: Shop) -> None:
    agent.start(shop.tool, tools={"issue_refund": AUTO})
    answers = agent.say([refund(7), refund(8), refund(7, reason="again")])
    assert sum(it.startswith("REPLAYED") for it in answers) == 1
    assert sorted(shop.paid) == [(7, 1000), (8, 1000)]


def test_an_exception_is_a_doubt_and_never_a_success(agent: Driver, shop: Shop) -> None:
    agent.start(shop.tool, tools={"issue_refund": AUTO})
    shop.after_paying = ConnectionResetError("secret detail")
    failed, repeat = agent.say(refund(), refund())
    assert failed.startswith("Error FAILED") and "secret" not in failed
    assert repeat.startswith("Error IN_PROGRESS")
    assert shop.paid == [(7, 1000)]


def test_a_tool_can_say_that_nothing_happened(agent: Driver, shop: Shop) -> None:
    errors = [Unavailable("busy"), Rejected("no such order")]

    def issue_refund(order_id: int, cents: int, reason: str) -> str:
        """Refunds an order."""
        if errors:
            raise errors.pop(0)
        return shop.pay(order_id, cents)

    agent.start(issue_refund, tools={"issue_refund": AUTO})
    refused, paid = agent.say(refund(), refund(cents=900))
    assert "no such order" in refused
    assert (paid, shop.paid) == ("Refunded 900 cents.", [(7, 900)])


def test_a_fallback_is_labelled(agent: Driver) -> None:
    def search(text: str) -> str:
        """Searches."""
        raise ConnectionError

    def search_archive(text: str) -> dict[str, str]:
        """Searches old orders."""
        return {"found": text}

    policy = {"search": READ | {"fallback": ["search_archive"], "max_attempts": 1}, "search_archive": READ}
    agent.start(search, search_archive, tools=policy)
    [answer] = agent.say(("search", {"text": "teapot"}))
    assert "DEGRADED" in answer and "teapot" in answer


def test_a_status_check_ends_a_doubt(agent: Driver, shop: Shop) -> None:
    def find_refund(order_id: int) -> dict[str, bool | str]:
        """Looks a refund up."""
        return {"applied": bool(shop.paid), "result": "It was refunded."}

    policy = {"issue_refund": AUTO | {"status_check": "find_refund"}, "find_refund": READ}
    agent.start(shop.tool, find_refund, tools=policy)
    shop.after_paying = ConnectionResetError()
    assert agent.say(refund())[0].endswith("It was refunded.")
    assert shop.paid == [(7, 1000)]


def test_the_key_is_filled_in_and_hidden_as_is_a_disabled_tool(agent: Driver, shop: Shop) -> None:
    keys = []

    def charge(order_id: int, key: str = "") -> str:
        """Charges for an order."""
        keys.append(key)
        if len(keys) == 1:
            raise ConnectionResetError
        return "Charged."

    keyed = {"effect": "write", "risk": "auto", "identity": ["order_id"], "key_argument": "key"}
    agent.start(charge, shop.tool, tools={"charge": keyed, "issue_refund": {"enabled": False}})
    assert agent.say(("charge", {"order_id": 7})) == ["Charged."]
    assert keys[0] and keys == [keys[0]] * 2
    if not isinstance(agent, LangGraph):  # Such a graph gives the model its tools itself.
        assert {name: list(it["properties"]) for name, it in agent.script.schemas.items()} == {"charge": ["order_id"]}


def test_a_thread_that_outlasts_its_deadline_has_its_result_recorded(agent: Driver) -> None:
    shop = LateShop()
    agent.start(shop.tool, shop.waiter, tools=LATE)
    shop.assert_recorded(agent.say(refund(), WAIT, refund()))


def test_a_fallback_on_a_thread_has_its_late_result_recorded(agent: Driver) -> None:
    shop = LateShop()

    def refund_by_card(order_id: int, cents: int, reason: str) -> str:
        """Refunds an order."""
        raise Unavailable("cards are down")

    first = AUTO | {"fallback": ["issue_refund"], "max_attempts": 1}
    agent.start(refund_by_card, shop.tool, shop.waiter, tools=LATE | {"refund_by_card": first})
    by_card = ("refund_by_card", refund()[1])
    shop.assert_recorded(agent.say(by_card, WAIT, by_card))


@pytest.mark.parametrize("risk", ["auto", "review"])
def test_a_methods_object_says_which_action_it_is(agent: Driver, risk: Any) -> None:
    harness = agent.start()

    class Branch(Shop):
        name: str

        @harness.write(identity="all", risk=risk, instance=lambda self: self.name)
        def issue_refund(self, order_id: int, cents: int, reason: str) -> str:
            """Refunds an order."""
            return self.pay(order_id, cents)

    north, south = Branch(), Branch()
    north.name, south.name = "north", "south"
    for branch in (north, south, north):
        agent.tools = [branch.issue_refund]
        [answer] = agent.say(refund()) or agent.resume("approve")
    assert answer.startswith("REPLAYED")
    assert north.paid == south.paid == [(7, 1000)]


def test_a_decorated_status_check_gets_what_only_the_framework_has(agent: Driver) -> None:
    harness = agent.start()

    class Branch(Shop):
        @harness.read
        def was_refunded(self, order_id: int) -> dict[str, bool | str]:
            """Looks a refund up."""
            return {"applied": bool(self.paid), "result": "It was refunded."}

        @harness.write(identity=["order_id"], risk="auto", status_check=was_refunded)
        def issue_refund(self, order_id: int, cents: int, reason: str) -> str:
            """Refunds an order."""
            return self.pay(order_id, cents)

    branch = Branch()
    branch.after_paying = ConnectionResetError()
    agent.tools = [branch.issue_refund, branch.was_refunded]
    assert agent.say(refund())[0].endswith("It was refunded.")
    assert branch.paid == [(7, 1000)]


@pytest.mark.parametrize("name", ["issue_refund", "another_name"])
def test_a_decorated_function_is_guarded_once(agent: Driver, shop: Shop, name: str) -> None:
    harness = agent.start(run={"max_steps": 3})

    @harness.write(name=name, identity=["order_id"], free_text=["reason"], risk="review")
    def issue_refund(order_id: int, cents: int, reason: str) -> dict[str, str]:
        """Refunds an order."""
        return {"receipt": shop.pay(order_id, cents)}

    agent.tools = [issue_refund]
    agent.say(refund(), refund(reason="damaged"))
    paid, repeat = agent.resume("approve")
    assert "Refunded 1000 cents." in paid and "REPLAYED" not in paid
    assert "Refunded 1000 cents." in repeat and "REPLAYED" in repeat
    assert shop.paid == [(7, 1000)]


@pytest.mark.parametrize("policy", [{"issue_refund": REVIEW}, {}], ids=["review", "unlisted"])
def test_an_approval_runs_it_once_across_a_restart(agent: Driver, shop: Shop, policy: dict[str, object]) -> None:
    harness = agent.start(shop.tool, tools=policy)
    assert agent.say(refund()) == []
    assert agent.waiting == [it.arguments for it in harness.approvals.pending()] == [refund()[1]]
    assert shop.paid == []
    agent.restart()
    with agent.forgetting():
        assert agent.resume("approve") == ["Refunded 1000 cents."]
    assert agent.harness.approvals.pending() == []
    agent.restart()
    agent.resume("approve")
    assert shop.paid == [(7, 1000)]


def test_a_denial_is_recorded_and_covers_a_rewording(agent: Driver, shop: Shop) -> None:
    agent.start(shop.tool, tools={"issue_refund": REVIEW})
    agent.say(refund(), refund(reason="please"))
    agent.restart()
    denied, reworded = agent.resume("deny")
    assert "too much" in denied
    assert reworded.startswith("Error DENIED")
    assert (shop.paid, agent.waiting, agent.harness.approvals.pending()) == ([], [], [])


def test_an_edit_runs_and_is_labelled(agent: Driver, shop: Shop) -> None:
    agent.start(shop.tool, tools={"issue_refund": REVIEW})
    if isinstance(agent, OpenAI):
        pytest.skip("the SDK's pause takes no edits")
    agent.say(refund())
    [answer] = agent.resume(refund(cents=400)[1])
    assert answer.startswith("EDITED") and answer.endswith("Refunded 400 cents.")
    assert shop.paid == [(7, 400)]


@pytest.mark.parametrize(
    ("verdict", "label", "paid"),
    [("approve", "Refunded", [(7, 1000)]), ("edit", "EDITED", [(7, 400)]), ("deny", "Error DENIED", [])],
)
def test_an_operators_command_decides(
    agent: Driver, shop: Shop, tmp_path: Path, verdict: str, label: str, paid: list[object]
) -> None:
    approvals = agent.start(shop.tool, tools={"issue_refund": REVIEW}).approvals
    agent.say(refund())
    [request] = approvals.pending()
    (tmp_path / "harness.toml").write_text("")
    edit = ["--arguments", json.dumps(refund(cents=400)[1])] if verdict == "edit" else []
    program = [sys.executable, "-c", "from tower_harness._program import main; main()"]
    command = ["approvals", "deny" if verdict == "deny" else "approve", request.id, "--by", "grace", *edit]
    subprocess.run([*program, *command], cwd=tmp_path, check=True)
    agent.restart()
    assert agent.resume("leave")[0].startswith(label)
    assert shop.paid == paid


@pytest.mark.parametrize(("operator", "user"), [("approve", "deny"), ("deny", "approve")])
def test_either_no_stops_the_call(agent: Driver, shop: Shop, operator: str, user: str) -> None:
    approvals = agent.start(shop.tool, tools={"issue_refund": REVIEW}).approvals
    agent.say(refund())
    getattr(approvals, operator)(approvals.pending()[0].id, by="grace")
    assert len(agent.resume("deny" if user == "deny" else "approve")) == 1
    assert shop.paid == []


@pytest.mark.parametrize("policy", [{"issue_refund": REVIEW}, {}], ids=["review", "unlisted"])
def test_each_parallel_call_gets_its_own_decision(agent: Driver, shop: Shop, policy: dict[str, object]) -> None:
    agent.start(shop.tool, tools=policy)
    answers = agent.say([refund(1), refund(2), refund(3)])
    for _ in range(3):
        if agent.waiting:
            answers += agent.resume(*("deny" if it["order_id"] == 2 else "approve" for it in agent.waiting))
    assert ["Refunded" in it for it in answers] == [True, False, True]
    assert sorted(shop.paid) == [(1, 1000), (3, 1000)]


def test_the_wording_that_was_shown_is_what_runs(agent: Driver, shop: Shop) -> None:
    agent.start(shop.tool, tools={"issue_refund": REVIEW})
    with agent.forgetting():
        agent.say(refund(reason="first"))
    agent.say(refund(reason="second"))
    assert agent.waiting == [refund(reason="second")[1]]
    agent.resume("approve")
    assert shop.reasons == ["second"]


def test_a_faulty_policy_is_raised(agent: Driver, shop: Shop) -> None:
    agent.start(shop.tool, tools={"issue_refund": AUTO | {"identity": ["order"]}})
    with pytest.raises(PolicyError, match='no argument "order"'):
        agent.say(refund())


def test_a_rule_pauses_only_the_calls_that_it_names(agent: Driver, shop: Shop) -> None:
    agent.start(shop.tool, tools={"issue_refund": REVIEW | {"rules": [{"when": "args.cents < 500", "risk": "auto"}]}})
    agent.say(refund(1, cents=100), refund(2))
    assert (shop.paid, agent.waiting) == ([(1, 100)], [refund(2)[1]])
