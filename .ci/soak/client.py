"""An MCP client over HTTP that is small enough to misbehave."""

import asyncio
import contextlib
import itertools
import json
import re
import socket
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from typing import Any

Json = dict[str, Any]

OLD, NEW = "2025-11-25", "2026-07-28"
ids = itertools.count(1)


@dataclass(frozen=True)
class Client:
    port: int
    token: str
    version: str = NEW
    session: str | None = None

    @contextlib.asynccontextmanager
    async def sending(self, data: bytes) -> AsyncIterator[socket.socket]:
        """A connection on which `data` has been sent, and nothing is read unasked."""
        loop = asyncio.get_running_loop()
        with socket.socket() as connection:
            connection.setblocking(False)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16384)
            await loop.sock_connect(connection, ("127.0.0.1", self.port))
            await loop.sock_sendall(connection, data)
            yield connection

    def request(self, method: str, params: Json, rows: int = 0) -> bytes:
        """`rows` small objects take the place of the string "ROWS"."""
        meta = {"progressToken": 1, **params.get("_meta", {})}
        if self.version == NEW:
            meta["io.modelcontextprotocol/protocolVersion"] = NEW
            meta["io.modelcontextprotocol/clientCapabilities"] = {}
        message: Json = {"jsonrpc": "2.0", "method": method}
        if not method.startswith("notifications/"):
            message |= {"id": next(ids), "params": {**params, "_meta": meta}}
        body = json.dumps(message).replace('"ROWS"', "[" + '{"a":0},' * rows + "0]").encode()
        headers = {
            "Host": f"127.0.0.1:{self.port}",
            "Authorization": f"Bearer {self.token}",
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
            "Content-Length": len(body),
            "MCP-Protocol-Version": self.version,
            "Mcp-Session-Id": self.session,
            "Mcp-Method": method,
            "Mcp-Name": params.get("name"),
        }
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items() if value is not None)
        # In HTTP/1.0 an answer has no chunks, and ends with its connection.
        return f"POST /mcp HTTP/1.0\r\n{head}\r\n".encode() + body

    async def post(self, method: str, params: Json, rows: int = 0) -> str:
        """The whole response, with its head."""
        response = b""
        async with asyncio.timeout(60), self.sending(self.request(method, params, rows)) as connection:
            while data := await asyncio.get_running_loop().sock_recv(connection, 1 << 16):
                response += data
        return response.decode()

    async def result(self, method: str, params: Json) -> Json:
        """Raises `ValueError` for anything but a success."""
        response = await self.post(method, params)
        for text in re.findall(r"^(?:data: ?)?(\{.*\})\r?$", response, re.MULTILINE):
            result: Json | None = json.loads(text).get("result")
            if result is not None and not result.get("isError"):
                return result
        raise ValueError(f"{method} {params.get('name', '')}: {response[-400:]!r}")

    async def with_session(self) -> "Client":
        client = replace(self, version=OLD)
        info = {"name": "soak", "version": "1"}
        hello = {"protocolVersion": OLD, "capabilities": {"elicitation": {}}, "clientInfo": info}
        response = await client.post("initialize", hello)
        if not (session := re.search(r"mcp-session-id: (\S+)", response, re.IGNORECASE)):
            raise ValueError(f"initialize: {response[-400:]!r}")
        client = replace(client, session=session[1])
        await client.post("notifications/initialized", {})
        return client


def call(tool: str, run: str | None = None, **arguments: object) -> Json:
    return {"name": tool, "arguments": arguments, "_meta": {"tower-harness/run": run} if run else {}}
