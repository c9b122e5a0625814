"""Keywords and files are checked by the same code."""

import threading
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import pytest
from support import fails

from tower_harness import Harness, PolicyError, StoreError


def pay(order: int, reason: str = "") -> int:
    return order


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"identiy": ["order"]}, "unknown field `identiy`"),
        ({"identity": None}, "a write needs an identity"),
        ({"identity": "order"}, "or a list of argument names"),
        ({"identity": ["order_id"]}, 'has no argument "order_id"'),
        ({"risk": "sometimes"}, "tools.pay.risk: unknown variant"),
        ({"irreversible": True}, 'cannot be "auto"'),
        ({"timeout": "soon"}, "tools.pay.timeout"),
        ({"timeout": -1}, "tools.pay.timeout"),
        ({"timeout": timedelta()}, "must be more than zero"),
        ({"max_attempts": "3"}, "tools.pay.max_attempts"),
        ({"free_text": object()}, "only what TOML can"),
        ({"stale_for": "1h"}, "only a read"),
        ({"rules": [{"when": "args.nothing > 1", "risk": "review"}]}, "tools.pay.rules"),
        ({"effect": "read"}, "not for `effect='read'`"),
        ({"undo": print}, "has decorated"),
        ({"attached": ["database"]}, "no parameter"),
        ({"rejected": "ValueError"}, "an exception's type"),
    ],
)
def test_a_bad_key_is_refused_where_it_is_written(harness: Harness, keys: dict[str, Any], message: str) -> None:
    keys = {"identity": ["order"], "risk": "auto", **keys}
    with pytest.raises(PolicyError, match=message):
        harness.write(pay, **keys)
    assert harness.definitions() == []


def test_what_cannot_be_guarded_is_refused(harness: Harness) -> None:
    def generator() -> Iterator[int]:
        yield 1

    def needs_thread(thread: threading.Thread) -> None: ...

    with pytest.raises(PolicyError, match="missing field `risk`"):
        harness.write(pay, identity="all")
    with pytest.raises(PolicyError, match="a generator"):
        harness.read(generator)
    with pytest.raises(PolicyError, match=r"attached=\['thread'\]"):
        harness.read(needs_thread)
    with pytest.raises(PolicyError, match="no name"):
        harness.read(lambda: 1)
    with pytest.raises(PolicyError, match="already"):
        harness.read(harness.read(pay))
    with pytest.raises(PolicyError, match="another function has this name"):
        harness.read(lambda: 1, name="pay")
    with pytest.raises(PolicyError, match="run.max_step: unknown field"):
        Harness("memory:", run={"max_step": 1})
    with pytest.raises(ValueError, match="empty"):
        harness.run("")
    for store in ("harness.db", "sqlite:no/such/folder.db", "sqlite:a.db?mode=ro"):
        with pytest.raises(StoreError):
            Harness(store).read(pay)(1)


def test_a_file_gives_a_tool_its_keys(folder: Path) -> None:
    policy = folder / "policy" / "harness.toml"
    policy.parent.mkdir()
    policy.write_text('[tools.pay]\neffect = "write"\nrisk = "auto"\nidentity = ["order"]\n')
    with Harness.from_file(policy) as harness:
        with pytest.raises(PolicyError, match="belong there"):
            harness.write(pay, risk="review")
        with pytest.raises(PolicyError, match="another `effect`"):
            harness.read(pay)
        guarded = harness.write(pay)
        guarded(7, "one reason")
        with fails("CONFLICT"):
            guarded(7, "another")
    assert (policy.parent / "harness.db").exists()

    policy.write_text('[tools.pay]\neffect = "write"\nrisky = "auto"\n')
    with pytest.raises(PolicyError, match="harness.toml, line 3"):
        Harness.from_file(policy)


def test_a_tool_waits_for_those_that_it_names(harness: Harness) -> None:
    guarded = harness.write(pay, identity=["order"], risk="auto", status_check="was_paid")
    assert harness.read(lambda: 1, name="one")() == 1
    for use in (harness.start, lambda: guarded(7)):
        with pytest.raises(PolicyError, match="was_paid"):
            use()
    harness.read(lambda order: {"applied": False}, name="was_paid")
    harness.start()
    assert guarded(7) == 7


def test_a_function_that_is_defined_again_gets_its_new_keys(harness: Harness) -> None:
    tries = []

    def find() -> None:
        tries.append(1)
        raise OSError

    for attempts in (1, 2):
        with fails("FAILED"):
            harness.read(find, max_attempts=attempts)()
    assert len(tries) == 3
