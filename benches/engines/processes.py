"""Starts, kills and meters the contenders' processes."""

import asyncio
import os
import signal
import subprocess
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import aiohttp


class Process:
    """A program in a process group of its own, with its output in a file beside its data."""

    def __init__(self, folder: Path, *command: object, **environment: str) -> None:
        self.folder, self.command, self.environment = folder, [str(word) for word in command], environment
        self.log = folder / f"{Path(self.command[0]).name}.log"
        self.start()

    def start(self) -> None:
        with self.log.open("a") as log:
            self.child = subprocess.Popen(
                self.command,
                cwd=self.folder,
                env=os.environ | self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def kill(self) -> None:
        if self.child.returncode is None:
            os.killpg(self.child.pid, signal.SIGKILL)
            self.child.wait()

    def check(self) -> None:
        if self.child.poll() is not None:
            raise SystemExit(f"{self.command[0]} ended by itself:\n{self.log.read_text()}")

    async def until(self, attempt: Callable[[], Awaitable[object]]) -> None:
        """Waits for `attempt` to get through to this process."""
        deadline = time.monotonic() + 180
        while time.monotonic() < deadline:
            self.check()
            with suppress(OSError, aiohttp.ClientError):
                await attempt()
                return
            await asyncio.sleep(0.1)
        raise SystemExit(f"{self.command[0]} does not answer:\n{self.log.read_text()}")

    async def until_listening(self, port: int) -> None:
        async def connect() -> None:
            _, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.close()

        await self.until(connect)


def children(pid: int) -> list[int]:
    return [int(child) for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()]


def cpu_seconds(pid: int) -> float:
    """The time of a process, with that of the children which it has buried."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def family_cpu_seconds(pid: int) -> float:
    total = cpu_seconds(pid)
    for child in children(pid):
        with suppress(OSError):
            total += cpu_seconds(child)
    return total
