"""Calls as a model writes them, and tools whose work each call brings."""

import asyncio
from datetime import date
from typing import Any

from support import listed

from tower_harness import Harness, InputRequired

SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}, "key": {"type": "string"}}}


def test_a_models_call_is_parsed_and_always_answered(harness: Harness) -> None:
    @harness.write(identity=["day"], risk="auto", offer_status=True)
    async def book(day: date, seats: int = 1) -> str:
        return f"{seats} on {day:%A}"

    assert harness.call("book", '{"day": "2026-03-02"}').text == "1 on Monday"
    assert asyncio.run(harness.acall("book", {"day": "2026-03-02"})).text.startswith("REPLAYED")
    assert "done" in harness.call("book_status", {"day": "2026-03-02"}).text
    for name, arguments, code in [
        ("book", '{"day": "2026-', "INVALID_ARGUMENTS"),
        ("book", '{"day": "tomorrow"}', "INVALID_ARGUMENTS"),
        ("book", '{"day": "\ud83d"}', "INVALID_ARGUMENTS"),
        ("book", '{"day": "2026-03-03", "seat": 2}', "INVALID_ARGUMENTS"),
        ("book", '{"day": "' + "x" * 2_000_000 + '"}', "TOO_LARGE"),
        ("bok", "{}", "UNKNOWN_TOOL"),
    ]:
        assert harness.call(name, arguments).text.startswith(f"Error {code}")
    assert listed("ledger") == []


def test_a_body_gets_the_final_arguments(harness: Harness) -> None:
    sent = []

    def body(name: str, arguments: dict[str, Any]) -> object:
        run = harness.current_run()
        sent.append((name, arguments["order"], bool(arguments["key"]), run and run.id))
        return {"paid": (1, 2)}

    harness.adopt("pay", "Pays.", SCHEMA, effect="write", risk="auto", identity=["order"], key_argument="key")
    assert harness.call("pay", {"order": 7}, body=body, run="chat").value == {"paid": (1, 2)}
    assert asyncio.run(harness.acall("pay", {"order": 7}, body=body, run="chat")).value == {"paid": [1, 2]}
    assert asyncio.run(harness.acall("pay", {"order": 8}, body=body)).failure is None
    assert sent == [("pay", 7, True, "chat"), ("pay", 8, True, None)]


def test_a_body_does_not_guard_its_own_function_again(harness: Harness) -> None:
    keys = []

    @harness.write(identity=["order"], risk="auto", key_argument="key")
    def pay(order: int, key: str = "") -> None:
        keys.append(key)

    assert harness.call("pay", {"order": 7}, body=lambda _, it: pay(it["order"])).failure is None
    pay(7)
    assert len(keys) == 1 and keys[0]


def test_an_unlisted_tool_needs_review_and_asking_sends_nothing(folder: object) -> None:
    sent: list[str] = []

    def body(name: str, arguments: object) -> None:
        sent.append(name)
        if len(sent) == 1:
            raise InputRequired("which card?")

    with Harness("sqlite:harness.db", run={"max_steps": 3}) as harness, harness.run("chat"):
        harness.adopt("pay", "", SCHEMA)
        (request,) = {harness._ask("pay", {"order": 7}) for _ in range(5)}
        pending = harness.call("pay", {"order": 7}, body=body, wait=False).failure
        assert request and pending and pending.request_id == request
        harness.approvals.approve(request, by="ann")
        assert harness._ask("pay", {"order": 7}) is None and sent == []
        assert harness.call("pay", {"order": 7}, body=body, wait=False).text.startswith("Error INPUT_REQUIRED")
        assert harness.call("pay", {"order": 7}, body=body, wait=False).failure is None
    assert sent == ["pay", "pay"]


def test_asking_leaves_a_recorded_write_its_approval(harness: Harness) -> None:
    sent: list[int] = []
    pay = harness.write(lambda order: sent.append(order), name="pay", identity="all", risk="review")
    request = harness._ask("pay", {"order": 7})
    assert request
    harness.approvals.approve(request, by="ann")
    assert harness._ask("pay", {"order": 7}) is None and sent == []
    pay(7)
    assert harness._ask("pay", {"order": 7}) is None and sent == [7]
