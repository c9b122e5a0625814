"""Holds the same chat about refunds on each framework, and checks what the model read and the shop did."""

import asyncio
import itertools
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path

import agents
import scripted_model
import with_langchain
import with_openai_agents
import with_pydantic_ai
from langchain_openai import ChatOpenAI
from mcp import Client
from mcp.client.oauth import BearerAuth
from openai import AsyncOpenAI
from processes import GATEWAY, TOKEN, gateway
from pydantic import SecretStr
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from scripted_model import Call

HERE = Path(__file__).resolve().parent
LABELS = re.compile("REPLAYED|EDITED|DEGRADED|APPROVAL_PENDING|may still have taken effect")
IN_DOUBT = "may still have taken effect"

# From the gateway's URL, the chat, the turn and the user's message, to the model's reply.
Reply = Callable[[str, str, str, str], Awaitable[str]]


def frameworks(api: str) -> dict[str, Reply]:
    agents.set_tracing_disabled(True)
    client = AsyncOpenAI(base_url=api, api_key="none")

    async def openai_agents(url: str, chat: str, turn: str, text: str) -> str:
        model = agents.OpenAIChatCompletionsModel("scripted", client)
        return await with_openai_agents.reply(model, url, TOKEN, chat, turn, text)

    async def langchain(url: str, chat: str, turn: str, text: str) -> str:
        model = ChatOpenAI(model="scripted", base_url=api, api_key=SecretStr("none"))
        return await with_langchain.reply(model, url, TOKEN, chat, turn, text)

    async def pydantic_ai(url: str, chat: str, _: str, text: str) -> str:
        model = OpenAIChatModel("scripted", provider=OpenAIProvider(openai_client=client))
        return await with_pydantic_ai.reply(model, url, TOKEN, chat, text)

    async def vercel_ai(url: str, chat: str, turn: str, text: str) -> str:
        command = ["node", f"{os.environ['MCP_TOOLS']}/turn.mjs", api, url, TOKEN, chat, turn, text]
        return await asyncio.to_thread(output_of, command)

    return {reply.__name__: reply for reply in [openai_agents, langchain, pydantic_ai, vercel_ai]}


def output_of(command: list[str], folder: Path | None = None) -> str:
    return subprocess.check_output(command, cwd=folder, text=True, timeout=60)


async def until_shop_is_up(url: str) -> None:
    async with Client(url, auth=BearerAuth(TOKEN)) as client:
        for _ in range(600):
            if (await client.list_tools(cache_mode="bypass")).tools:
                return
            await asyncio.sleep(0.2)
    raise AssertionError("the shop did not start")


async def converse(reply: Reply, url: str, folder: Path) -> None:
    turns = itertools.count()

    async def turn(*steps: tuple[Call, list[str], str], chat: str = "chat-1") -> None:
        """Each step is a call, the labels that the model must read and no others, and more that it must read."""
        script = json.dumps([call for call, _, _ in steps])
        results = json.loads(await asyncio.wait_for(reply(url, chat, str(next(turns)), script), 60))
        for (call, labels, words), result in zip(steps, results, strict=True):
            assert LABELS.findall(result) == labels and words in result, f"after {call}, the model read: {result}"

    def books() -> list[str]:
        return (folder / "books").read_text().splitlines()

    status: Call = ("order_status", {"order_id": 7})
    refund: Call = ("refund", {"order_id": 7, "cents": 2500})
    large: Call = ("large_refund", {"order_id": 8, "cents": 90000})
    unlucky: Call = ("refund", {"order_id": 13, "cents": 100})

    await turn((status, [], "delivered"), (refund, [], "2500"))
    await turn((refund, ["REPLAYED"], "2500"))
    await turn((large, ["APPROVAL_PENDING"], "not sent"))
    assert books() == ["7 2500"], books()

    request = json.loads(output_of([GATEWAY, "approvals", "list", "--json"], folder))["id"]
    output_of([GATEWAY, "approvals", "approve", request, "--arguments", '{"order_id": 8, "cents": 40000}'], folder)
    await turn((large, ["EDITED"], "40000"), (large, ["REPLAYED", "EDITED"], "40000"))

    (folder / "down").touch()
    await turn((status, ["DEGRADED"], "delivered"))
    await turn((refund, [], "2500"), chat="chat-2")
    await turn((unlucky, [IN_DOUBT], "FAILED"), (unlucky, [IN_DOUBT], "IN_PROGRESS"))
    assert books() == ["7 2500", "8 40000", "7 2500", "13 100"], books()


async def main() -> None:
    manual = (HERE / "../../docs/frameworks.md").read_text()
    for sample in HERE.glob("with_*"):
        assert f"\n{sample.read_text()}```\n" in manual, f"docs/frameworks.md differs from {sample.name}"

    with scripted_model.serving() as api:
        for name, reply in frameworks(api).items():
            with tempfile.TemporaryDirectory() as folder:
                shutil.copy(HERE / "shop.py", folder)
                with gateway(shutil.copy(HERE / "harness.toml", folder)) as url:
                    await until_shop_is_up(url)
                    await converse(reply, url, Path(folder))
            print(f"{name}: ok", flush=True)


asyncio.run(main())
