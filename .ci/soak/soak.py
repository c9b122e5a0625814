"""Runs a gateway under a memory cap, with a bad caller, a hung server and a flooding server all at once.

A good caller must get no error, and the gateway's memory must level off. The arguments are the
program and the seconds to run. It needs Linux.
"""

import asyncio
import os
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from callers import BadCaller, GoodCaller
from client import Client

HERE = Path(__file__).resolve().parent
MIB = 1 << 20
CAP = 512 * MIB
# A shorter run ends before the gateway's tables are full.
SECONDS_TO_LEVEL_OFF = 240
TOKENS = {"GOOD_TOKEN": "the-token-of-the-good-caller", "BAD_TOKEN": "the-token-of-the-bad-caller"}


def start(program: Path, folder: Path) -> tuple[subprocess.Popen[bytes], int]:
    shutil.copy(HERE / "harness.toml", folder)
    with open(folder / "log", "w") as log:
        gateway = subprocess.Popen(
            [program, "gateway", "--listen", "127.0.0.1:0"],
            cwd=folder,
            stdout=log,
            stderr=log,
            env={**TOKENS, "PYTHON": sys.executable, "SERVER": str(HERE / "server.py")},
            # It counts all memory that can be written, whether or not it is resident.
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP)),
        )
    for _ in range(600):
        if port := re.search(r"http://127\.0\.0\.1:(\d+)/mcp", (folder / "log").read_text()):
            return gateway, int(port[1])
        if gateway.poll() is not None:
            break
        time.sleep(0.1)
    gateway.kill()
    sys.exit(f"the gateway did not start:\n{(folder / 'log').read_text()[-2000:]}")


def usage(pid: int) -> tuple[float, float]:
    """The resident MiB, and the seconds of CPU time so far."""
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    ticks = int(fields[11]) + int(fields[12])
    return int(fields[21]) * resource.getpagesize() / MIB, ticks / os.sysconf("SC_CLK_TCK")


async def soak(pid: int, good: GoodCaller, bad: BadCaller, seconds: int) -> list[float]:
    """The resident memory at each second."""
    working = asyncio.create_task(good.run(time.monotonic() + seconds))
    misbehaving = asyncio.create_task(bad.run())
    memory = []
    while not working.done() and not misbehaving.done():
        memory.append(usage(pid)[0])
        await asyncio.sleep(1)
    if not misbehaving.cancel():
        await misbehaving
    await working
    return memory


def lines(file: Path) -> list[str]:
    return file.read_text().splitlines() if file.exists() else []


def judge(folder: Path, good: GoodCaller, memory: list[float], seconds: int) -> list[str]:
    """Prints the figures, and gives what is wrong with them."""
    fifths = [max(memory[len(memory) * part // 5 : len(memory) * (part + 1) // 5]) for part in range(5)]
    # A hang that is not over yet has lasted until now.
    restarts = [*map(float, lines(folder / "hung-starts")), time.monotonic()]
    hangs = [min(it for it in restarts if it > hang) - hang for hang in map(float, lines(folder / "hangs"))]
    refunds = [order for order in lines(folder / "refunds") if order.startswith("good")]
    warnings = [line for line in lines(folder / "log") if re.search("WARN|ERROR", line)]
    centiles = statistics.quantiles(good.seconds, n=100, method="inclusive")
    print(f"good caller: {len(good.seconds)} requests, {len(good.errors)} errors, {len(refunds)} writes;", end=" ")
    print(f"median {centiles[49] * 1000:.0f} ms, p99 {centiles[98] * 1000:.0f} ms, most {max(good.seconds):.2f} s")
    print("most resident MiB in each fifth of the run:", *(f"{it:.0f}" for it in fifths))
    print(f"hangs: {len(hangs)}, the longest {max(hangs, default=0):.1f} s; warnings: {len(warnings)}")
    sound_starts = len(lines(folder / "shop-starts") + lines(folder / "flood-starts"))
    faults = {
        f"the good caller got errors: {good.errors[:5]}": bool(good.errors),
        "the good caller's writes did not each happen once": refunds != good.refunds,
        "the hung server was not restarted within 30 s": len(restarts) < 3 or max(hangs) > 30,
        "a server that answers was restarted": sound_starts != 2,
        "the log has over 100 warnings a minute": len(warnings) > 100 * (seconds // 60 + 1),
        "memory did not level off": seconds >= SECONDS_TO_LEVEL_OFF and fifths[4] > fifths[2] * 1.1,
    }
    return [fault for fault, applies in faults.items() if applies]


def main() -> None:
    program, seconds = Path(sys.argv[1]).resolve(), int(sys.argv[2])
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        gateway, port = start(program, folder)
        try:
            good, bad = GoodCaller(Client(port, TOKENS["GOOD_TOKEN"])), BadCaller(Client(port, TOKENS["BAD_TOKEN"]))
            memory = asyncio.run(soak(gateway.pid, good, bad, seconds))
            print("bad caller:", ", ".join(f"{count} {deed}" for deed, count in bad.deeds.items()))
            print(f"gateway: {usage(gateway.pid)[1] / seconds:.2f} of a core")
            faults = judge(folder, good, memory, seconds)
            if gateway.poll() is not None:
                faults.append(f"the gateway exited with {gateway.returncode}")
        finally:
            gateway.terminate()
            try:
                gateway.wait(30)
            finally:
                gateway.kill()
        if faults:
            print(*[line for line in lines(folder / "log") if "noise" not in line][-30:], sep="\n")
            sys.exit("\n".join(faults))


main()
