"""The downstream. It keeps the books by which every contender is judged."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from teller import BANK_PORT


class Bank:
    def __init__(self) -> None:
        self.charges: Counter[str] = Counter()
        self.keys: set[str] = set()

    def apply(self, order: str, key: str | None) -> None:
        if key not in self.keys:
            self.charges[order] += 1
        if key is not None:
            self.keys.add(key)

    async def receive(self, order: str, key: str | None) -> None:
        """The request is answered when this returns."""
        self.apply(order, key)

    async def charge(self, request: web.Request) -> web.Response:
        body = await request.json()
        await self.receive(body["order"], body.get("key"))
        return web.json_response({"receipt": body["order"]})

    async def find_charge(self, request: web.Request) -> web.Response:
        order = (await request.json())["order"]
        return web.json_response({"applied": self.charges[order] > 0, "result": {"receipt": order}})

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        app = web.Application()
        app.add_routes([web.post("/charge", self.charge), web.post("/find_charge", self.find_charge)])
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", BANK_PORT, backlog=1024).start()
        try:
            yield
        finally:
            await runner.cleanup()
