"""Kills each contender's worker in the middle of its runs, starts it again, and reads the bank's books.

A run charges three orders, and its caller asks for it once. The bank holds each run's second request
until the kill. A third of those were charged already, a third never reach the books, and a third are
charged half a minute later, as a request that sat in a queue is. A run has finished when its last
order is charged. Stores and Restate's server stay up.

The peers use what the bank offers inside their step: a stable key, or a look-up before each charge.
With the harness's defaults, a status check's "no" counts only after five minutes, so this takes six.
"""

import argparse
import asyncio
import itertools
import time
from typing import get_args

import uvloop
from bank import Bank
from contenders import Contender, open_field
from teller import Job, Offer

OFFERS: tuple[Offer, ...] = get_args(Offer)
FATES = "charged", "lost", "late"
LATE_BY = 30


class HoldingBank(Bank):
    def __init__(self) -> None:
        super().__init__()
        self.to_hold: dict[str, tuple[str, asyncio.Event]] = {}
        self.first_charged: dict[str, float] = {}

    def apply(self, order: str, key: str | None) -> None:
        self.first_charged.setdefault(order, time.monotonic())
        super().apply(order, key)

    async def receive(self, order: str, key: str | None) -> None:
        if order not in self.to_hold:
            return self.apply(order, key)
        fate, killed = self.to_hold.pop(order)
        if fate == "charged":
            self.apply(order, key)
        await killed.wait()
        if fate == "late":
            await asyncio.sleep(LATE_BY)
            self.apply(order, key)


class Trial:
    """One contender's runs."""

    def __init__(self, contender: Contender, bank: HoldingBank, each: int) -> None:
        self.contender, self.bank, self.killed_at = contender, bank, 0.0
        self.jobs: list[tuple[str, Job]] = []
        for offer, fate, number in itertools.product(OFFERS, FATES, range(each)):
            name = f"{contender.name}-{offer}-{fate}-{number}"
            self.jobs.append((fate, Job(id=name, offer=offer, orders=[f"{name}-{step}" for step in range(3)])))

    async def kill(self) -> None:
        killed = asyncio.Event()
        self.bank.to_hold = {job["orders"][1]: (fate, killed) for fate, job in self.jobs}
        asked = [asyncio.ensure_future(self.contender.submit(job)) for _, job in self.jobs]
        async with asyncio.timeout(120):
            while self.bank.to_hold:
                await asyncio.sleep(0.01)
        if ended := [it for it in asked if it.done()]:
            raise SystemExit(f"{self.contender.name} ended a run before the kill: {ended[0]}")
        self.contender.worker.kill()
        self.killed_at = time.monotonic()
        killed.set()
        for caller in asked:
            caller.cancel()
        self.contender.worker.start()
        # The next contender's turn comes when this one is up again.
        await self.wait(["key"], self.killed_at + 60)

    def finished_at(self, job: Job) -> float | None:
        return self.bank.first_charged.get(job["orders"][-1])

    async def wait(self, offers: list[Offer], deadline: float) -> None:
        jobs = [job for _, job in self.jobs if job["offer"] in offers]
        while None in map(self.finished_at, jobs) and time.monotonic() < deadline:
            self.contender.worker.check()
            await asyncio.sleep(0.1)

    def report(self, offer: Offer) -> bool:
        """Prints a row, and says whether it meets the target."""
        charges = [[self.bank.charges[it] for it in job["orders"]] for _, job in self.jobs if job["offer"] == offer]
        duplicates = sum(max(count - 1, 0) for run in charges for count in run)
        dropped = sum(run.count(0) for run in charges if run[-1])
        ends = [(fate, self.finished_at(job)) for fate, job in self.jobs if job["offer"] == offer]
        times = [(fate, at - self.killed_at) for fate, at in ends if at is not None]
        last = {fate: f"{after:.1f} s" for fate, after in sorted(times)}
        cells = offer, self.contender.name, duplicates, dropped, f"{len(times)} of {len(charges)}"
        print("|", *(f"{cell} |" for cell in (*cells, *(last.get(fate, "never") for fate in FATES))))
        return duplicates == dropped == 0 and (offer == "neither" or len(times) == len(charges))


async def main(options: argparse.Namespace) -> None:
    bank = HoldingBank()
    async with bank.open(), open_field() as field:
        trials = []
        for start in field.harness, field.restate, field.dbos, field.langgraph:
            trials.append(Trial(await start(), bank, options.each))
            await trials[-1].kill()
        for trial in trials:
            await trial.wait(["key", "check"], trial.killed_at + options.patience)
        await asyncio.sleep(trials[-1].killed_at + LATE_BY + 5 - time.monotonic())

        print("For each fate of the held request, the time is from the kill to the end of the last run.\n")
        print("| The bank offers | Contender | Duplicates | Dropped | Finished | Charged | Lost | Late |")
        print("|---|---|---|---|---|---|---|---|")
        met = {(offer, trial): trial.report(offer) for offer in OFFERS for trial in trials}
        if not all(met[offer, trials[0]] for offer in OFFERS):
            raise SystemExit("MISSED: no duplicate, nothing dropped, and all finished where the bank can say")


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--each", type=int, default=10, help="runs for each offer and each fate of the held request")
parser.add_argument("--patience", type=float, default=600, help="seconds that runs get to finish")
uvloop.run(main(parser.parse_args()))
