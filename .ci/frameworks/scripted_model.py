"""A model behind the Chat Completions API, so that what it reads is what a framework really sends."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Call = tuple[str, dict[str, int]]


def answer(messages: list[dict[str, Any]]) -> dict[str, Any]:
    """Makes the calls that the user's message lists, one by one, and then repeats their results."""
    calls = json.loads(next(text(message) for message in messages if message["role"] == "user"))
    results = [text(message) for message in messages if message["role"] == "tool"]
    if len(results) == len(calls):
        return {"finish_reason": "stop", "message": {"role": "assistant", "content": json.dumps(results)}}
    name, arguments = calls[len(results)]
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": f"call_{len(results)}", "type": "function", "function": function}
    return {"finish_reason": "tool_calls", "message": {"role": "assistant", "content": None, "tool_calls": [call]}}


def text(message: dict[str, Any]) -> str:
    content = message["content"]
    return content if isinstance(content, str) else "\n".join(part["text"] for part in content)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        choices = [{"index": 0, **answer(request["messages"])}]
        reply = {"id": "reply", "object": "chat.completion", "created": 1, "model": "scripted", "choices": choices}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def serving() -> Iterator[str]:
    """Yields the API's base URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
