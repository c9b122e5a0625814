"""One task or conversation of an agent."""

from __future__ import annotations

import json
import sys
import threading
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING

from typing_extensions import Self

from . import _context, _native
from ._errors import PolicyError, failure_of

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
        if not all(it is None or isinstance(it, str) for it in (caller, turn)):
            raise ValueError("a run's caller and turn are text")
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
        _context.entries.set(_context.without(self, _context.entries.get()))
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


def refuse_lost_run(harness: Harness, tool: str) -> None:
    """For a write with no run. If it has lost one, it would be another action than the run's, and be made twice."""
    if entry := _context.entry_of(harness):
        raise PolicyError(
            f"`{tool}` was not called: this process was forked in the run {entry.run._id!r}, and may since have been "
            "given another run's work. Enter the run here too, with `with harness.run(id):`, "
            "or say that the call has none, with `with harness.run(None):`"
        )
    thread = threading.current_thread()
    if thread is threading.main_thread():
        return
    # The tasks of an event loop share a thread, and each has its own run or none.
    has_tasks = "asyncio" in sys.modules and sys.modules["asyncio"]._get_running_loop()
    for run in tuple(harness._open_runs):
        if any(not has_tasks if other is thread else other.is_alive() for other in tuple(run._threads)):
            raise PolicyError(
                f"`{tool}` was not called: this code is in no run, while {run.id!r} is open. A thread does not inherit "
                "a run, nor does a generator keep one if a thread pool resumes it. Enter it here too, with "
                "`with run:`, or say that the call has none, with `with harness.run(None):`"
            )
