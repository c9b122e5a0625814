"""Running a function for one attempt, and telling Rust how that ended."""

from __future__ import annotations

import asyncio
import inspect
import json
import sys
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context, copy_context
from typing import TYPE_CHECKING, Any

from pydantic_core import from_json

from . import _context, _native
from ._errors import Failure, ToolError
from ._function import Function, is_async
from ._json import ANY

if TYPE_CHECKING:
    from ._call import Call

_LONGEST_DESCRIPTION = 4000


class Attempt:
    def __init__(self, call: Call, native: _native.Attempt) -> None:
        self._call, self._native = call, native
        self._function: Function | None = call.function_for(native.tool)
        self._task: asyncio.Task[None] | None = None
        self._is_cancelled = False
        target = self._function.plain if self._function else call.body
        self.is_async = self._function.is_async if self._function else bool(target and is_async(target))

    def run(self) -> None:
        """Runs it on this thread, in an event loop of its own if it is a coroutine."""
        try:
            self._call.context.copy().run(self._run)
        finally:
            self._native.stop()

    def _run(self) -> None:
        if self.is_async:
            with suppress(asyncio.CancelledError):
                asyncio.run(self._await())
            return
        work = self._prepare()
        if work and self._native.begin(False):
            try:
                value = _done(work())
            except BaseException as error:
                self._fail(error)
            else:
                self._succeed(value)

    def start_task(self) -> None:
        """Runs it as a task of the running loop."""
        self._task = self._call.context.run(asyncio.create_task, self._await())
        self._call.attempts.append(self)
        self._task.add_done_callback(lambda _: self._native.stop())

    async def _await(self) -> None:
        self._task, loop = asyncio.current_task(), asyncio.get_running_loop()

        def cancel_from_afar() -> None:
            try:
                loop.call_soon_threadsafe(self.cancel)
            except RuntimeError:  # The loop is closed.
                self._native.stop()

        cancellations = self._call.process.cancellations
        cancellations[self._native.id] = cancel_from_afar
        try:
            work = self._prepare()
            if work and self._native.begin(True):
                self._succeed(_done(await work()))
        except (asyncio.CancelledError, GeneratorExit):
            raise
        except BaseException as error:
            self._fail(error)
        finally:
            del cancellations[self._native.id]

    def cancel(self) -> asyncio.Task[None] | None:
        """Only once, so that nothing cuts the coroutine's cleaning up short."""
        if sys.version_info >= (3, 11) and self._task and self._task.cancelling():
            self._is_cancelled = True
        if self._task and not self._is_cancelled:
            self._is_cancelled = True
            self._task.cancel()
        return self._task

    def _prepare(self) -> Callable[[], Any] | None:
        call, native, function = self._call, self._native, self._function
        frame = _context.Frame(native, call.process, call.harness, None)
        _context.frames.set(frame)
        _context.entries.set(_context.Entry(call.run, _context.entries.get()))
        if function:
            given = call.bound if function is call.function else None
            try:
                bound = function.signature.bind(native.arguments, given, call.attached)
            except Exception as error:
                call.errors[native.tool] = error
                native.fail("invalid_arguments", _briefly(error))
                return None
            return lambda: function.plain(*bound.args, **bound.kwargs)
        if body := call.body:
            arguments = frame.arguments = from_json(native.arguments)
            return lambda: body(native.tool, dict(arguments))
        native.fail("rejected", f"{native.tool} has no function in this call")
        return None

    def _succeed(self, value: object) -> None:
        native = self._native
        self._call.results[native.id] = Result(value, copy_context())
        if not self._call.process.is_current:
            return
        try:
            native.succeed((self._function.signature.result() if self._function else ANY).encode(value))
        except Exception:
            # The effect has happened, whatever is wrong with its result.
            native.succeed_without_json(_text(repr, value)[:_LONGEST_DESCRIPTION])

    def _fail(self, error: BaseException) -> None:
        call, native = self._call, self._native
        if not call.process.is_current:
            raise error
        call.errors[native.tool] = error
        named = call.harness._functions.get(native.tool) if self._function is None else self._function
        kinds = named.kinds if named else {}
        if not isinstance(error, Exception):
            call.give_up(error)
            native.stop()
        elif isinstance(error, Failure) and error._original:
            # The mark is for this function alone, not for one further out.
            is_only, error._is_of_only_request = error._is_of_only_request, False
            native.pass_on(error._original, is_only)
        elif isinstance(error, ToolError):
            native.fail(error._kind, _text(str, error), error.retry_after)
        elif kind := next((kind for kind, types in kinds.items() if isinstance(error, types)), None):
            native.fail(kind, _text(str, error) or type(error).__name__)
        else:
            native.fail("unknown", f"the tool raised {type(error).__name__}")


class Result:
    """What a function returned, and its context variables as it left them."""

    __slots__ = ("context", "value")

    def __init__(self, value: object, context: Context) -> None:
        self.value, self.context = value, context


def _done(value: object) -> object:
    if inspect.iscoroutine(value):
        value.close()
        raise TypeError("it returned a coroutine, whose work is not done: guard an `async def` that awaits it")
    return value


def _text(show: Callable[[object], str], value: object) -> str:
    try:
        return show(value).encode(errors="replace").decode()
    except Exception:
        return type(value).__name__


def _briefly(error: Exception) -> str:
    """Pydantic's own text quotes the arguments, and ends in a link."""
    if not hasattr(error, "errors"):
        return _text(str, error)[:200]
    faults = [f"{json.dumps(it['loc'][1:])}: {it['msg']}" for it in error.errors()]
    return "; ".join(faults)[:500]
