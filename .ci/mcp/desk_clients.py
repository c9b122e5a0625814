"""Drives the gateway in front of desk.py, with a client of each protocol era."""

import asyncio
import itertools
import json
import sys
import tempfile
from pathlib import Path

from mcp import Client, StdioServerParameters, types
from mcp.client.oauth import BearerAuth
from processes import GATEWAY, TOKEN, gateway, listening

DESK = str(Path(__file__).with_name("desk.py"))
ORDERS = itertools.count()
POLICY = """
store.url = "memory:"
defaults.timeout = "1m"
tools.book = { effect = "write", risk = "auto", identity = "all" }
tools.book_in_rounds = { effect = "write", risk = "auto", identity = "all" }
tools.bookmark = { effect = "write", risk = "auto", identity = "all" }
tools.pay = { effect = "write", risk = "auto", identity = "all", status_check = "was_paid" }
tools.was_paid = { effect = "read", risk = "auto" }
[servers.desk]
"""


async def answer(*_):
    return types.ElicitResult(action="accept", content={"seat": "12A"})


async def drive(name, server, mode, **options):
    async with Client(server, mode=mode, elicitation_callback=answer, **options) as client:
        payment = {"order": next(ORDERS)}
        assert (await client.call_tool("pay", payment)).is_error
        for tool, arguments, expected in [
            ("book" if mode == "legacy" else "book_in_rounds", {}, "12A"),
            ("bookmark", {"url": "https://example.com/Köln"}, "example.com"),
            ("pay", payment, "paid 1 time"),
        ]:
            result = await client.call_tool(tool, arguments)
            assert not result.is_error and expected in result.content[0].text, (name, tool, result)
    print(f"{name}: ok")


with tempfile.TemporaryDirectory() as folder, listening(sys.executable, DESK, "--http") as desk:
    policy = Path(folder, "harness.toml")
    stdio = StdioServerParameters(command=GATEWAY, args=["gateway", "--policy", str(policy)])
    child = f"command = {json.dumps(sys.executable)}\nargs = [{json.dumps(DESK)}]"
    for kind, server in {"child": child, "remote": f'url = "{desk}"'}.items():
        policy.write_text(POLICY + server)
        for mode in ("legacy", "auto"):
            asyncio.run(drive(f"desk-{kind}-stdio-{mode}", stdio, mode))
        # Here the server is up in 2026-07-28 before its client comes.
        with gateway(policy) as url:
            asyncio.run(drive(f"desk-{kind}-http-legacy", url, "legacy", auth=BearerAuth(TOKEN)))
