"""Kills the Restate example while the bank holds its requests, and then counts the charges.

usage: kill.py RESTATE_SERVER EXAMPLE POLICY
"""

import json
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

SERVER, EXAMPLE, POLICY = sys.argv[1:]
EACH = 10
# For each kind of order: its handler, and the charges that it must end with.
KINDS = {
    "alone": ("alone", 2),  # charged before the kill
    "charged": ("with_ledger", 1),  # the same
    "lost": ("with_ledger", 1),  # its first request never reached the books
    "obscure": ("with_ledger", 1),  # charged, but for a while the bank cannot say so
}
ORDERS = [f"{kind}-{number}" for kind in KINDS for number in range(EACH)]
OBSCURE_FOR = 15
LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Books:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.seen: set[str] = set()
        self.charges: Counter[str] = Counter()
        self.killed = threading.Event()
        self.killed_at = float("inf")

    def charge(self, order: str) -> bool:
        """Says whether the request is answered. An order's first is not."""
        with self.lock:
            is_first = order not in self.seen
            self.seen.add(order)
            self.charges[order] += not (is_first and order.startswith("lost"))
        return not is_first

    def find(self, order: str) -> dict[str, Any]:
        if order.startswith("obscure") and time.monotonic() < self.killed_at + OBSCURE_FOR:
            return {"applied": None}
        return {"applied": self.charges[order] > 0, "result": {"receipt": order}}


books = Books()


class Bank(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        order = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["order"]
        if self.path == "/find_charge":
            self.answer(books.find(order))
        elif books.charge(order):
            self.answer({"receipt": order})
        else:
            books.killed.wait(60)

    def answer(self, value: dict[str, Any]) -> None:
        body = json.dumps(value).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


class BankServer(ThreadingHTTPServer):
    request_queue_size = 4 * len(ORDERS)


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def post(port: int, path: str, value: object, timeout: float) -> object:
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", json.dumps(value).encode(), headers)
    with LOOPBACK.open(request, timeout=timeout) as response:
        return json.load(response)


def wait_until(is_so: Callable[[], object], fault: str) -> None:
    deadline, last = time.monotonic() + 90, None
    while time.monotonic() < deadline:
        try:
            if is_so():
                return
        except OSError as error:
            last = error
        time.sleep(0.1)
    sys.exit(f"{fault} ({last})")


def start(stack: ExitStack, folder: Path, *command: str) -> subprocess.Popen[bytes]:
    process = stack.enter_context(subprocess.Popen(command, cwd=folder))
    stack.callback(process.kill)
    return process


def main(stack: ExitStack) -> None:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    clients = stack.enter_context(ThreadPoolExecutor(len(ORDERS)))
    bank = BankServer(("127.0.0.1", 0), Bank)
    threading.Thread(target=bank.serve_forever, daemon=True).start()
    node, admin, ingress, service = free_ports(4)
    (folder / "restate.toml").write_text(f"""
        disable-telemetry = true
        listen-mode = "tcp"
        bind-ip = "127.0.0.1"
        advertised-host = "127.0.0.1"
        bind-address = "127.0.0.1:{node}"
        admin.bind-address = "127.0.0.1:{admin}"
        ingress.bind-address = "127.0.0.1:{ingress}"
        default-num-partitions = 1
        log-filter = "error,octocrab=off"
    """)
    start(stack, folder, SERVER, "--no-logo", "--config-file", "restate.toml")
    policy = str(shutil.copy(POLICY, folder))
    example = EXAMPLE, policy, f"127.0.0.1:{service}", f"http://127.0.0.1:{bank.server_port}"
    worker = start(stack, folder, *example)
    wait_until(lambda: post(admin, "/deployments", {"uri": f"http://127.0.0.1:{service}"}, 10), "no deployment")
    wait_until(
        lambda: "Checkout" in LOOPBACK.open(f"http://127.0.0.1:{ingress}/restate/health").read().decode(), "no ingress"
    )

    def check_out(order: str) -> float:
        """Asks once, and gives the time from the kill to the answer."""
        handler, _ = KINDS[order.split("-")[0]]
        receipt = post(ingress, f"/Checkout/{handler}", order, 240)
        assert receipt == {"receipt": order}, (order, receipt)
        return time.monotonic() - books.killed_at

    answers = {order: clients.submit(check_out, order) for order in ORDERS}
    wait_until(lambda: len(books.seen) == len(ORDERS), "some orders never reached the bank")
    worker.kill()
    assert worker.wait() == -signal.SIGKILL, "the worker ended by itself"
    books.killed_at = time.monotonic()
    books.killed.set()
    start(stack, folder, *example)

    times = {order: answer.result() for order, answer in answers.items()}
    for kind, (handler, expected) in KINDS.items():
        orders = [order for order in ORDERS if order.startswith(kind)]
        charges, slowest = [books.charges[order] for order in orders], max(times[order] for order in orders)
        print(
            f"{kind}, by {handler}: {EACH} orders, {sum(charges)} charges, all finished {slowest:.1f} s after the kill"
        )
        assert charges == [expected] * EACH, f"{kind}: {charges}"


with ExitStack() as resources:
    main(resources)
