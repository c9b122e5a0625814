"""Each action has one effect."""

import asyncio
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context
from pathlib import Path

import pytest
from support import fails, listed

from tower_harness import Harness, PolicyError, Rejected, Unavailable


def test_a_reworded_call_is_a_replay(harness: Harness) -> None:
    paid = []

    @harness.write(identity=["order_id"], free_text=["reason"], risk="auto")
    def issue_refund(order_id: int, cents: int, reason: str) -> str:
        paid.append(cents)
        return f"refunded: {reason}"

    with harness.run("ticket-41") as run:
        assert issue_refund(7, 1000, "arrived broken") == "refunded: arrived broken"
        assert issue_refund(cents=1000, order_id=7, reason="item was damaged") == "refunded: arrived broken"
        outcome = harness.last_outcome()
        assert outcome and outcome.replayed and outcome.text.startswith("REPLAYED")
        with fails("CONFLICT", "fatal"):
            issue_refund(7, 2000, "more")
    assert paid == [1000]
    assert [call.replayed for call in run.finish().done] == [False, True]

    with harness.run("ticket-42"):
        issue_refund(7, 1000, "again")
    with harness.run("ticket-41", caller="another tenant"):
        issue_refund(7, 1000, "again")
    assert paid == [1000] * 3


def test_a_write_outside_any_run_is_made_once(harness: Harness) -> None:
    paid: list[int] = []
    pay = harness.write(lambda order: paid.append(order), name="pay", identity=["order"], risk="auto")
    pay(7), pay(7), pay(8)
    assert paid == [7, 8]


def test_a_thread_that_lost_its_run_is_refused(harness: Harness) -> None:
    paid: list[int] = []
    pay = harness.write(lambda order: paid.append(order), name="pay", identity=["order"], risk="auto")

    def pay_within(run_id: str | None, order: int) -> None:
        with harness.run(run_id):
            pay(order)

    with ThreadPoolExecutor() as pool:
        with harness.run("ticket"):
            pay(7)
            with pytest.raises(PolicyError, match="does not inherit a run"):
                pool.submit(pay, 7).result()
            with pytest.raises(PolicyError, match="does not inherit a run"):
                pool.submit(harness.call, "pay", {"order": 7}).result()
            assert pool.submit(harness.call, "pay", {"order": 7}, run="ticket").result().replayed
            pool.submit(pay_within, "ticket", 8).result()
            pay(8)
            pool.submit(pay_within, None, 9).result()
        pool.submit(pay, 10).result()
    assert paid == [7, 8, 9, 10]


def test_a_generator_that_lost_its_run_is_refused(harness: Harness) -> None:
    """A web server gives each step of a streamed reply to a thread pool, in a new context."""
    paid: list[int] = []
    pay = harness.write(lambda order: paid.append(order), name="pay", identity=["order"], risk="auto")

    def reply() -> Iterator[None]:
        with harness.run("ticket"):
            yield pay(7)
            yield pay(7)

    steps = reply()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(Context().run, next, steps).result()
        with pytest.raises(PolicyError, match="generator"):
            pool.submit(Context().run, next, steps).result()
    assert paid == [7]


def test_runs_that_end_out_of_order_leave_none_behind(harness: Harness) -> None:
    def reply(caller: str) -> Iterator[None]:
        with harness.run("ticket", caller=caller):
            yield

    first, second = reply("ann"), reply("bob")
    for steps in (first, second, first, second):
        next(steps, None)
    assert harness.current_run() is None


def test_threads_and_event_loops_share_each_action(harness: Harness) -> None:
    paid: list[int] = []
    together = threading.Barrier(16)

    @harness.write(identity=["order"], risk="auto", polled=True)
    def pay(order: int) -> int:
        paid.append(order)
        return order

    @harness.write(identity=["order"], risk="auto", polled=True)
    async def pay_soon(order: int) -> int:
        loop = asyncio.get_running_loop()
        await asyncio.sleep(0.001)
        assert loop is asyncio.get_running_loop()
        paid.append(order)
        return order

    async def many() -> list[int]:
        return await asyncio.gather(*map(pay_soon, range(20, 40)))

    def work(_: int) -> list[int]:
        together.wait()
        return [pay(order) for order in range(20)] + asyncio.run(many())

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(work, range(16))) == [list(range(40))] * 16
    assert sorted(paid) == list(range(40))


def test_a_keyed_write_is_resent_under_its_key(harness: Harness) -> None:
    keys = []

    @harness.write(identity=["order"], risk="auto", key_argument="key")
    def pay(order: int, key: str = "") -> str:
        keys.append(key)
        if len(keys) == 1:
            raise ConnectionResetError
        return key

    assert pay(7, key="the caller's own") == keys[0]
    assert len(keys) == 2 and keys[0] == keys[1] and len(keys[0]) > 20
    assert pay(8) != keys[0]
    assert list(harness.definitions()[0].parameters["properties"]) == ["order"]


def test_a_status_check_ends_a_doubt(harness: Harness) -> None:
    paid = []

    def was_paid(order: int) -> dict[str, object]:
        return {"applied": order in paid, "result": [order, "found"]}

    @harness.write(identity=["order"], risk="auto", status_check=was_paid)
    async def pay(order: int, cents: int) -> tuple[int, str]:
        paid.append(order)
        raise ConnectionResetError

    assert asyncio.run(pay(7, 100)) == (7, "found")
    assert paid == [7] and listed("ledger") == []


def test_a_status_check_may_give_only_its_verdict(harness: Harness) -> None:
    paid = []

    async def was_paid(order: int) -> bool:
        return order in paid

    def lose_answer(order: int) -> None:
        paid.append(order)
        raise ConnectionResetError

    @harness.write(identity=["order"], risk="auto", status_check=was_paid)
    def pay(order: int) -> None:
        lose_answer(order)

    @harness.write(identity=["order"], risk="auto", status_check=was_paid)
    def pay_for_number(order: int) -> int:
        lose_answer(order)
        return 41

    pay(7)
    # The verdict must not pass for the number 1.
    with fails("RESULT_UNAVAILABLE"):
        pay_for_number(8)
    assert paid == [7, 8] and listed("ledger") == []


def test_fallbacks_and_the_cache_are_labelled(harness: Harness) -> None:
    is_up = True

    def archive(order: int) -> list[str]:
        return ["archived"]

    @harness.read(stale_for="1h", fallback=[archive], max_attempts=1)
    def find(order: int) -> list[str]:
        if not is_up:
            raise Unavailable("down")
        return ["fresh"]

    @harness.write(identity=["to"], risk="auto")
    def by_post(to: str) -> str:
        return "posted"

    @harness.write(identity=["to"], risk="auto", fallback=[by_post], max_attempts=1)
    def by_mail(to: str) -> str:
        raise Unavailable("down")

    assert find(1) == ["fresh"]
    is_up = False
    for name, arguments, value in [
        ("find", '{"order": 1}', ["fresh"]),
        ("find", '{"order": 2}', ["archived"]),
        ("by_mail", '{"to": "a"}', "posted"),
    ]:
        assert harness.call(name, arguments).value == value
        outcome = harness.last_outcome()
        assert outcome and outcome.degraded and outcome.notes[0].startswith("DEGRADED")


def test_a_success_reopens_another_tools_action(harness: Harness) -> None:
    log = []

    @harness.write(identity=["seat"], risk="auto", reopened_by=["book"])
    def cancel(seat: int) -> None:
        log.append("cancel")

    @harness.write(identity=["seat"], risk="auto", reopened_by=[cancel], undo=cancel)
    def book(seat: int) -> None:
        log.append("book")

    with harness.run("trip"):
        for step in (book, book, cancel, book):
            step(1)
    assert log == ["book", "cancel", "book"]


def test_a_definite_failure_frees_the_action(harness: Harness) -> None:
    tries = []

    @harness.write(identity=["order"], risk="auto")
    def pay(order: int, cents: int) -> None:
        tries.append(cents)
        if cents > 100:
            raise Rejected("that is more than was paid")

    with fails("TOOL_ERROR", "fatal") as caught:
        pay(7, 500)
    assert "more than was paid" in str(caught.value)
    pay(7, 100)
    assert tries == [500, 100]


def test_records_outlast_the_harness_and_the_working_directory(folder: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    paid: list[int] = []
    harnesses = [Harness("sqlite:harness.db"), Harness.from_file("harness.toml")]
    (folder / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    for harness in harnesses:
        with harness, harness.run("ticket"):
            harness.write(lambda order: paid.append(order), name="pay", identity=["order"], risk="auto")(7)
    assert paid == [7] and list(Path().iterdir()) == []


def test_budgets_belong_to_runs_and_turns(folder: Path) -> None:
    harness = Harness("memory:", run={"max_steps": 2, "max_tokens": 10})
    echo = harness.read(lambda n: n, name="echo")
    with harness.run("chat") as run:
        assert harness.current_run() is run
        echo(1), echo(2)
        with fails("BUDGET_EXCEEDED"):
            echo(3)
        run.user_input()
        echo(4), echo(5)
    assert harness.current_run() is None
    with harness.run("chat", turn="third message"):
        echo(6)
        run.admit()
        run.charge(11)
        with fails("BUDGET_EXCEEDED"):
            run.admit()

    capped = harness.read(lambda n: n, name="capped", max_calls=1)
    with harness.run("another") as run:
        capped(1)
        with fails("BUDGET_EXCEEDED"):
            capped(2)
        run.cancel()
        with fails("RUN_STOPPED"):
            echo(1)
