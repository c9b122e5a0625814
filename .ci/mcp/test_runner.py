"""A server with the one tool of a coding agent that the reference servers lack."""

from pathlib import Path

from mcp.server import MCPServer

server = MCPServer("tests")


@server.tool()
def run_tests(path: str) -> str:
    """Runs the assertions in a file."""
    try:
        exec(Path(path).read_text(), {})
    except AssertionError:
        return "1 failed"
    return "1 passed"


server.run()
