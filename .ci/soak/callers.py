"""What the soak's two callers do."""

import asyncio
import contextlib
import itertools
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from client import Client, call


@dataclass
class GoodCaller:
    """Reads, writes and lists, one request at a time, in each kind of protocol version."""

    client: Client
    seconds: list[float] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    refunds: list[str] = field(default_factory=list)

    async def run(self, until: float) -> None:
        clients = [self.client, await self.client.with_session()]
        for number in itertools.takewhile(lambda _: time.monotonic() < until, itertools.count()):
            client, order = clients[number % 2], f"good-{number}"
            for method, params in [
                ("tools/call", call("search", f"run-{number // 5}", order=order)),
                ("tools/call", call("limited", order=order)),
                ("tools/call", call("quiet", order=order)),
                ("tools/call", call("refund", order=order)),
                ("tools/list", {}),
            ]:
                asked = time.monotonic()
                try:
                    await client.result(method, params)
                except (OSError, ValueError) as error:
                    self.errors.append(repr(error))
                self.seconds.append(time.monotonic() - asked)
                await asyncio.sleep(0.1)
            self.refunds.append(order)


@dataclass
class BadCaller:
    """Does each of its deeds at a steady rate, whatever the gateway answers."""

    client: Client
    deeds: Counter[str] = field(default_factory=Counter)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for deed, per_second in [
                (self.half_sent_request, 40),
                (self.abandoned_session, 10),
                (self.new_run, 10),
                (self.list_of_tools, 3),
                (self.call_to_the_hung_server, 2),
                (self.backtracking_pattern, 0.5),
                (self.unread_flood, 0.5),
                (self.subscriptions, 0.2),
                (self.request_past_the_limit, 0.2),
                (self.large_request, 0.1),
                (self.eight_abandoned_writes, 0.2),
                (self.three_hundred_queued_calls, 0.05),
            ]:
                tasks.create_task(self.repeat(deed, per_second, tasks))

    async def repeat(self, deed: Callable[[int], Awaitable[object]], rate: float, tasks: asyncio.TaskGroup) -> None:
        async def once(number: int) -> None:
            with contextlib.suppress(OSError, ValueError):
                await deed(number)

        for number in itertools.count():
            self.deeds[deed.__name__] += 1
            tasks.create_task(once(number))
            await asyncio.sleep(1 / rate)

    async def half_sent_request(self, _: int) -> None:
        async with self.client.sending(b"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1\r\nAccept: "):
            await asyncio.sleep(40)

    async def abandoned_session(self, _: int) -> None:
        await self.client.with_session()

    async def new_run(self, number: int) -> None:
        await self.client.post("tools/call", call("search", f"run-{number}", order=number))

    async def list_of_tools(self, _: int) -> None:
        await self.client.post("tools/list", {})

    async def call_to_the_hung_server(self, number: int) -> None:
        await self.client.post("tools/call", call("stuck", order=number))

    async def backtracking_pattern(self, _: int) -> None:
        await self.client.post("tools/call", call("search", labels=[f"{'a' * 40}!{it}" for it in range(1000)]))

    async def unread_flood(self, number: int) -> None:
        client = await self.client.with_session() if number % 2 else self.client
        async with client.sending(client.request("tools/call", call("noisy", order=number))):
            await asyncio.sleep(40)

    async def subscriptions(self, _: int) -> None:
        client = await self.client.with_session()
        for number in range(20):
            await client.post("resources/subscribe", {"uri": f"flood://{number}"})

    async def request_past_the_limit(self, _: int) -> None:
        await self.client.post("tools/call", call("search", rows="ROWS"), rows=600_000)

    async def large_request(self, _: int) -> None:
        await self.client.post("tools/call", call("search", rows="ROWS"), rows=20_000)

    async def eight_abandoned_writes(self, number: int) -> None:
        async def leave(order: str) -> None:
            async with self.client.sending(self.client.request("tools/call", call("refund", order=order))):
                await asyncio.sleep(0.1)

        await asyncio.gather(*(leave(f"bad-{number}-{it}") for it in range(8)), return_exceptions=True)

    async def three_hundred_queued_calls(self, _: int) -> None:
        calls = (self.client.post("tools/call", call("limited", order=it)) for it in range(300))
        await asyncio.gather(*calls, return_exceptions=True)
