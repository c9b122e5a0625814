"""The server behind the gateway, on the official SDK."""

import teller
import uvloop
from mcp.server import MCPServer

server = MCPServer("shop", log_level="WARNING")


@server.tool()
async def charge(order: str) -> str:
    """Charges an order."""
    return await teller.charge(order, "neither")


uvloop.run(server.run_stdio_async())
