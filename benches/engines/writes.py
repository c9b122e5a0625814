"""Measures durable writes a second, through the gateway, Restate and DBOS.

Each caller sends one write after another over HTTP, each with a new id by which a repeat would be
recognised. The write is the same Python function everywhere, behind each one's official SDK, and it
posts to a bank in this process. The contenders take turns, and the figure is the median round's.

The work is not equal. The gateway stores a claim and a result. Restate and DBOS also store the
request, and would finish it with no caller. Their SDKs for other languages are not measured, so the
CPU time of each process is shown apart. The gateway also runs before a tool with no SDK, which the
engines cannot.
"""

import argparse
import asyncio
import itertools
import os
import time
from dataclasses import dataclass

import uvloop
from bank import Bank
from contenders import Contender, open_field
from teller import Job

TARGETS = {"Restate": 3, "DBOS": 10}
NUMBERS = itertools.count()


@dataclass
class Round:
    per_second: float
    cpu_micros: dict[str, float]


async def play(contender: Contender, bank: Bank, callers: int, seconds: float) -> Round:
    orders: list[str] = []

    async def call() -> None:
        while time.monotonic() < began + seconds:
            orders.append(order := f"order-{next(NUMBERS)}")
            answer = await contender.submit(Job(id=order, offer="neither", orders=[order]))
            if bank.charges[order] != 1 or '"isError":true' in answer:
                raise SystemExit(f"{contender.name} charged {order} {bank.charges[order]} times, and said {answer}")

    before, began = {part: meter() for part, meter in contender.meters.items()}, time.monotonic()
    await asyncio.gather(*(call() for _ in range(callers)))
    per_second = len(orders) / (time.monotonic() - began)
    return Round(per_second, {it: (meter() - before[it]) / len(orders) * 1e6 for it, meter in contender.meters.items()})


async def main(options: argparse.Namespace) -> None:
    bank = Bank()
    async with bank.open(), open_field() as field:
        contenders = [
            await field.gateway(),
            await field.gateway(on_postgres=True),
            await field.gateway(with_sdk=False),
            await field.restate(),
            await field.dbos(),
        ]
        rounds: dict[str, list[Round]] = {contender.name: [] for contender in contenders}
        for _, contender in itertools.product(range(1 + options.rounds), contenders):
            rounds[contender.name].append(await play(contender, bank, options.callers, options.seconds))
    if repeated := sum(count > 1 for count in bank.charges.values()):
        raise SystemExit(f"{repeated} orders were charged again after their answer")

    print("| Through | Writes a second | CPU time for one |", *(f"Over {it}; target {TARGETS[it]} |" for it in TARGETS))
    print("|---|---|---|---|---|")
    # The first round was to warm up.
    ranked = {name: sorted(played[1:], key=lambda it: it.per_second) for name, played in rounds.items()}
    medians = {name: played[options.rounds // 2] for name, played in ranked.items()}
    for name, median in medians.items():
        parts = ", ".join(f"{part} {micros:,.0f} µs" for part, micros in median.cpu_micros.items())
        ratios = [(median.per_second / medians[peer].per_second, target) for peer, target in TARGETS.items()]
        verdicts = ["" if name in TARGETS else f"{it:.2f}{', **missed**' * (it < target)}" for it, target in ratios]
        print(f"| {name} | {median.per_second:,.0f} | {parts} | {' | '.join(verdicts)} |")
    print()
    for name, played in ranked.items():
        print(f"The rounds of {name}:", *(f"{it.per_second:.0f}" for it in played))
    print(f"The machine's load was {os.getloadavg()[0]:.1f}, on {os.cpu_count()} cores.")


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--callers", type=int, default=32)
parser.add_argument("--rounds", type=int, default=5)
parser.add_argument("--seconds", type=float, default=3, help="of each round")
uvloop.run(main(parser.parse_args()))
