"""Two gateways, one in each protocol era, share a sign-in to bank.py while its tokens come and go."""

import asyncio
import sys
import tempfile
from pathlib import Path

from mcp import Client, StdioServerParameters, types
from processes import listening
from user import GATEWAY, environment, sign_in

POLICY = """
tools.pay = { effect = "write", risk = "auto", identity = "all" }
tools.count_tokens = { effect = "read", risk = "auto" }
tools.sign_out = { effect = "idempotent", risk = "auto" }
"""


async def call(client: Client, tool: str, **arguments: int) -> str:
    block = (await client.call_tool(tool, arguments)).content[0]
    assert isinstance(block, types.TextContent)
    return block.text


async def drive(home: Path) -> None:
    gateway = StdioServerParameters(command=GATEWAY, args=["gateway"], cwd=home, env=environment(home))
    async with Client(gateway, mode="legacy") as older, Client(gateway) as newer:
        for order in range(0, 40, 2):
            answers = await asyncio.gather(call(older, "pay", order=order), call(newer, "pay", order=order + 1))
            assert set(answers) == {"paid 1 time"}, answers
            await asyncio.sleep(0.5)
        tokens = int(await call(older, "count_tokens"))
        assert tokens >= 3, tokens
        print(f"40 writes, each once, on {tokens} tokens: ok")

        assert await call(newer, "sign_out") == "signed out"
        for client in older, newer:
            answer = await call(client, "pay", order=99)
            assert "UNAUTHORIZED" in answer and "`tower-harness login bank`" in answer, answer
        sign_in(home, "bank")
        for _ in range(60):
            if "UNAUTHORIZED" not in (answer := await call(newer, "count_tokens")):
                break
            await asyncio.sleep(0.5)
        assert await call(newer, "pay", order=99) == "paid 1 time", answer
        print("a sign-in that ends, and a new one: ok")


with tempfile.TemporaryDirectory() as folder, listening(sys.executable, Path(__file__).with_name("bank.py")) as url:
    Path(folder, "harness.toml").write_text(f'{POLICY}servers.bank.url = "{url}"')
    sign_in(Path(folder), "bank")
    asyncio.run(drive(Path(folder)))
