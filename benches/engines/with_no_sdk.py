"""The server of with_mcp.py with the least of MCP 2025-11-25 around it, so that the gateway's own pace shows."""

import asyncio
import json
import sys
from typing import Any

import teller
import uvloop

INFO = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "shop", "version": "1"}}
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
RESULTS: dict[str, object] = {"initialize": INFO, "tools/list": {"tools": [{"name": "charge", "inputSchema": SCHEMA}]}}


async def answer(request: dict[str, Any]) -> None:
    result = RESULTS.get(request["method"], {})
    if request["method"] == "tools/call":
        receipt = await teller.charge(request["params"]["arguments"]["order"], "neither")
        result = {"content": [{"type": "text", "text": receipt}]}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)


async def main() -> None:
    lines = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
    async with asyncio.TaskGroup() as tasks:
        async for line in lines:
            if "id" in (request := json.loads(line)):
                tasks.create_task(answer(request))


uvloop.run(main())
