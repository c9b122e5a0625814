"""The choices of `identity` and `scope` that the recipes recommend."""

import pytest
from tower_harness import Harness
from transcript import follow

Call = tuple[str, str, dict[str, object]]
ROOM: dict[str, object] = {"room": 4, "date": "May 1"}
BOOK: Call = ("a", "book_room", ROOM)
CANCEL: Call = ("a", "cancel_room", ROOM)


def pay(run: str, invoice_id: int, cents: int, note: str) -> Call:
    return run, "pay_invoice", {"invoice_id": invoice_id, "cents": cents, "note": note}


def remind(run: str, text: str) -> Call:
    return run, "send_reminder", {"invoice_id": 7, "text": text}


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ([pay("a", 7, 100, "due"), pay("b", 7, 100, "late"), pay("b", 7, 200, "due"), pay("b", 8, 100, "due")], [0, 3]),
        ([remind("a", "Please pay."), remind("a", "It is due."), remind("b", "Please pay.")], [0, 2]),
        ([BOOK, BOOK, CANCEL, BOOK, CANCEL], [0, 2, 3, 4]),
        ([("a", "click", {"button": "Next"})] * 2, [0, 1]),
    ],
)
def test_which_calls_reach_the_tool(calls: list[Call], expected: list[int]) -> None:
    follow("docs/recipes.md")
    sent: list[int] = []
    with Harness.from_file("choices.toml") as harness:
        for _, tool, arguments in calls:
            harness.adopt(tool, "", {"type": "object", "properties": {name: {} for name in arguments}})
        for place, (run, tool, arguments) in enumerate(calls):
            harness.call(tool, arguments, run=run, body=lambda *_, place=place: sent.append(place))
    assert sent == expected
