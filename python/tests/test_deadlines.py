"""A deadline cancels a coroutine, and waits behind the caller's back for a thread."""

import asyncio
import threading
import time
from contextlib import suppress

import pytest
from support import eventually, fails, listed

from tower_harness import Failure, Harness, Rejected, progress


def test_a_deadline_cancels_a_coroutine(harness: Harness) -> None:
    log = []

    @harness.write(identity=["order"], risk="auto", timeout="500ms")
    async def pay(order: int) -> None:
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            log.append("cleaned up")

    async def main() -> None:
        with fails("TIMEOUT", "ambiguous"):
            await pay(7)
        assert log == ["cleaned up"]

    asyncio.run(main())
    assert len(listed("ledger")) == 1


@pytest.mark.parametrize("recovery", ["none", "key", "status check"])
def test_a_thread_is_never_resent_and_its_result_is_recorded(harness: Harness, recovery: str) -> None:
    sent, may_return = [], threading.Event()

    def pay(order: int, key: str = "") -> str:
        sent.append(order)
        may_return.wait()
        return "receipt"

    def was_paid(order: int) -> bool:
        return False

    def guarded(harness: Harness) -> Harness:
        keys: dict[str, dict[str, object]] = {
            "none": {},
            "key": {"key_argument": "key"},
            "status check": {"status_check": was_paid, "settle_after": "1ms"},
        }
        harness.write(pay, identity=["order"], risk="auto", timeout="500ms", polled=True, **keys[recovery])  # type: ignore[call-overload]
        return harness

    # The second one stands for another process.
    with Harness("sqlite:harness.db") as other:
        first = guarded(harness).call("pay", {"order": 7}, run="ticket").failure
        assert first and (first.code, first.class_) == ("TIMEOUT", "ambiguous")
        assert len(harness.run("ticket").finish().in_doubt) == 1
        repeat = guarded(other).call("pay", {"order": 7}, run="ticket").failure
        assert repeat and repeat.code == "IN_PROGRESS"
        may_return.set()
        outcome = other.call("pay", {"order": 7}, run="ticket")
        assert outcome.replayed and outcome.value == "receipt"
    assert sent == [7] and listed("ledger") == []


@pytest.mark.parametrize(("error", "tries"), [(Rejected("no"), 2), (OSError(), 1)])
def test_a_threads_late_failure_has_its_class(harness: Harness, error: Exception, tries: int) -> None:
    sent, may_return = [], threading.Event()

    @harness.write(identity=["order"], risk="auto", timeout="500ms")
    def pay(order: int) -> None:
        sent.append(order)
        may_return.wait()
        raise error

    with fails("TIMEOUT"):
        pay(7)
    may_return.set()
    with pytest.raises(Failure):
        pay(7)
    assert len(sent) == tries


def test_a_coroutine_that_will_not_stop_is_treated_as_a_thread(harness: Harness) -> None:
    async def main() -> None:
        may_return = asyncio.Event()

        @harness.write(identity=["order"], risk="auto", timeout="500ms")
        async def pay(order: int) -> str:
            with suppress(asyncio.CancelledError):
                await asyncio.Event().wait()
            await may_return.wait()
            return "receipt"

        with fails("TIMEOUT"):
            await pay(7)
        may_return.set()
        assert await pay(7) == "receipt"

    asyncio.run(main())


def test_a_call_that_never_began_leaves_no_doubt(harness: Harness) -> None:
    sent = []

    @harness.write(identity=["order"], risk="auto", timeout="300ms")
    async def pay(order: int) -> None:
        sent.append(order)

    async def main() -> None:
        harness.start()
        call = asyncio.ensure_future(pay(7))
        await asyncio.sleep(0)
        time.sleep(2)  # The loop is blocked until the time has run out.
        with fails("TIMEOUT", "retryable"):
            await call
        assert sent == []
        await pay(7)

    asyncio.run(main())
    assert sent == [7]


def test_a_read_that_hangs_is_made_again(harness: Harness) -> None:
    tries, done = [], threading.Event()

    @harness.read(timeout=0.5)
    def find() -> int:
        tries.append(1)
        if len(tries) == 1:
            done.wait()
        return len(tries)

    assert find() == 2
    done.set()


def test_progress_renews_the_timeout(harness: Harness) -> None:
    @harness.write(identity="all", risk="auto", timeout="1s", total_timeout="1m")
    def export(pages: int) -> int:
        for _ in range(pages):
            time.sleep(0.05)
            progress()
        return pages

    assert export(30) == 30


def test_an_inline_function_is_waited_for(harness: Harness) -> None:
    sent = []

    def slow(order: int) -> int:
        sent.append(order)
        time.sleep(1.6)
        return order

    assert harness.write(slow, name="pay", identity="all", risk="auto", timeout="500ms", inline=True)(7) == 7
    assert harness.read(slow, name="find", timeout="500ms", inline=True)(8) == 8
    assert harness.call("pay", {"order": 7}).replayed and sent == [7, 8]


def test_a_nested_call_ends_with_the_outer_one(harness: Harness) -> None:
    sent: list[int] = []
    codes, may_go_on = [], threading.Event()
    pay = harness.write(lambda order: sent.append(order), name="pay", identity="all", risk="auto")

    @harness.write(identity="all", risk="auto", timeout="500ms", total_timeout="500ms")
    def pay_late(order: int) -> None:
        may_go_on.wait()
        try:
            pay(order)
        except Failure as failure:
            codes.append(failure.code)

    with fails("TIMEOUT"):
        pay_late(7)
    may_go_on.set()
    eventually(lambda: codes or sent)
    assert (codes, sent) == (["TIMEOUT"], [])


def test_cancelling_the_caller_cancels_the_coroutine(harness: Harness) -> None:
    log = []

    @harness.write(identity=["order"], risk="auto", key_argument="key", max_concurrent=1)
    async def pay(order: int, key: str = "") -> None:
        log.append(order)
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.05)
            log.append(-order)

    async def main() -> None:
        running = asyncio.ensure_future(pay(7))
        while not log:
            await asyncio.sleep(0.01)
        queued = asyncio.ensure_future(pay(8))
        await asyncio.sleep(0.2)
        for task in (queued, running):
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
        assert log == [7, -7]

    asyncio.run(main())
    harness.close()
    assert log == [7, -7] and len(listed("ledger")) == 1
