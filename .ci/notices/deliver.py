"""Kills gateways while notices are due. The arguments are the program, and the stores to do that on."""

import base64
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from standardwebhooks.webhooks import Webhook

PROGRAM = sys.argv[1]
KEYS = [base64.b64encode(os.urandom(length)).decode() for length in (24, 64)]
HOOK = "/services/a-secret-path"
ORDER = "a-private-order"
POLICY = """
store.url = "{store}"
approval.wait = "0s"
review.url = "https://ops.example/review"
notify = [{{ url_env = "HOOK_URL", secret_env = "HOOK_SECRET" }}]
servers.till = {{ command = "{python}", args = ["{till}"], cwd = "." }}

[tools.refund]
effect = "write"
risk = "review"
rules = [{{ when = "args.cents < 5000", risk = "auto" }}]
identity = "all"
timeout = "5m"
"""


def until(what: str, holds: Callable[[], object]) -> None:
    for _ in range(2400):
        if holds():
            return
        time.sleep(0.05)
    raise TimeoutError(what)


class Receiver(ThreadingHTTPServer):
    """Refuses connections until it is started, and answers only while `answering` is set."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server_bind()
        self.posts: list[tuple[str, Any]] = []
        self.answering = threading.Event()

    def start(self) -> None:
        self.server_activate()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def wait_for(self, kind: str, count: int = 1) -> list[tuple[str, Any]]:
        def found() -> list[tuple[str, Any]]:
            return [post for post in self.posts if post[1]["type"] == kind]

        until(f"{count} of {kind}", lambda: len(found()) >= count)
        return found()


class Handler(BaseHTTPRequestHandler):
    server: Receiver

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        assert self.path == HOOK and ORDER.encode() not in body
        notices = [Webhook(f"whsec_{key}").verify(body, dict(self.headers)) for key in KEYS]
        is_answered = self.server.answering.is_set()
        self.server.posts.append((self.headers["webhook-id"], notices[0]))
        if not is_answered:
            self.server.answering.wait(60)
            return
        self.send_response(204)
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


class Gateway:
    def __init__(self, folder: Path, receiver: Receiver, cleanup: contextlib.ExitStack) -> None:
        secrets = {
            "HOOK_URL": f"http://127.0.0.1:{receiver.server_port}{HOOK}",
            "HOOK_SECRET": " ".join(f"whsec_{key}" for key in KEYS),
        }
        with open(folder / "log", "a") as log:
            self.process = subprocess.Popen(
                [PROGRAM, "gateway"],
                cwd=folder,
                env={**os.environ, **secrets, "RUST_LOG": "trace"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        cleanup.callback(self.kill)

    def send(self, cents: int) -> None:
        meta = {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
            "tower-harness/run": "ticket",
        }
        params = {"name": "refund", "arguments": {"order": ORDER, "cents": cents}, "_meta": meta}
        request = {"jsonrpc": "2.0", "id": time.monotonic_ns() % 10**9, "method": "tools/call", "params": params}
        print(json.dumps(request), file=self.process.stdin, flush=True)

    def refund(self, cents: int) -> dict[str, str]:
        """Gives the result's `_meta`."""
        self.send(cents)
        assert self.process.stdout
        return dict(json.loads(self.process.stdout.readline())["result"].get("_meta", {}))

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


def story(folder: Path, cleanup: contextlib.ExitStack) -> None:
    def operate(*command: str) -> None:
        subprocess.run([PROGRAM, *command], cwd=folder, check=True, stdout=subprocess.DEVNULL)

    receiver, books, log = Receiver(), folder / "books", folder / "log"

    # While the receiver is down, a request opens, and a gateway is killed in the middle of a write.
    first = Gateway(folder, receiver, cleanup)
    assert "tower-harness/code" not in first.refund(4999)
    request = first.refund(5000)["tower-harness/request-id"]
    until("a failed post", lambda: "a notice will be posted again" in log.read_text())
    first.send(1)
    until("the write", lambda: books.read_text().split() == ["4999", "1"])
    first.kill()

    # The next is killed in the middle of its post.
    receiver.start()
    second = Gateway(folder, receiver, cleanup)
    receiver.wait_for("request.opened")
    second.kill()

    receiver.answering.set()
    fleet = [Gateway(folder, receiver, cleanup) for _ in range(2)]
    lost, opened = receiver.wait_for("request.opened", 2)
    assert lost == opened and opened[1]["id"] == request and opened[1]["link"] in opened[1]["text"]

    # The operator's commands have neither the URL nor the secret.
    operate("approvals", "approve", request, "--by", "ann")
    [(_, decided)] = receiver.wait_for("request.decided")
    assert (decided["id"], decided["verdict"], decided["by"]) == (request, "approved", "ann")
    assert not any("tower-harness/code" in gateway.refund(5000) for gateway in fleet)

    doubt = receiver.wait_for("doubt.opened")[0][1]
    operate("ledger", "settle", doubt["id"], "--happened", "--by", "bo")
    [(_, ended)] = receiver.wait_for("doubt.ended")
    assert (ended["id"], ended["happened"], ended["by"]) == (doubt["id"], True, "bo")

    time.sleep(2)
    assert len({name for name, _ in receiver.posts}) == 4 and len(receiver.posts) == 5, receiver.posts
    assert books.read_text().split() == ["4999", "1", "5000"]
    assert not [secret for secret in [HOOK, ORDER, *KEYS] if secret in log.read_text()]


def check(store: str) -> None:
    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        till = Path(__file__).resolve().with_name("till.py")
        (folder / "harness.toml").write_text(POLICY.format(store=store, python=sys.executable, till=till))
        try:
            story(folder, cleanup)
        except BaseException:
            print((folder / "log").read_text()[-5000:])
            raise
    print(f"Every notice came on {store.split(':')[0]}, with signatures that hold.")


with ThreadPoolExecutor() as pool:
    list(pool.map(check, sys.argv[2:]))
