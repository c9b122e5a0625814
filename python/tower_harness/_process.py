"""The threads of a process, and what becomes of them at a fork and at exit."""

from __future__ import annotations

import atexit
import itertools
import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from . import _native

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from ._call import Call
    from ._harness import Harness

    Chore = tuple[AbstractEventLoop, Callable[[], None]]

PATIENCE = 5
"""The seconds that a write which is still running gets, at exit or when its harness is closed."""
_IDLE_WORKER_SECONDS = 60

log = logging.getLogger("tower_harness")
numbers = itertools.count()


class Process:
    """One thread takes the native hub's events to their event loops, and workers run the plain functions."""

    def __init__(self) -> None:
        self.hub = _native.Hub()
        self.hub.set_log_level(log.getEffectiveLevel())
        self.is_current = True
        self.is_exiting = False
        self.calls: dict[int, Call] = {}
        self.harnesses: WeakValueDictionary[int, Harness] = WeakValueDictionary()
        self.cancellations: dict[int, Callable[[], None]] = {}
        # A child keeps its parent's engines, and never touches them.
        self.inherited: list[object] = []
        self._first_thread = threading.get_native_id()
        dispatcher = threading.Thread(target=self._dispatch, name="tower-harness-events", daemon=True)
        dispatcher.start()
        if dispatcher.native_id == self._first_thread:
            raise RuntimeError("a harness needs real threads: do not let gevent or eventlet patch `threading`")

    def give_to_worker(self, attempt: _native.Attempt) -> None:
        if self.hub.offer(attempt):
            return
        try:
            threading.Thread(target=self._work, args=([attempt],), name="tower-harness-tool", daemon=True).start()
        except RuntimeError as error:
            attempt.fail("unavailable", f"no thread could be started for it: {error}")

    def _call_of(self, attempt: _native.Attempt) -> Call | None:
        call = self.calls.get(attempt.owner)
        if call is None and (harness := self.harnesses.get(attempt.owner)):
            return harness._unattended_call()
        return call

    def _work(self, first: list[_native.Attempt]) -> None:
        attempt: _native.Attempt | None = first.pop()
        while attempt:
            if call := self._call_of(attempt):
                call.run_here(attempt)
            # An idle thread must keep nothing alive.
            call = attempt = None
            attempt = self.hub.next_attempt(_IDLE_WORKER_SECONDS) if self.is_current else None

    def _dispatch(self) -> None:
        # A green thread would block every other.
        while threading.get_native_id() != self._first_thread:
            self.handle_events(seconds=1)
            self.hub.set_log_level(log.getEffectiveLevel())

    def handle_events(self, seconds: int) -> None:
        # Waking a loop takes a system call, so each is woken once for all that it has to do.
        chores: dict[AbstractEventLoop, list[Callable[[], None]]] = {}
        for event in self.hub.events(seconds):
            try:
                if chore := self._handle(event):
                    chores.setdefault(chore[0], []).append(chore[1])
            except Exception:
                # Every call needs this thread. An attempt that is dropped here counts as not sent.
                log.exception("an event could not be handled")
        for loop, callbacks in chores.items():
            with suppress(RuntimeError):  # The loop is closed.
                loop.call_soon_threadsafe(_call_each, callbacks)

    def _handle(
        self, event: _native.Attempt | _native.Outcome | _native.Interruption | _native.LogRecord
    ) -> Chore | None:
        if isinstance(event, _native.Attempt):
            if call := self._call_of(event):
                return call.dispatch(event)
        elif isinstance(event, _native.Outcome):
            if (call := self.calls.get(event.owner)) and call.loop:
                return call.loop, partial(call.deliver, event)
        elif isinstance(event, _native.Interruption):
            if cancel := self.cancellations.get(event.attempt):
                cancel()
        else:
            log.log(event.level, "%s", event.message)
        return None


def _call_each(callbacks: list[Callable[[], None]]) -> None:
    for callback in callbacks:
        callback()


_current: Process | None = None
_parents: list[Process] = []
lock = threading.RLock()
"""Held while a process, an engine or a tool is made, and across a fork."""


def current() -> Process:
    global _current
    with lock:
        if _current is None:
            _current = Process()
        return _current


def _before_fork() -> None:
    lock.acquire()
    if _current:
        _current.hub.pause()


def _after_fork_in_parent() -> None:
    if _current:
        _current.hub.resume()
    lock.release()


def _after_fork_in_child() -> None:
    global _current
    if _current:
        _current.is_current = False
        _current.inherited.extend(harness._engine for harness in _current.harnesses.values())
        _parents.append(_current)
        _current = None
    lock.release()


@atexit.register
def _wind_up() -> None:
    if _current:
        _current.is_exiting = True
        try:
            _current.hub.wind_up(PATIENCE)
        except KeyboardInterrupt:
            _current.hub.wind_up(0)
        _current.handle_events(seconds=0)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)
