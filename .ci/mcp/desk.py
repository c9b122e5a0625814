"""A server as people write one on the Python SDK. It serves stdio, or HTTP on loopback with `--http`."""

import json
import socket
import sys
from datetime import datetime

import uvicorn
from mcp import types
from mcp.server.mcpserver import Context, MCPServer
from pydantic import AnyUrl, BaseModel

server = MCPServer("desk", log_level="CRITICAL")
paid = []


class Seat(BaseModel):
    seat: str
    note: str | None = None


class Bookmark(BaseModel):
    host: str
    saved_at: datetime


@server.tool()
async def book(ctx: Context) -> str:
    """Works only after a handshake."""
    return (await ctx.elicit("Which seat?", Seat)).data.seat


@server.tool()
async def book_in_rounds(ctx: Context) -> str | types.InputRequiredResult:
    """Works only in 2026-07-28."""
    if ctx.input_responses:
        return ctx.input_responses["seat"].content["seat"]
    schema = {"type": "object", "properties": {"seat": {"type": "string"}}}
    question = {"method": "elicitation/create", "params": {"message": "Which seat?", "requestedSchema": schema}}
    return types.InputRequiredResult.model_validate({"inputRequests": {"seat": question}})


@server.tool()
def bookmark(url: AnyUrl) -> Bookmark:
    return Bookmark(host=url.host, saved_at=datetime.now())


@server.tool(structured_output=False)
def pay(order: int) -> str:
    paid.append(order)
    raise TimeoutError("the bank did not answer")


@server.tool()
def was_paid(order: int) -> str:
    return json.dumps({"applied": order in paid, "result": f"paid {paid.count(order)} time"})


if "--http" in sys.argv:
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    config = uvicorn.Config(server.streamable_http_app(), log_level="error", timeout_graceful_shutdown=1)
    uvicorn.Server(config).run([listener])
else:
    server.run()
