"""The server that the manual calls shop.py. It writes each refund in the file `books`."""

from mcp.server import MCPServer

server = MCPServer("shop")


@server.tool()
def issue_refund(order_id: int) -> str:
    """Refunds an order."""
    with open("books", "a", encoding="utf-8") as books:
        print(order_id, file=books)
    return "refunded"


server.run()
