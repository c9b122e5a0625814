"""What a thread or a task knows of the run and the attempt that it is in."""

from __future__ import annotations

import os
from contextvars import Context, ContextVar
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from . import _native

if TYPE_CHECKING:
    from ._harness import Harness
    from ._outcome import Outcome
    from ._process import Process
    from ._run import Run


@dataclass(slots=True)
class Entry:
    """One `with harness.run(...)`, and those around it."""

    run: Run
    outer: Entry | None
    is_from_parent: bool = False
    """It was entered before this process forked. A pool's worker outlives it, and goes on to work for other runs."""


@dataclass(slots=True)
class Frame:
    """The attempt that this code is the function of."""

    attempt: _native.Attempt
    process: Process
    harness: Harness
    # In an adapter's body, the tool's arguments. The tool's decorated function is then not guarded a second time.
    arguments: dict[str, Any] | None


entries: ContextVar[Entry | None] = ContextVar("tower_harness.entries", default=None)
frames: ContextVar[Frame | None] = ContextVar("tower_harness.frames", default=None)
outcomes: ContextVar[Outcome | None] = ContextVar("tower_harness.outcomes", default=None)
_UNSET = object()


def entry_of(harness: Harness) -> Entry | None:
    entry = entries.get()
    while entry and entry.run._harness is not harness:
        entry = entry.outer
    return entry


def run_of(harness: Harness) -> Run | None:
    entry = entry_of(harness)
    return entry.run if entry and not entry.is_from_parent else None


def without(run: Run, entry: Entry | None) -> Entry | None:
    """Takes out the innermost entry of `run`. Generators that take turns need not leave theirs in order."""
    if entry is None:
        return None
    return entry.outer if entry.run is run else replace(entry, outer=without(run, entry.outer))


def _after_fork_in_child() -> None:
    entry = entries.get()
    while entry:
        entry.is_from_parent = bool(entry.run.id or entry.run.caller)
        entry = entry.outer


def take_changes(before: Context, after: Context) -> None:
    """Sets the variables that a function has set, as a plain call of it would have."""
    for variable, value in after.items():
        if variable not in (entries, frames) and before.get(variable, _UNSET) is not value:
            variable.set(value)


def progress() -> None:
    """Says that the guarded function which calls this is getting on, so that its `timeout` starts again."""
    frame = frames.get()
    if frame and frame.process.is_current:
        frame.attempt.progress()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
