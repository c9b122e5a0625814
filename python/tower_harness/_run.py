"""One task or conversation of an agent."""

from __future__ import annotations

import json
import threading
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING

from typing_extensions import Self

from . import _context, _native
from ._errors import failure_of

if TYPE_CHECKING:
    from ._harness import Harness


@dataclass(frozen=True)
class ReportedCall:
    """A call in a `RunReport`."""

    tool: str
    id: str | None
    """The model's id for the call."""
    replayed: bool
    record: str | None
    """If the call ended in doubt, the id by which an operator settles it."""


@dataclass(frozen=True)
class RunReport:
    """How a run ended. `str()` gives it in a few lines for a person."""

    run: str
    stop: str | None
    """Why the harness stopped the run, if it did."""
    done: list[ReportedCall]
    in_doubt: list[ReportedCall]
    steps: int
    retries: int
    tokens: int
    cost: float
    text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text


class Run:
    """The guarded calls inside `with run:` belong to it. Any number of threads and tasks may enter it."""

    def __init__(self, harness: Harness, id: str | None, caller: str | None = None, turn: str | None = None) -> None:
        if id is not None and (not isinstance(id, str) or not id):
            raise ValueError("a run's id is text, and is not empty")
        self._harness, self._id, self.caller, self.turn = harness, id, caller, turn
        self._threads: list[threading.Thread] = []

    @property
    def id(self) -> str:
        """Empty for `harness.run(None)`."""
        return self._id or ""

    def __enter__(self) -> Self:
        _context.entries.set(_context.Entry(self, _context.entries.get()))
        if self._id:
            self._threads.append(threading.current_thread())
            self._harness._open_runs.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        # A generator may be resumed in another thread or context than the one that it entered in.
        entry = _context.entries.get()
        if entry and entry.run is self:
            _context.entries.set(entry.outer)
        if self._id:
            self._harness._open_runs.remove(self)
            thread = threading.current_thread()
            self._threads.remove(thread if thread in self._threads else self._threads[0])

    def user_input(self) -> None:
        """Reports a new message from the user. The budgets of steps and time and the search for loops start afresh."""
        self._do("user_input")

    def admit(self) -> None:
        """Raises a `Failure` if the run can afford no more work outside the tools, such as a model call."""
        self._do("admit")

    def charge(self, tokens: int, cost: float = 0.0) -> None:
        """Counts a model call against `max_tokens` and `max_cost`."""
        self._do("charge", tokens, cost)

    def cancel(self) -> None:
        """Refuses every later call. Those in flight go on to their end."""
        self._do("cancel")

    def finish(self) -> RunReport:
        """Reports what was done, what is in doubt, and why the run ended."""
        report = json.loads(self._do("finish") or "")
        for key in ("done", "in_doubt"):
            report[key] = [ReportedCall(*(call[it.name] for it in fields(ReportedCall))) for call in report[key]]
        return RunReport(*(report[it.name] for it in fields(RunReport)))

    def _do(self, verb: str, tokens: int = 0, cost: float = 0.0) -> str | None:
        answer = self._harness._started().run(self.id, self.caller, verb, tokens, cost)
        if isinstance(answer, _native.Failure):
            raise failure_of(answer)
        return answer

    def __repr__(self) -> str:
        return f"<Run {self._id!r}>"
