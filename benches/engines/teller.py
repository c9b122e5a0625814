"""The write that every contender in Python makes, with the best use of what the bank offers."""

import asyncio
from functools import cache
from typing import Any, Literal, TypedDict

import aiohttp

BANK_PORT = 7000

Offer = Literal["key", "check", "neither"]


class Job(TypedDict):
    """One run, which charges its orders one after another."""

    id: str
    offer: Offer
    orders: list[str]


@cache
def session(_: asyncio.AbstractEventLoop) -> aiohttp.ClientSession:
    """One for each event loop, since DBOS recovers workflows on a loop of its own."""
    return aiohttp.ClientSession(f"http://127.0.0.1:{BANK_PORT}", connector=aiohttp.TCPConnector(limit=0))


async def post(path: str, **body: str) -> dict[str, Any]:
    async with session(asyncio.get_running_loop()).post(path, json=body, raise_for_status=True) as response:
        answer: dict[str, Any] = await response.json()
        return answer


async def charge(order: str, offer: Offer) -> str:
    if offer == "key":
        answer = await post("/charge", order=order, key=f"key-{order}")
    elif offer == "check" and (found := await post("/find_charge", order=order))["applied"]:
        answer = found["result"]
    else:
        answer = await post("/charge", order=order)
    return str(answer["receipt"])
