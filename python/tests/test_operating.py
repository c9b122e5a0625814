"""The operator's commands, the review page and the background work, on records that Python made."""

import asyncio
import json
import re
import signal
import subprocess
import sys
import threading
from datetime import date
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from support import PROGRAM, eventually, fails, listed, next_line, program, started

from tower_harness import ApprovalError, ApprovalPending, Harness

TOKEN = "a-token-for-this-test-only"
SERVER = """
import json, sys
results = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}},
    "tools/list": {"tools": [{"name": "find", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}]},
    "tools/call": {"content": [{"type": "text", "text": "shipped"}]},
}
for request in filter(lambda it: "id" in it, map(json.loads, sys.stdin)):
    result = results.get(request["method"])
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "no such method"}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""  # noqa: E501


def test_the_commands_approve_edit_and_deny(harness: Harness) -> None:
    sent = []

    @harness.write(identity=["order"], risk="review")
    def deliver(order: int, day: date) -> str:
        sent.append((order, day))
        return day.isoformat()

    with harness.run("ticket"):
        for order in (7, 8):
            with pytest.raises(ApprovalPending):
                deliver(order, date(2026, 3, 2))
        first, second = listed("approvals")
        assert (first["tool"], first["run"], first["arguments"]["order"]) == ("deliver", "ticket", 7)
        with pytest.raises(subprocess.CalledProcessError):
            program("approvals", "approve", first["id"], "--arguments", '{"order": "seven"}')
        program("approvals", "approve", first["id"], "--arguments", '{"order": 7, "day": "2026-04-01"}')
        program("approvals", "deny", second["id"], "--reason", "it was stolen")

        assert deliver(7, date(2026, 3, 2)) == "2026-04-01"
        outcome = harness.last_outcome()
        assert outcome and outcome.edited_arguments == {"order": 7, "day": "2026-04-01"}
        with fails("DENIED") as caught:
            deliver(8, date(2026, 3, 2))
    assert "it was stolen" in str(caught.value) and sent == [(7, date(2026, 4, 1))]


def test_a_waiting_call_runs_as_it_was_approved(folder: Path) -> None:
    harness, orders = Harness("sqlite:harness.db"), [7]

    @harness.write(identity="all", risk="confirm")
    async def pay(orders: list[int]) -> list[int]:
        return orders

    async def main() -> None:
        call = asyncio.ensure_future(pay(orders))
        await asyncio.to_thread(eventually, harness.approvals.pending)
        (request,) = harness.approvals.pending()
        orders.append(8)
        harness.approvals.approve(request.id, by="ann")
        assert await call == [7]
        with pytest.raises(ApprovalError):
            harness.approvals.deny(request.id, by="bob")

    with harness:
        asyncio.run(main())


def test_the_commands_settle_doubts(harness: Harness) -> None:
    sent = []

    @harness.write(identity=["order"], risk="auto")
    def pay(order: int) -> date:
        sent.append(order)
        if len(sent) <= 2:
            raise ConnectionResetError
        return date(2026, 1, 1)

    for order in (7, 8):
        with fails("FAILED"):
            pay(order)
    first, second = listed("ledger")
    program("ledger", "settle", first["id"], "--happened", "--result", '"2026-03-02"')
    program("ledger", "settle", second["id"], "--did-not-happen")
    assert (pay(7), pay(8)) == (date(2026, 3, 2), date(2026, 1, 1))
    assert sent == [7, 8, 8]


def test_the_review_pages_api(harness: Harness, folder: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    sent = []

    @harness.write(identity=["order"], risk="review")
    def pay(order: int, cents: int) -> str:
        sent.append(cents)
        raise ConnectionResetError

    with pytest.raises(ApprovalPending) as pending:
        pay(7, 100)
    monkeypatch.setenv("ANN_TOKEN", TOKEN)
    (folder / "harness.toml").write_text('[review]\ntoken_env = { ann = "ANN_TOKEN" }\n')
    with started(PROGRAM, "review") as page:
        (address,) = re.findall(r"http://127\.0\.0\.1:\d+", next_line(page))

        def api(route: str, body: object = None) -> Any:  # noqa: ANN401
            headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
            request = Request(f"{address}/api/{route}", json.dumps(body).encode() if body else None, headers)
            with build_opener(ProxyHandler({})).open(request) as response:
                return json.load(response)

        assert [it["id"] for it in api("requests")["requests"]] == [pending.value.request_id]
        api(f"requests/{pending.value.request_id}/approve", {"arguments": {"order": 7, "cents": 40}})
        with fails("FAILED"):
            pay(7, 100)
        (doubt,) = api("doubts")["doubts"]
        api(f"doubts/{doubt['id']}/settle", {"happened": True, "result": "receipt"})
        assert pay(7, 100) == "receipt" and sent == [40]

        page.send_signal(signal.SIGINT)
        assert page.wait(30) in (0, -signal.SIGINT)


def test_doubts_end_and_notices_are_posted_with_no_caller(folder: Path) -> None:
    notices, is_known = [], threading.Event()

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            notices.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["type"])
            self.send_response(204)
            self.end_headers()

    async def was_paid(order: int) -> bool | None:
        return is_known.is_set() or None

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with Harness("sqlite:harness.db", notify=[{"url": f"http://127.0.0.1:{server.server_port}"}]) as harness:

            @harness.write(identity=["order"], risk="auto", status_check=was_paid, timeout="500ms")
            def pay(order: int) -> None:
                raise ConnectionResetError

            with fails("FAILED"):
                pay(7)
            eventually(lambda: notices)
            is_known.set()
            eventually(lambda: len(notices) == 2)
        server.shutdown()
    assert notices == ["doubt.opened", "doubt.ended"] and listed("ledger") == []


def test_the_program_has_its_exit_codes(folder: Path) -> None:
    assert program("--version").split() == ["tower-harness", metadata.version("tower-harness")]
    for arguments, code in [(["no-such-command"], 2), (["ledger", "list"], 1), (["check", "--policy", "\udcff"], 1)]:
        done = subprocess.run([PROGRAM, *arguments], capture_output=True)
        assert done.returncode == code and b"error" in done.stderr and b"Traceback" not in done.stderr
    assert subprocess.run(["sh", "-c", '"$0" check <&- >&- 2>&-', PROGRAM]).returncode == 0


@pytest.mark.parametrize("stop", [None, signal.SIGINT, signal.SIGTERM])
def test_init_names_the_installed_program_as_the_gateway(folder: Path, stop: signal.Signals | None) -> None:
    (folder / "server.py").write_text(SERVER)
    printed = program("init", "--force", "--", sys.executable, "server.py")
    (entry,) = json.loads(printed[printed.index("{") : printed.rindex("}") + 1])["mcpServers"].values()
    assert entry["command"] == PROGRAM

    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    with started(entry["command"], *entry["args"]) as gateway:

        def send(**message: object) -> None:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=gateway.stdin, flush=True)

        send(id=1, method="initialize", params=hello)
        assert "tower-harness" in next_line(gateway)
        send(method="notifications/initialized")
        send(id=2, method="tools/call", params={"name": "find", "arguments": {}})
        assert "shipped" in next_line(gateway)
        if stop:
            gateway.send_signal(stop)
            gateway.wait(30)
        assert "Traceback" not in gateway.communicate(timeout=30)[1] and gateway.returncode == 0


def test_the_wheel_has_its_types_and_licences() -> None:
    names = {file.name for file in metadata.files("tower-harness") or []}
    assert {"py.typed", "_native.pyi", "_native.abi3.so", "LICENSE-APACHE", "LICENSE-MIT"} <= names
