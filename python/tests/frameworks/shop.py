"""Tools that count their own effects, and the policies for them."""

import threading
import time
from typing import Any

from scripted import Made

AUTO = {"effect": "write", "risk": "auto", "identity": ["order_id"], "free_text": ["reason"]}
REVIEW = AUTO | {"risk": "review"}
READ = {"effect": "read", "risk": "auto"}
LATE = {"issue_refund": AUTO | {"timeout": "1s"}, "wait": READ}
WAIT: Made = ("wait", {"seconds": 1})


def refund(order_id: int = 7, cents: int = 1000, reason: str = "broken") -> Made:
    return "issue_refund", {"order_id": order_id, "cents": cents, "reason": reason}


class Shop:
    def __init__(self) -> None:
        self.paid: list[tuple[int, int]] = []
        self.reasons: list[str] = []
        self.after_paying: Exception | None = None

    def pay(self, order_id: int, cents: int, reason: str = "") -> str:
        self.paid.append((order_id, cents))
        self.reasons.append(reason)
        if self.after_paying:
            raise self.after_paying
        return f"Refunded {cents} cents."

    @property
    def tool(self) -> Any:
        def issue_refund(order_id: int, cents: int, reason: str) -> str:
            """Refunds an order."""
            return self.pay(order_id, cents, reason)

        return issue_refund


class LateShop(Shop):
    """Pays only once the model has called `wait`, and so after the refund's deadline."""

    def __init__(self) -> None:
        super().__init__()
        self._may_pay = threading.Event()

    def pay(self, order_id: int, cents: int, reason: str = "") -> str:
        self._may_pay.wait(60)
        return super().pay(order_id, cents, reason)

    @property
    def waiter(self) -> Any:
        def wait(seconds: int) -> str:
            """Waits."""
            self._may_pay.set()
            time.sleep(seconds)
            return "Waited."

        return wait

    def assert_recorded(self, answers: list[str]) -> None:
        """For the answers to a refund, `WAIT` and the refund again."""
        late, _, repeat = answers
        assert late.startswith("Error TIMEOUT")
        assert repeat.startswith("REPLAYED") and repeat.endswith("Refunded 1000 cents.")
        assert self.paid == [(7, 1000)]
