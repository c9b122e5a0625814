"""Measures the CPU time that the gateway and other MCP proxies spend on one read over HTTP.

Each proxy stands before the same stdio server. Only its own process counts, with all of its
threads, so neither the client, the server nor other work on the machine does. It needs Linux.
"""

import argparse
import contextlib
import http.client
import itertools
import json
import os
import shlex
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
OURS = "tower-harness"
MODERN = "2026-07-28"
VERSIONS = ["2025-06-18", "2025-11-25", MODERN]
TOKEN = "a-token-for-the-benchmark"
NOTE = "x" * 200
SERVER = [sys.executable, str(HERE / "server.py")]
POLICY = f"""
servers.echo = {{ command = {json.dumps(SERVER[0])}, args = {json.dumps(SERVER[1:])} }}
tools.search = {{ effect = "read", risk = "auto" }}
"""
FASTMCP = """
import sys
from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy
proxy = create_proxy(StdioTransport(sys.argv[2], sys.argv[3:]))
proxy.run("http", host="127.0.0.1", port=int(sys.argv[1]), log_level="error", show_banner=False)
"""


def commands(gateway: Path, peers: Path) -> dict[str, list[str]]:
    """Each proxy with its defaults, but with no line of log for each request."""
    programs, server = peers / "node_modules/.bin", shlex.join(SERVER)
    lines = {
        OURS: f"{gateway} gateway --listen 127.0.0.1:PORT",
        "supergateway": f"node --require {HERE}/loopback.cjs {programs}/supergateway --port PORT "
        f"--stdio {shlex.quote(server)} --outputTransport streamableHttp --stateful --logLevel none",
        "mcp-proxy (npm)": f"node {programs}/mcp-proxy --host 127.0.0.1 --port PORT -- {server}",
        "mcp-proxy (PyPI)": f"{peers}/mcp-proxy/bin/mcp-proxy --port PORT --log-level ERROR -- {server}",
        "FastMCP": f"{peers}/fastmcp/bin/python -c {shlex.quote(FASTMCP)} PORT {server}",
    }
    return {name: shlex.split(line) for name, line in lines.items()}


class Refused(Exception):
    """The proxy gave something else than the result."""


class Proxy:
    """A proxy's process, and one client's session with it."""

    def __init__(self, pid: int, port: int, version: str) -> None:
        self.pid, self.port, self.version = pid, port, version
        self.ids = itertools.count(1)
        self.headers = {
            "Authorization": f"Bearer {TOKEN}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": version,
        }

    def connect(self) -> contextlib.closing[http.client.HTTPConnection]:
        return contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120))

    def post(self, connection: http.client.HTTPConnection, message: dict[str, Any]) -> str:
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        connection.request("POST", "/mcp", body, self.headers)
        response = connection.getresponse()
        if session := response.getheader("Mcp-Session-Id"):
            self.headers["Mcp-Session-Id"] = session
        return response.read().decode()

    def begin(self) -> None:
        if self.version == MODERN:
            self.headers |= {"Mcp-Method": "tools/call", "Mcp-Name": "search"}
            return
        client = {"name": "benchmark", "version": "1"}
        params = {"protocolVersion": self.version, "capabilities": {}, "clientInfo": client}
        with self.connect() as connection:
            self.post(connection, {"id": 0, "method": "initialize", "params": params})
            self.post(connection, {"method": "notifications/initialized"})

    def read(self, calls: int, until: float) -> int:
        """Makes that many calls on one connection, or as many as there is time for."""
        with self.connect() as connection:
            for made in range(1, calls + 1):
                order = next(self.ids)
                params: dict[str, Any] = {"name": "search", "arguments": {"order": order, "note": NOTE}}
                if self.version == MODERN:
                    params["_meta"] = {
                        "io.modelcontextprotocol/protocolVersion": MODERN,
                        "io.modelcontextprotocol/clientCapabilities": {},
                    }
                answer = self.post(connection, {"id": order, "method": "tools/call", "params": params})
                if NOTE not in answer or '"result"' not in answer:
                    raise Refused(answer[:200])
                if time.monotonic() > until:
                    return made
        return calls

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def microseconds_a_call(self, calls: int, connections: int, seconds: float) -> float:
        before, until = self.cpu_seconds(), time.monotonic() + seconds
        with ThreadPoolExecutor(connections) as pool:
            made = sum(pool.map(self.read, [calls // connections] * connections, [until] * connections))
        return (self.cpu_seconds() - before) / made * 1e6


@contextlib.contextmanager
def running(command: list[str], version: str) -> Iterator[Proxy]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "log"), "w") as log:
        Path(folder, "harness.toml").write_text(POLICY)
        process = subprocess.Popen(
            [word.replace("PORT", str(port)) for word in command],
            cwd=folder,
            env={**os.environ, "TOWER_HARNESS_TOKEN": TOKEN, "FASTMCP_CHECK_FOR_UPDATES": "off"},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            for _ in range(1200):
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                assert process.poll() is None, Path(log.name).read_text()
                time.sleep(0.1)
            yield Proxy(process.pid, port, version)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def compare(version: str, options: argparse.Namespace) -> float:
    """Prints each proxy's rounds, and gives our share of the fastest other's time."""
    measure = (options.calls, options.connections, options.seconds)
    with contextlib.ExitStack() as stack:
        proxies = {}
        for name, command in commands(options.gateway.resolve(), options.peers.resolve()).items():
            proxy = stack.enter_context(running(command, version))
            try:
                proxy.begin()
                proxy.microseconds_a_call(*measure)  # for caches and compilers to warm up
                proxies[name] = proxy
            except Refused as refusal:
                assert name != OURS, refusal
                print(f"{version}  {name:17} does not serve it: {refusal}")
        rounds: dict[str, list[float]] = {name: [] for name in proxies}
        for _ in range(options.rounds):
            for name, proxy in proxies.items():
                rounds[name].append(proxy.microseconds_a_call(*measure))
    medians = {name: statistics.median(times) for name, times in rounds.items()}
    for name, times in rounds.items():
        print(f"{version}  {name:17} {medians[name]:6.0f} µs   rounds:", *(f"{it:.0f}" for it in times))
    share = medians.pop(OURS) / min(medians.values())
    print(f"{version}  ours is {share:.2f} of the fastest other's\n", flush=True)
    return share


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gateway", type=Path)
    parser.add_argument("peers", type=Path)
    parser.add_argument("--connections", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--calls", type=int, default=3000, help="in each round")
    parser.add_argument("--seconds", type=float, default=10, help="after which a round ends early")
    options = parser.parse_args()
    if max(compare(version, options) for version in VERSIONS) > 0.5:
        sys.exit("a read costs more than half of the fastest other proxy's time")


if __name__ == "__main__":
    main()
