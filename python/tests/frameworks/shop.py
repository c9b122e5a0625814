"""Tools that count their own effects, and the policies for them."""

from typing import Any

from scripted import Made

AUTO = {"effect": "write", "risk": "auto", "identity": ["order_id"], "free_text": ["reason"]}
REVIEW = AUTO | {"risk": "review"}
READ = {"effect": "read", "risk": "auto"}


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
