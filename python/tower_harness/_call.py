"""One call: starting it, waiting for it, and reading its answer."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from contextvars import copy_context
from inspect import BoundArguments
from typing import TYPE_CHECKING, Any

from pydantic_core import from_json

from . import _context, _native, _process
from ._attempt import Attempt, Result
from ._errors import Failure, failure_of
from ._function import Function
from ._outcome import Outcome

if TYPE_CHECKING:
    from ._harness import Harness
    from ._run import Run

Body = Callable[[str, dict[str, Any]], object]
_SECONDS_TO_CANCEL = 1


class Call:
    """Rust reads the attributes of the first group when the call starts."""

    call_id: str | None = None
    waits = True
    only_asks = False
    is_async = False
    is_inline = False
    has_attachment = False
    parent: _native.Attempt | None = None

    function: Function | None = None
    bound: BoundArguments | None = None
    body: Body | None = None
    loop: asyncio.AbstractEventLoop | None = None
    _started: _native.Call | None = None
    _fatal: BaseException | None = None

    def __init__(self, harness: Harness, run: Run, name: str, arguments: str) -> None:
        self.harness, self.run, self.name, self.arguments = harness, run, name, arguments
        self.run_id, self.caller, self.turn = run._id, run.caller, run.turn
        self.owner = next(_process.numbers)
        self.process, self._engine = harness._running()
        # Or each failure would keep the one before it alive, through its traceback.
        _context.outcomes.set(None)
        self.context = copy_context()
        self.attempts: list[Attempt] = []
        self.results: dict[int, Result] = {}
        self.errors: dict[str, BaseException] = {}
        frame = _context.frames.get()
        if frame and frame.process is self.process:
            self.parent = frame.attempt

    def function_for(self, tool: str) -> Function | None:
        """`None` if the call's body is to run it."""
        if tool == self.name:
            return self.function
        function = self.harness._functions.get(tool)
        # Only a framework can give a status check or a fallback what it injects.
        return None if function and self.body and function.needs_attachment else function

    @property
    def attached(self) -> dict[str, object]:
        """The arguments that are outside the schema, such as `self`. A status check or a fallback gets them too."""
        if self.function is None or self.bound is None:
            return {}
        return {name: it for name, it in self.bound.arguments.items() if name in self.function.attached}

    def run_here(self, attempt: _native.Attempt) -> None:
        Attempt(self, attempt).run()

    def dispatch(self, native: _native.Attempt) -> _process.Chore | None:
        """Gives the attempt to a worker, or says what the caller's loop must do."""
        attempt = Attempt(self, native)
        if attempt.is_async and self.loop:
            return self.loop, attempt.start_task
        self.process.give_to_worker(native)
        return None

    def give_up(self, error: BaseException) -> None:
        """The function has raised such a thing as `SystemExit`, which its caller must get as it is."""
        self._fatal = error
        if self._started:
            self._started.leave()

    def _start(self) -> _native.Call:
        # A daemon thread would be frozen in the middle of its call, and leave a needless doubt.
        if self.process.is_exiting and not self.parent and threading.current_thread().daemon:
            raise RuntimeError("no call can begin in a daemon thread while the interpreter exits")
        self._started = self._engine.start(self)
        return self._started

    def wait(self) -> _native.Outcome:
        self.process.calls[self.owner] = self
        answer = None
        try:
            native = self._start()
            while answer is None:
                event = native.wait()
                if isinstance(event, _native.Outcome):
                    answer = event
                elif event and (attempt := Attempt(self, event)).is_async:
                    self.process.give_to_worker(event)
                elif event:
                    attempt.run()
                    if self._fatal:
                        raise self._fatal
                if not self.process.is_current:
                    raise RuntimeError("this call belongs to the process that forked")
            return answer
        finally:
            self._end(is_answered=answer is not None)

    async def await_(self) -> _native.Outcome:
        self.is_async, self.loop = True, asyncio.get_running_loop()
        self.harness._loop = self.loop
        self._answer: asyncio.Future[_native.Outcome] = self.loop.create_future()
        self.process.calls[self.owner] = self
        try:
            self._start()
            answer = await self._answer
        except BaseException as error:
            self._end(is_answered=False)
            if isinstance(error, asyncio.CancelledError):
                # As in a plain call, the function cleans up before its caller goes on.
                tasks = [task for it in self.attempts if (task := it.cancel()) and not task.done()]
                if tasks:
                    await asyncio.wait(tasks, timeout=_SECONDS_TO_CANCEL)
            raise
        self._end(is_answered=True)
        return answer

    def deliver(self, answer: _native.Outcome) -> None:
        if not self._answer.done():
            self._answer.set_result(answer)

    def _end(self, is_answered: bool) -> None:
        del self.process.calls[self.owner]
        if self._started and not is_answered and self.process.is_current:
            self._started.leave()

    def outcome(self, answer: _native.Outcome) -> Outcome:
        if self._fatal:
            raise self._fatal
        value = failure = None
        if refusal := answer.failure():
            failure = failure_of(refusal, self.errors.get(self.name))
        elif (attempt := answer.attempt) is not None:
            value = self.results[attempt].value
            _context.take_changes(self.context, self.results[attempt].context)
        else:
            value, failure = self._stored(answer.json)
        # They refer to this call, and would keep it and its arguments until the next collection.
        self.attempts, self.errors = [], {}
        outcome = Outcome(answer, value, failure)
        _context.outcomes.set(outcome)
        return outcome

    def _stored(self, json: str | None) -> tuple[object, Failure | None]:
        signature = self.function.signature if self.function else None
        if signature and signature.returns_nothing:
            return None, None
        cause = None
        try:
            if json is not None:
                return signature.result().decode(json) if signature else from_json(json), None
        except Exception as error:
            cause = error
        message = f"`{self.name}` has succeeded, but what is kept of its result does not fit its return type"
        return None, failure_of(_native.Failure.result_unavailable(message), cause)
