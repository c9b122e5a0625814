"""How each contender is started and given a job. `run` gives them a network of their own, so ports are fixed."""

import itertools
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import aiohttp
from processes import Process, children, cpu_seconds, family_cpu_seconds
from teller import BANK_PORT, Job

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
TOKEN = "a-token-for-the-benchmark"
MCP_VERSION = "2026-07-28"


@dataclass
class Contender:
    name: str
    worker: Process
    """The process that makes the writes, and is killed."""
    submit: Callable[[Job], Awaitable[str]]
    """Asks for a job once, and gives the answer."""
    meters: dict[str, Callable[[], float]] = field(default_factory=dict)
    """The CPU time so far of each of its parts."""


class Field:
    """What the contenders share. All that it starts ends with it."""

    def __init__(self, stack: AsyncExitStack, folder: Path, client: aiohttp.ClientSession) -> None:
        self.stack, self.root, self.client = stack, folder, client
        self.ports = itertools.count(BANK_PORT + 1)

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.root))

    async def serve(self, port: int, folder: Path, *command: object, **environment: str) -> Process:
        process = Process(folder, *command, **environment)
        self.stack.callback(process.kill)
        await process.until_listening(port)
        return process

    async def post(self, port: int, path: str, body: object, headers: dict[str, str] | None = None) -> str:
        async with self.client.post(f"http://127.0.0.1:{port}{path}", json=body, headers=headers) as response:
            return await response.text()

    @cached_property
    def postgres(self) -> tuple[str, Callable[[], float]]:
        """Its URL, without TLS, and its meter."""
        script, folder = ROOT / "scripts/postgres", self.root / "postgres"
        self.stack.callback(lambda: subprocess.check_call([script, "stop", "--dir", folder]))
        url = subprocess.check_output([script, "start", "--dir", folder], text=True).strip()
        pid = int((folder / "data/postmaster.pid").read_text().split()[0])
        return f"{url}?sslmode=disable", partial(family_cpu_seconds, pid)

    async def harness(self) -> Contender:
        port, folder = next(self.ports), self.folder()
        program, policy = (
            Path(os.environ["PROGRAMS"], "examples/engine-worker"),
            shutil.copy(HERE / "worker.toml", folder),
        )
        worker = await self.serve(port, folder, program, port, policy, f"http://127.0.0.1:{BANK_PORT}")
        return Contender("tower-harness", worker, partial(self.post, port, "/run"))

    async def gateway(self, *, on_postgres: bool = False, with_sdk: bool = True) -> Contender:
        port, folder = next(self.ports), self.folder()
        server = HERE / ("with_mcp.py" if with_sdk else "with_no_sdk.py")
        (folder / "harness.toml").write_text(f"""
            store.url = "{self.postgres[0] if on_postgres else "sqlite:harness.db"}"
            tools.charge = {{ effect = "write", risk = "auto", identity = ["order"] }}
            [servers.shop]
            command = {json.dumps(sys.executable)}
            args = ["-B", {json.dumps(str(server))}]
            protocol = "{MCP_VERSION if with_sdk else "2025-11-25"}"
        """)
        command = Path(os.environ["PROGRAMS"], "tower-harness"), "gateway", "--listen", f"127.0.0.1:{port}"
        gateway = await self.serve(port, folder, *command, TOWER_HARNESS_TOKEN=TOKEN)
        headers = {
            "Authorization": f"Bearer {TOKEN}",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": MCP_VERSION,
            "Mcp-Method": "tools/call",
            "Mcp-Name": "charge",
        }

        async def submit(job: Job) -> str:
            [order] = job["orders"]
            meta = {
                "io.modelcontextprotocol/protocolVersion": MCP_VERSION,
                "io.modelcontextprotocol/clientCapabilities": {},
                "tower-harness/run": job["id"],
            }
            params = {"name": "charge", "arguments": {"order": order}, "_meta": meta}
            call = {"jsonrpc": "2.0", "id": order, "method": "tools/call", "params": params}
            return await self.post(port, "/mcp", call, headers)

        pid = gateway.child.pid
        meters = {"gateway": lambda: cpu_seconds(pid), "Python": lambda: sum(map(cpu_seconds, children(pid)))}
        if on_postgres:
            meters["PostgreSQL"] = self.postgres[1]
        name = f"gateway on {'PostgreSQL' if on_postgres else 'SQLite'}{'' if with_sdk else ', to a tool with no SDK'}"
        return Contender(name, gateway, submit, meters)

    async def restate(self) -> Contender:
        admin, ingress, port, folder = 9070, 8080, next(self.ports), self.folder()
        command = os.environ["RESTATE_SERVER"], "--bind-ip=127.0.0.1", "--listen-mode=tcp", "--log-filter=warn"
        server = await self.serve(
            admin, folder, *command, "--advertised-host=127.0.0.1", RESTATE_DISABLE_TELEMETRY="true"
        )
        worker = await self.serve(port, folder, sys.executable, HERE / "with_restate.py", port)
        await server.until(partial(self.post, admin, "/deployments", {"uri": f"http://127.0.0.1:{port}"}))

        async def submit(job: Job) -> str:
            return await self.post(ingress, "/shop/run", job, {"Idempotency-Key": job["id"]})

        await server.until(partial(submit, Job(id="nothing", offer="neither", orders=[])))
        meters = {"server": lambda: cpu_seconds(server.child.pid), "Python": lambda: cpu_seconds(worker.child.pid)}
        return Contender("Restate", worker, submit, meters)

    async def dbos(self) -> Contender:
        port, (url, meter) = next(self.ports), self.postgres
        worker = await self.serve(port, self.folder(), sys.executable, HERE / "with_dbos.py", port, url)
        meters = {"Python": lambda: cpu_seconds(worker.child.pid), "PostgreSQL": meter}
        return Contender("DBOS", worker, partial(self.post, port, "/run"), meters)

    async def langgraph(self) -> Contender:
        port, script = next(self.ports), HERE / "with_langgraph.py"
        worker = await self.serve(port, self.folder(), sys.executable, script, port, LANGSMITH_TRACING="false")
        return Contender("LangGraph", worker, partial(self.post, port, "/run"))


@asynccontextmanager
async def open_field() -> AsyncIterator[Field]:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise SystemExit("this needs a network of its own: start it with benches/engines/run")
    async with AsyncExitStack() as stack:
        # The usual place may be in memory, where a commit costs nothing.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=ROOT / "target")))
        client = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), raise_for_status=True)
        yield Field(stack, folder, await stack.enter_async_context(client))
