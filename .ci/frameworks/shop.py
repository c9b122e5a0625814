"""A shop that writes each refund in the file `books`."""

import os
from pathlib import Path

import anyio
from mcp.server import MCPServer
from pydantic import BaseModel

server = MCPServer("shop")
UNLUCKY_ORDER = 13


class Receipt(BaseModel, extra="forbid"):
    """Its schema allows no other field, as those of most TypeScript servers do."""

    refunded_cents: int


@server.tool()
async def order_status(order_id: int) -> str:
    """Says where an order is."""
    if Path("down").exists():
        await anyio.sleep_forever()
    return f"order {order_id} is delivered"


def refund(order_id: int, cents: int) -> Receipt:
    """Pays money back."""
    with open("books", "a", encoding="utf-8") as books:
        print(order_id, cents, file=books)
    if order_id == UNLUCKY_ORDER:
        os._exit(1)
    return Receipt(refunded_cents=cents)


server.add_tool(refund)
server.add_tool(refund, name="large_refund")
server.run()
