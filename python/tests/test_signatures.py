"""A guarded function is still the function."""

from __future__ import annotations

import asyncio
import gc
import inspect
import io
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any
from uuid import UUID

import pytest
from pydantic import BaseModel, Field, SecretStr
from support import eventually, fails, listed
from typing_extensions import assert_type

from tower_harness import Harness, PolicyError

tenant: ContextVar[str] = ContextVar("tenant")


class Colour(Enum):
    RED = "red"


class Line(BaseModel):
    item_id: int = Field(alias="itemId")
    price: Decimal


class GiftLine(Line):
    note: str


@dataclass
class Receipt:
    id: UUID
    at: datetime
    lines: list[Line]


RECEIPT = Receipt(UUID(int=7), datetime(2026, 1, 2, 3, 4), [Line(itemId=1, price=Decimal("0.10"))])


def test_it_keeps_its_signature_and_types(harness: Harness) -> None:
    def pay(order: int, /, cents: Annotated[int, Field(gt=0)] = 5, *tags: str, note: str | None = None) -> str:
        """Pays an order."""
        return f"{order} {cents} {tags} {note}"

    async def find(order: int, **filters: int) -> dict[str, int]:
        return filters

    guarded, found = harness.write(identity=["order"], risk="auto")(pay), harness.read(find)
    assert (inspect.signature(guarded), guarded.__doc__) == (inspect.signature(pay), pay.__doc__)
    assert assert_type(guarded(7, 6, "a", "b", note="n"), str) == "7 6 ('a', 'b') n"
    assert inspect.iscoroutinefunction(found)
    assert assert_type(asyncio.run(found(1, size=2)), dict[str, int]) == {"size": 2}
    with pytest.raises(TypeError):
        guarded()  # type: ignore[call-arg]
    with fails("INVALID_ARGUMENTS", "fatal"):
        guarded("7")  # type: ignore[arg-type]
    with fails("INVALID_ARGUMENTS"):
        guarded(8, 0)

    definition = harness.definitions()[1]
    assert (definition.description, definition.parameters["required"]) == ("Pays an order.", ["order"])
    assert definition.parameters["properties"]["cents"]["default"] == 5


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Receipt, RECEIPT),
        (Line | None, RECEIPT.lines[0]),
        (tuple[Colour, bytes], (Colour.RED, b"\xff\x00")),
        (dict[int, set[str]], {1: {"a"}}),
        (Decimal, Decimal("12345678901234567890.123")),
        (float, 0.1 + 0.2),
        (float, 1.0),
        (int, 2**64 - 1),
        (Any, {"a": [1, None]}),
    ],
)
def test_values_keep_their_types(harness: Harness, annotation: object, value: object) -> None:
    got: list[object] = []

    def echo(it: object) -> object:
        got.append(it)
        return it

    echo.__annotations__ = {"it": annotation, "return": annotation}
    guarded = harness.write(echo, identity="all", risk="auto")
    assert guarded(value) is value
    replayed = guarded(value)
    assert replayed == value and type(replayed) is type(value)
    assert len(got) == 1 and got[0] is value


def nested(depth: int) -> object:
    return [nested(depth - 1)] if depth else 0


@pytest.mark.parametrize(
    ("annotation", "make"),
    [
        (Any, threading.Lock),
        (threading.Thread, threading.Thread),
        ("NotImported", dict),
        (Iterator[int], lambda: iter([1])),
        (float, lambda: float("nan")),
        (int, lambda: 2**70 + 1),
        (SecretStr, lambda: SecretStr("password")),
        (str, lambda: "\udc80"),
        (str, lambda: "x" * 5_000_000),
        (Any, lambda: nested(127)),
        (int, lambda: "not what it promised"),
    ],
)
def test_a_result_that_cannot_be_kept_is_still_done(
    harness: Harness, annotation: object, make: Callable[[], object]
) -> None:
    made = []

    def pay(order: int) -> object:
        made.append(make())
        return made[-1]

    pay.__annotations__["return"] = annotation
    guarded = harness.write(pay, identity="all", risk="auto")
    assert guarded(7) is made[0]
    with fails("RESULT_UNAVAILABLE"):
        guarded(7)
    assert len(made) == 1 and listed("ledger") == []


def test_arguments_that_json_would_confuse_are_not_taken_for_each_other(harness: Harness) -> None:
    @harness.write(identity="all", risk="auto")
    def set_password(password: SecretStr) -> None: ...

    @harness.write(identity="all", risk="auto")
    def order(line: Line, extra: Any = None) -> Line:  # noqa: ANN401
        return line

    with fails("INVALID_ARGUMENTS"):
        set_password(SecretStr("one"))
    order(GiftLine(itemId=1, price=Decimal(1), note="for A"))
    with fails("CONFLICT"):
        order(GiftLine(itemId=1, price=Decimal(1), note="for B"))
    for extra in (object(), float("nan"), 2**70 + 1):
        with fails("INVALID_ARGUMENTS"):
            order(RECEIPT.lines[0], extra)


class Payment(BaseModel):
    order_id: int = Field(0, serialization_alias="orderId")
    cents: int = Field(validation_alias="amount")
    rate: float | None = None
    card: str = Field("", exclude=True)


def test_a_models_fields_are_all_compared_and_replayed(harness: Harness) -> None:
    paid: list[Payment] = []

    @harness.write(identity="all", risk="auto")
    def pay(payment: Payment) -> Payment:
        paid.append(payment)
        return payment

    payment = Payment.model_validate({"order_id": 7, "amount": 5})
    assert pay(payment) == pay(payment) == harness.call("pay", {"payment": {"order_id": 7, "amount": 5}}).value
    for unwritten in ({"card": "another"}, {"rate": float("inf")}):
        with fails("INVALID_ARGUMENTS"):
            pay(payment.model_copy(update=unwritten))
    assert paid == [payment]


def test_a_default_may_be_a_field(harness: Harness) -> None:
    paid: list[int] = []

    @harness.write(identity="all", risk="auto")
    def pay(order: int = Field(description="Its number."), cents: int = Field(5, gt=0)) -> None:
        paid.append(cents)

    assert not harness.call("pay", {"order": 7}).failure
    assert harness.call("pay", {"order": 7, "cents": 5}).replayed
    for wrong in ({}, {"order": 8, "cents": 0}):
        assert harness.call("pay", wrong).text.startswith("Error INVALID_ARGUMENTS")
    assert paid == [5] and harness.definitions()[0].parameters["properties"]["order"]["description"] == "Its number."


def test_a_decimal_with_other_zeros_is_no_new_action(harness: Harness) -> None:
    paid: list[Decimal] = []

    @harness.write(identity="all", risk="auto")
    def pay(amount: Decimal) -> None:
        paid.append(amount)

    pay(Decimal("10.50"))
    with fails("CONFLICT"):
        pay(Decimal("10.5"))
    assert harness.call("pay", '{"amount": 10.5}').text.startswith("Error CONFLICT")
    pay(Decimal("105"))
    assert list(map(str, paid)) == ["10.50", "105"]


def test_an_iterator_at_any_depth_is_not_used_up(harness: Harness) -> None:
    @dataclass
    class Export:
        file: object

    @harness.write(identity="all", risk="auto")
    def export(source: object) -> Any:  # noqa: ANN401
        return {"rows": iter([1, 2]), "exports": [Export(io.StringIO("text"))]}

    result = export("orders")
    assert (list(result["rows"]), result["exports"][0].file.read()) == ([1, 2], "text")
    with fails("RESULT_UNAVAILABLE"):
        export("orders")
    source = io.StringIO("text")
    with fails("INVALID_ARGUMENTS") as caught:
        export(source)
    assert "iterator" in str(caught.value) and source.read() == "text"


def test_a_default_is_the_same_as_its_value(harness: Harness) -> None:
    sent, unset = list[object](), object()

    @harness.write(identity=["order", "currency"], risk="auto")
    def pay(order: int, currency: str = "EUR", note: object = unset, limit: int = None) -> None:  # type: ignore[assignment]
        sent.append((currency, note, limit))

    pay(7)
    pay(7, "EUR", unset)
    assert sent == [("EUR", unset, None)]


def test_context_variables_pass_both_ways(harness: Harness) -> None:
    @harness.read
    def switch() -> str:
        tenant.set(tenant.get() + "b")
        return tenant.get()

    @harness.read
    async def switch_soon() -> str:
        tenant.set(tenant.get() + "c")
        return tenant.get()

    async def main() -> None:
        tenant.set("a")
        assert (switch(), await switch_soon(), tenant.get()) == ("ab", "abc", "abc")

    asyncio.run(main())


def test_an_inline_function_can_use_what_belongs_to_its_thread(harness: Harness) -> None:
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE refunds (id)")

    @harness.write(identity=["order"], risk="auto", attached=["database"], inline=True)
    def pay(database: sqlite3.Connection, order: int) -> None:
        database.execute("INSERT INTO refunds VALUES (?)", [order])

    pay(database, 7)
    pay(database, 7)
    assert database.execute("SELECT * FROM refunds").fetchall() == [(7,)]
    database.close()


def test_methods(harness: Harness) -> None:
    class Account:
        def __init__(self, name: str) -> None:
            self.name, self.paid = name, list[int]()

        @harness.read
        async def was_paid(self, order: int) -> bool:
            return order in self.paid

        @harness.write(identity=["order"], risk="auto", status_check=was_paid)
        async def pay(self, order: int) -> None:
            self.paid.append(order)
            raise ConnectionResetError

        @harness.write(identity="all", risk="auto", instance=lambda self: self.name)
        def top_up(self, cents: int) -> str:
            self.paid.append(cents)
            return self.name

        @classmethod
        @harness.read
        def named(cls, name: str) -> Account:
            return cls(name)

    ann, bob = Account.named("ann"), Account.named("bob")
    asyncio.run(ann.pay(7))
    assert [it.top_up(100) for it in (ann, bob, ann)] == ["ann", "bob", "ann"]
    assert (ann.paid, bob.paid) == ([7, 100], [100])
    assert harness.name_of(ann.top_up) == "top_up"

    with pytest.raises(PolicyError, match="instance="):

        class Unnamed:
            @harness.write(identity="all", risk="auto")
            def deposit(self, cents: int) -> None: ...


def test_annotations_may_name_local_and_later_types(harness: Harness, monkeypatch: pytest.MonkeyPatch) -> None:
    class Local(BaseModel):
        n: int

    @harness.read
    def local(it: Local) -> int:
        return it.n

    @harness.read
    def later(it: Later) -> int:  # type: ignore[name-defined]  # noqa: F821
        return int(it.n)

    assert local(Local(n=1)) == 1
    with pytest.raises(PolicyError, match="Later"):
        later(Local(n=2))
    monkeypatch.setitem(globals(), "Later", Local)
    assert harness.call("later", '{"it": {"n": 2}}').value == 2


def test_nothing_is_kept_alive() -> None:
    def use() -> weakref.ref[Harness]:
        harness = Harness("memory:")
        harness.read(lambda: 1, name="one")()
        return weakref.ref(harness)

    harness = use()
    eventually(lambda: gc.collect() >= 0 and harness() is None)
