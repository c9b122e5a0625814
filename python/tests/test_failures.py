"""What a function raises, and what its caller gets."""

import asyncio
import logging
import pickle

import pytest
from support import eventually, fails, listed

from tower_harness import Failure, Harness, InDoubt, Rejected, Reported, Unavailable, only_request


def test_an_unknown_exception_leaves_a_write_in_doubt(harness: Harness, caplog: pytest.LogCaptureFixture) -> None:
    tries, error = [], ConnectionRefusedError("postgres://user:secret@host")

    @harness.write(identity=["order"], risk="auto")
    def pay(order: int) -> None:
        tries.append(order)
        raise error

    with fails("FAILED", "ambiguous") as caught:
        pay(7)
    assert isinstance(caught.value, InDoubt) and caught.value.__cause__ is error
    assert "ConnectionRefusedError" in str(caught.value) and "secret" not in str(caught.value)
    with fails("IN_PROGRESS", "ambiguous"):
        pay(7)
    assert tries == [7]
    assert "secret" not in str(listed("ledger"))
    eventually(lambda: any(it.levelno == logging.WARNING and "in doubt" in it.message for it in caplog.records))

    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), copy.code, str(copy)) == (InDoubt, "FAILED", str(caught.value))


@pytest.mark.parametrize(
    ("error", "code", "class_", "tries"),
    [
        (Rejected("no"), "TOOL_ERROR", "fatal", 1),
        (Unavailable("later", retry_after=0.01), "UNAVAILABLE", "retryable", 3),
        (Reported("odd"), "TOOL_ERROR", "ambiguous", 1),
        (Reported("HTTP 404"), "REJECTED", "fatal", 1),
        (KeyError("no"), "TOOL_ERROR", "fatal", 1),
        (ConnectionRefusedError(), "UNAVAILABLE", "retryable", 3),
        (RuntimeError("HTTP 404"), "REJECTED", "fatal", 1),
        (ValueError("HTTP 404 \udc80"), "FAILED", "ambiguous", 1),
    ],
)
def test_a_tool_can_say_what_it_knows(harness: Harness, error: Exception, code: str, class_: str, tries: int) -> None:
    sent = []

    @harness.write(
        identity=["order"],
        risk="auto",
        rejected=LookupError,
        unavailable=(ConnectionRefusedError,),
        reported=RuntimeError,
        errors=[{"match": "^HTTP 404", "class": "fatal"}],
    )
    async def pay(order: int) -> None:
        sent.append(order)
        raise error

    with fails(code, class_) as caught:
        asyncio.run(pay(7))
    assert caught.value.__cause__ is error and len(sent) == tries


def test_a_read_is_retried_until_its_breaker_opens(harness: Harness) -> None:
    tries = []

    @harness.read(breaker_failures=3)
    def find(order: int) -> None:
        tries.append(order)
        raise OSError

    with fails("FAILED", "retryable"):
        find(1)
    with fails("CIRCUIT_OPEN") as caught:
        find(2)
    assert tries == [1, 1, 1] and caught.value.retry_after


def test_a_nested_failure_is_definite_only_if_the_outer_write_says_so(harness: Harness) -> None:
    @harness.write(identity=["to"], risk="auto")
    def mail(to: str) -> None:
        raise Rejected("no such address")

    @harness.write(identity=["to"], risk="auto")
    def only_mail(to: str) -> None:
        with only_request():
            mail(to)

    @harness.write(identity=["to"], risk="auto")
    def charge_and_mail(to: str) -> None:
        only_mail(to)

    with fails("TOOL_ERROR", "fatal"):
        only_mail("a")
    with fails("TOOL_ERROR", "ambiguous") as caught:
        charge_and_mail("b")
    assert isinstance(caught.value.__cause__, Failure)
    assert [record["tool"] for record in listed("ledger")] == ["charge_and_mail"]


def test_nested_calls_stay_in_their_run(harness: Harness) -> None:
    paid = []

    @harness.write(identity=["order"], risk="auto")
    def pay(order: int) -> int:
        paid.append(order)
        return order

    @harness.write(identity=["orders"], risk="auto")
    async def pay_all(orders: list[int]) -> int:
        return pay(orders[0]) + (await pay_all(orders[1:]) if orders[1:] else 0)

    with harness.run("ticket"):
        pay(2)
        assert asyncio.run(pay_all([1, 2, 3])) == 6
    assert paid == [2, 1, 3]


@pytest.mark.parametrize("inline", [False, True])
def test_system_exit_reaches_the_caller_as_it_is(harness: Harness, inline: bool) -> None:
    tries = []

    @harness.write(identity=["order"], risk="auto", key_argument="key", inline=inline)
    def pay(order: int, key: str = "") -> None:
        tries.append(order)
        raise SystemExit(3)

    with pytest.raises(SystemExit, match="3"):
        pay(7)
    eventually(lambda: listed("ledger"))
    assert tries == [7]


def test_a_coroutine_that_nobody_awaited_is_no_success(harness: Harness) -> None:
    async def pay(order: int) -> None: ...

    with fails("FAILED") as caught:
        _ = harness.write(lambda order: pay(order), name="pay", identity="all", risk="auto")(7)
    assert "async def" in str(caught.value.__cause__)

    @harness.write(identity="all", risk="auto")
    async def forget(order: int) -> object:
        return pay(order)

    with fails("FAILED"):
        asyncio.run(forget(7))
