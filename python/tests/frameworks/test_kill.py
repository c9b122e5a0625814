"""An agent is killed after the bank has paid and before it hears of it, and is then resumed."""

import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest


class Bank(ThreadingHTTPServer):
    """Pays every request, and never answers the first."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Teller)
        self.paid: list[str] = []
        self.has_paid, self.is_closing = threading.Event(), threading.Event()


class Teller(BaseHTTPRequestHandler):
    server: Bank

    def do_POST(self) -> None:
        self.server.paid.append(self.path)
        if self.server.has_paid.is_set():
            self.do_GET()
        else:
            self.server.has_paid.set()
            self.server.is_closing.wait()

    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"%d" % self.server.paid.count(self.path))


@pytest.fixture
def bank() -> Iterator[Bank]:
    with Bank() as bank:
        threading.Thread(target=bank.serve_forever).start()
        yield bank
        bank.is_closing.set()
        bank.shutdown()


@pytest.mark.parametrize(
    ("mode", "payments", "read"),
    [("alone", 2, "Refunded."), ("guarded", 1, "Error IN_PROGRESS"), ("checked", 1, "Refunded.")],
)
def test_a_resumed_agent_pays_twice_only_alone(bank: Bank, tmp_path: Path, mode: str, payments: int, read: str) -> None:
    script = Path(__file__).with_name("killed_agent.py")
    command = [sys.executable, str(script), str(tmp_path), str(bank.server_port), mode]
    with subprocess.Popen(command) as agent:
        has_paid = bank.has_paid.wait(120)
        agent.kill()
    assert has_paid and agent.returncode == -signal.SIGKILL

    resumed = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=120, check=True)
    assert read in resumed.stdout
    assert bank.paid == ["/refunds/7"] * payments
