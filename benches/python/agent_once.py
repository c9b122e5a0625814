"""Guarded writes a second on SQLite, beside the package agent-once: `benches/python/run [FOLDER]`.

Both keep their records in WAL mode with `synchronous = FULL`, and commit a claim before the function runs and its
result before the caller is answered. The function does nothing but count. Each figure is the median of rounds in
which the two take turns. FOLDER must be on the disk that is to be measured.
"""

import asyncio
import itertools
import os
import sqlite3
import sys
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

from once import Once
from tower_harness import Harness

ROUNDS = 5
SECONDS = 0.2
CALLS_IN_A_RUN = 20
SIZES = {"small": "arrived broken", "16 KiB": "x" * 16384}
TARGETS = {1: 1, 32: 5}

Plan = Iterator[tuple[int, range]]
"""Runs, each with the orders to refund in it."""


class Contender:
    def __init__(self, guard: Callable[[Any], Any], run: Callable[[str], AbstractContextManager[Any]]) -> None:
        self.effects: list[int] = []
        self.run = run

        def refund(order_id: int, cents: int, note: str) -> str:
            self.effects.append(order_id)
            return "refunded"

        async def arefund(order_id: int, cents: int, note: str) -> str:
            self.effects.append(order_id)
            return "refunded"

        self.refund: Callable[[int, int, str], str] = guard(refund)
        self.arefund: Callable[[int, int, str], Awaitable[str]] = guard(arefund)


@dataclass(frozen=True)
class Case:
    callers: int
    style: str
    size: str

    def measure(self, contender: Contender, plans: list[Plan], seconds: float) -> tuple[float, list[Plan]]:
        """Gives the calls a second, and what each caller got done."""
        note = SIZES[self.size]
        done: list[list[tuple[int, range]]] = [[] for _ in plans]

        def orders(caller: int) -> Iterator[int]:
            for run, planned in plans[caller]:
                with contender.run(f"run-{run}"):
                    for order in planned:
                        yield order
                        if perf_counter() > end:
                            done[caller].append((run, range(planned.start, order + 1)))
                            return
                done[caller].append((run, planned))

        def call(caller: int) -> None:
            for order in orders(caller):
                assert contender.refund(order, 1000, note) == "refunded"

        async def acall(caller: int) -> None:
            for order in orders(caller):
                assert await contender.arefund(order, 1000, note) == "refunded"

        async def acall_all() -> None:
            await asyncio.gather(*map(acall, range(self.callers)))

        start = perf_counter()
        end = start + seconds
        if self.style == "sync":
            list(THREADS.map(call, range(self.callers)))
        else:
            LOOP.run_until_complete(acall_all())
        elapsed = perf_counter() - start
        return sum(len(it) for runs in done for _, it in runs) / elapsed, [iter(runs) for runs in done]

    def round(self, contender: Contender) -> tuple[float, float]:
        """Makes new calls, and then the same ones again."""
        fresh = ((run, range(run * CALLS_IN_A_RUN, (run + 1) * CALLS_IN_A_RUN)) for run in RUNS)
        plans = [iter(list(itertools.islice(fresh, 400 // self.callers + 10))) for _ in range(self.callers)]
        contender.effects.clear()
        first, done = self.measure(contender, plans, SECONDS)
        made = [list(it) for it in done]
        replay, _ = self.measure(contender, [iter(it) for it in made], SECONDS)
        assert sorted(contender.effects) == sorted(order for runs in made for _, it in runs for order in it)
        return first, replay


# Threads and the loop last, since agent-once opens a connection for each thread.
THREADS = ThreadPoolExecutor(max(TARGETS))
LOOP = asyncio.new_event_loop()
RUNS = itertools.count()


def describe(folder: Path) -> str:
    with closing(sqlite3.connect(folder / "once.db")) as db:
        pragmas = [db.execute(f"PRAGMA {it}").fetchone()[0] for it in ("journal_mode", "synchronous")]
    assert pragmas == ["wal", 2], f"agent-once would run with {pragmas}, which is not equally durable"
    times = []
    with open(folder / "probe", "wb", buffering=0) as file:
        for _ in range(50):
            start = perf_counter()
            file.write(bytes(4096))
            os.fsync(file.fileno())
            times.append(perf_counter() - start)
    return f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, fsync {median(times) * 1e3:.2f} ms"


def main(folder: Path) -> None:
    once, harness = Once(folder / "once.db"), Harness(store=f"sqlite:{folder / 'harness.db'}")
    ours, theirs = Contender(harness.write(identity="all", risk="auto"), harness.run), Contender(once.tool, once.scope)
    print(describe(folder))
    print("| Callers | Style | Arguments | Calls | tower-harness | agent-once | Ratio | Range | Target |")
    print("|---|---|---|---|---|---|---|---|---|")
    for case in itertools.starmap(Case, itertools.product(TARGETS, ("sync", "async"), SIZES)):
        rates: dict[Contender, list[tuple[float, float]]] = {ours: [], theirs: []}
        for number in range(ROUNDS + 1):
            for contender in (ours, theirs) if number % 2 else (theirs, ours):
                rates[contender].append(case.round(contender))
        for column, calls in enumerate(("first", "replay")):
            # The first round only warms up.
            our, their = ([it[column] for it in rates[contender][1:]] for contender in (ours, theirs))
            ratios = [a / b for a, b in zip(our, their, strict=True)]
            verdict = "met" if median(ratios) >= TARGETS[case.callers] else "missed"
            spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
            print(
                f"| {case.callers} | {case.style} | {case.size} | {calls} | {median(our):,.0f} | {median(their):,.0f} "
                f"| {median(ratios):.2f} | {spread} | {TARGETS[case.callers]}: {verdict} |",
                flush=True,
            )
    print(describe(folder))
    harness.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else None) as name:
        main(Path(name))
