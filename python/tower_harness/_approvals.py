"""The calls that wait for a person."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from ._harness import Harness


@dataclass(frozen=True)
class Request:
    """One question about one set of arguments. A model wrote its summary and arguments, so show them as text."""

    id: str
    tool: str
    risk: Literal["confirm", "review"]
    run: str | None
    caller: str | None
    summary: str = field(repr=False)
    arguments: dict[str, Any] = field(repr=False)
    editable: bool
    status: Literal["pending", "denied", "approved", "running", "in_doubt", "used"]
    notice: str | None
    """What the person must be told besides, such as that the same call has run before."""


class Approvals:
    """Each method blocks for as long as the store takes. A decision that cannot be made raises `ApprovalError`."""

    def __init__(self, harness: Harness) -> None:
        self._harness = harness

    def pending(self) -> list[Request]:
        """The requests that nobody has decided, oldest first."""
        return [_request(it) for it in self._harness._started().pending()]

    def get(self, id: str) -> Request:
        """One request, whether or not it is decided."""
        return _request(self._harness._started().request(id))

    def approve(self, id: str, *, by: str) -> None:
        """Lets the call run once."""
        self._harness._started().approve(id, by, None)

    def edit(self, id: str, arguments: Mapping[str, object], *, by: str) -> None:
        """Lets the call run once, with `arguments` in place of all of its own."""
        from ._json import ANY

        self._harness._started().approve(id, by, ANY.encode(dict(arguments)))

    def deny(self, id: str, *, by: str, reason: str = "") -> None:
        """Refuses the call and its rewordings. The caller is told the reason."""
        self._harness._started().deny(id, by, reason)


def _request(text: str) -> Request:
    request = json.loads(text)
    return Request(*(request[it.name] for it in fields(Request)))
