"""The Stripe recipe, with Stripe's own client and a stand-in for its API on loopback."""

import json
import runpy
import threading
from collections.abc import Iterator
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs

import pytest
import stripe
from tower_harness import Harness, Outcome
from transcript import follow


class Api(HTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Refunds)
        self.refunds: dict[str, dict[str, list[str]]] = {}
        # What meets the next requests: an error's status, or None for a reply that is lost.
        self.faults: list[int | None] = []


class Refunds(BaseHTTPRequestHandler):
    server: Api

    def do_POST(self) -> None:
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        status = self.server.faults.pop(0) if self.server.faults else 200
        if status not in (200, None):
            self.reply(status, {"error": {"type": "invalid_request_error", "message": "Refused."}})
        elif self.server.refunds.setdefault(self.headers["Idempotency-Key"], form) != form:
            self.reply(400, {"error": {"type": "idempotency_error", "message": "Other parameters."}})
        elif status:
            self.reply(status, {"object": "refund", "id": "re_1", "status": "succeeded"})

    def reply(self, status: int, body: object) -> None:
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@pytest.fixture
def api() -> Iterator[Api]:
    with Api() as server:
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture
def harness(api: Api, monkeypatch: pytest.MonkeyPatch) -> Iterator[Harness]:
    client = partial(stripe.StripeClient, base_addresses={"api": f"http://127.0.0.1:{api.server_port}"})
    monkeypatch.setattr(stripe, "StripeClient", client)
    monkeypatch.setenv("STRIPE_API_KEY", "sk_test_local")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    follow("docs/recipes.md")
    with runpy.run_path("refunds.py")["harness"] as harness:
        yield harness


def refund(harness: Harness, payment: str = "pi_a", cents: int = 1000, note: str = "broken", run: str = "1") -> Outcome:
    return harness.call("issue_refund", {"payment_intent": payment, "cents": cents, "note": note}, run=run, wait=False)


def test_a_lost_reply_and_a_rate_limit_need_no_second_call(api: Api, harness: Harness) -> None:
    api.faults = [429, None]
    assert refund(harness).text == "Refund re_1 is succeeded."
    assert len(api.refunds) == 1


def test_a_rewording_resends_the_first_arguments(api: Api, harness: Harness) -> None:
    api.faults = [None] * 3
    assert refund(harness).failure
    assert refund(harness, note="damaged").value == "Refund re_1 is succeeded."
    assert [form["metadata[note]"] for form in api.refunds.values()] == [["broken"]]


def test_each_payment_is_refunded_once_in_all_tickets(api: Api, harness: Harness) -> None:
    refund(harness)
    assert refund(harness, run="2").replayed
    refund(harness, payment="pi_A")
    assert [form["payment_intent"] for form in api.refunds.values()] == [["pi_a"], ["pi_A"]]


def test_a_refusal_leaves_no_doubt(api: Api, harness: Harness) -> None:
    api.faults = [400]
    assert (failure := refund(harness).failure) and failure.class_ == "fatal"
    refund(harness, cents=900)
    assert [form["amount"] for form in api.refunds.values()] == [["900"]]


def test_a_large_refund_waits(api: Api, harness: Harness) -> None:
    assert (failure := refund(harness, cents=5000).failure) and failure.code == "APPROVAL_PENDING"
    assert not api.refunds
