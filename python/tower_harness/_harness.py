"""What users hold."""

from __future__ import annotations

import inspect
import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeVar, overload

from typing_extensions import Self, Unpack

from . import _context, _native, _process
from ._approvals import Approvals
from ._errors import PolicyError
from ._function import Function, with_names
from ._keys import PolicyKeys, ReadKeys, Table, WriteKeys, to_json
from ._outcome import Outcome
from ._run import Run, refuse_lost_run

# The modules that make calls are imported with the first tool, so that the program starts without pydantic.
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from ._call import Body, Call

P = ParamSpec("P")
R = TypeVar("R")
Arguments = Mapping[str, object] | str


class Decorator(Protocol):
    def __call__(self, function: Callable[P, R], /) -> Callable[P, R]: ...


@dataclass(frozen=True)
class ToolDefinition:
    """A tool as a model is told of it."""

    name: str
    description: str
    parameters: dict[str, Any]
    """The JSON Schema of its arguments."""


class Harness:
    """Every tool behind every layer, by one policy.

    `store` is `sqlite:PATH`, `postgres://…` or `memory:`, and is opened at the first use. The other arguments are the
    tables of a policy file. With `background=False`, this process asks no status checks by itself and posts no notices.
    """

    def __init__(
        self,
        store: str,
        *,
        run: Table | None = None,
        approval: Table | None = None,
        arguments: Table | None = None,
        defaults: Table | None = None,
        tools: Mapping[str, Table] | None = None,
        notify: Sequence[Table] | None = None,
        review: Table | None = None,
        background: bool = True,
    ) -> None:
        tables = {"run": run, "approval": approval, "arguments": arguments, "defaults": defaults}
        policy = {"store": {"url": store}, "tools": tools, "notify": notify, "review": review, **tables}
        self._begin(_native.Catalog(to_json({key: it for key, it in policy.items() if it is not None})), background)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], *, background: bool = True) -> Self:
        """Reads a TOML policy. If it names no store, that is `harness.db` beside it, as for the program."""
        harness = cls.__new__(cls)
        harness._begin(_native.Catalog.from_file(path), background)
        return harness

    def _begin(self, catalog: _native.Catalog, background: bool) -> None:
        self._catalog, self._background = catalog, background
        self._functions: dict[str, Function] = {}
        self._unresolved: list[Function] = []
        self._adopted: dict[str, tuple[str, str, str | None]] = {}
        self._open_runs: list[Run] = []
        self._engine: tuple[_process.Process, _native.Engine] | None = None
        self._loop: AbstractEventLoop | None = None

    @overload
    def read(self, function: Callable[P, R], /, **keys: Unpack[ReadKeys]) -> Callable[P, R]: ...
    @overload
    def read(self, /, **keys: Unpack[ReadKeys]) -> Decorator: ...
    def read(self, function: Callable[..., Any] | None = None, /, **keys: Unpack[ReadKeys]) -> Callable[..., Any]:
        """Guards a function that changes nothing. The keywords are the policy's keys, and `risk` is `"auto"`."""
        return self._decorate(function, True, keys)

    @overload
    def write(self, function: Callable[P, R], /, **keys: Unpack[WriteKeys]) -> Callable[P, R]: ...
    @overload
    def write(self, /, **keys: Unpack[WriteKeys]) -> Decorator: ...
    def write(self, function: Callable[..., Any] | None = None, /, **keys: Unpack[WriteKeys]) -> Callable[..., Any]:
        """Guards a function that has an effect. It needs `identity` and `risk`, unless the policy lists it."""
        return self._decorate(function, False, keys)

    def _decorate(self, function: Callable[..., Any] | None, reads: bool, keys: Table) -> Callable[..., Any]:
        from ._guard import guard

        frame = sys._getframe(2)
        names = {} if frame.f_locals is frame.f_globals else dict(frame.f_locals)

        def decorate(plain: Callable[..., Any]) -> Callable[..., Any]:
            if not callable(plain) and not isinstance(plain, classmethod):
                raise PolicyError("a guard takes a function, and its keys as keywords")
            if name := self.name_of(plain):
                raise PolicyError(f"tools.{name}: this harness guards the function already")
            with _process.lock:
                return guard(Function(self, plain, reads, keys, names))

        return decorate if function is None else decorate(function)

    def adopt(self, name: str, description: str, schema: Table, **keys: Unpack[PolicyKeys]) -> None:
        """Adds a tool whose work each `call` brings as its `body`. The name of a decorated function is left as it is.

        With no keys, it has those that the policy lists. If there are none, each call needs review.
        """
        with _process.lock:
            if name in self._functions:
                return
            if keys and self._catalog.lists(name):
                raise PolicyError(f"tools.{name}: the policy lists this tool, so its keys belong there")
            stated = to_json(with_names(self, keys)) if keys else None
            tool = (description, json.dumps(schema), stated)
            if self._adopted.get(name) != tool:
                self._catalog.add(name, stated, tool[:2])
                self._adopted[name] = tool

    def name_of(self, function: object) -> str | None:
        """The tool's name, if this harness has decorated the function or one that it wraps."""
        from ._guard import MARK

        def name(it: object) -> str | None:
            mark = getattr(it, MARK, None)
            return mark.name if isinstance(mark, Function) and mark.harness is self else None

        return name(inspect.unwrap(function, stop=name)) if callable(function) else None

    def definitions(self) -> list[ToolDefinition]:
        """The tools as a model should be told of them: without any `key_argument`, and with the status tools."""
        return [ToolDefinition(name, text, json.loads(schema)) for name, text, schema in self._started().definitions()]

    def run(self, id: str | None, *, caller: str | None = None, turn: str | None = None) -> Run:
        """The run with this id, to enter with `with`. Callers share no records. A new `turn` begins a turn."""
        return Run(self, id, caller, turn)

    def current_run(self) -> Run | None:
        """The run that this code is in."""
        run = _context.run_of(self)
        return run if run and run.id else None

    def last_outcome(self) -> Outcome | None:
        """The outcome of the latest guarded call in this thread or task, which says whether it was a replay."""
        return _context.outcomes.get()

    @property
    def approvals(self) -> Approvals:
        """The requests for approval, for your own way of asking a person."""
        return Approvals(self)

    def call(
        self,
        name: str,
        arguments: Arguments,
        *,
        body: Body | None = None,
        run: str | None = None,
        caller: str | None = None,
        turn: str | None = None,
        call_id: str | None = None,
        wait: bool = True,
        inline: bool = False,
    ) -> Outcome:
        """Makes a call as a model wrote it. A failure is returned, and not raised.

        `body(name, arguments)` runs in place of a decorated function. With `wait=False`, a call that needs a person is
        answered as pending at once.
        """
        call = self._call(name, arguments, run, caller, turn, body, call_id, wait)
        call.is_inline = inline or bool(call.function and call.function.inline)
        return call.outcome(call.wait())

    async def acall(
        self,
        name: str,
        arguments: Arguments,
        *,
        body: Body | None = None,
        run: str | None = None,
        caller: str | None = None,
        turn: str | None = None,
        call_id: str | None = None,
        wait: bool = True,
    ) -> Outcome:
        """As `call`, for a coroutine."""
        call = self._call(name, arguments, run, caller, turn, body, call_id, wait)
        return call.outcome(await call.await_())

    def start(self) -> None:
        """Opens the store and starts the background work now, and raises if any tool has a fault."""
        for function in tuple(self._functions.values()):
            _ = function.signature
        self._started().check()

    def close(self) -> None:
        """Ends the calls in flight and the background work, and closes the store. A later call opens it again."""
        if self._engine and self._engine[0].is_current:
            self._engine[1].close(_process.PATIENCE)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _running(self) -> tuple[_process.Process, _native.Engine]:
        """Each process has an engine of its own."""
        if self._unresolved or not (self._engine and self._engine[0].is_current):
            with _process.lock:
                for function in tuple(self._unresolved):
                    # A call of the function itself says what is wrong with it.
                    with suppress(PolicyError):
                        _ = function.signature
                        self._unresolved.remove(function)
                if not (self._engine and self._engine[0].is_current):
                    process, owner = _process.current(), next(_process.numbers)
                    process.harnesses[owner] = self
                    self._loop = None
                    self._engine = process, _native.Engine(process.hub, self._catalog, owner, self._background)
        return self._engine

    def _started(self) -> _native.Engine:
        return self._running()[1]

    def _call(
        self,
        name: str,
        arguments: Arguments,
        run: str | None,
        caller: str | None,
        turn: str | None,
        body: Body | None = None,
        call_id: str | None = None,
        wait: bool = True,
    ) -> Call:
        from ._call import Call
        from ._json import ANY

        name, around = _whole(name), _context.run_of(self)
        if around is None and run is None and not self._reads(name):
            refuse_lost_run(self, name)
        around = around or Run(self, None)
        run = around._id if run is None else run
        within = Run(self, run, caller or around.caller, turn or (around.turn if run == around._id else None))
        text = arguments if isinstance(arguments, str) else ANY.encode(dict(arguments), is_argument=True)
        call = Call(self, within, name, _whole(text))
        call.body, call.call_id, call.waits = body, call_id, wait
        call.function = None if body else self._functions.get(name)
        call.has_attachment = body is not None
        return call

    def _unattended_call(self) -> Call:
        """For a status check in the background. A coroutine's clients may be bound to the loop that last called."""
        from ._call import Call

        call = Call(self, Run(self, None), "", "")
        call.loop = self._loop if self._loop and self._loop.is_running() else None
        return call

    def _reads(self, name: str) -> bool:
        return self._catalog.traits(name).reads

    # The rest is for the framework adapters.

    def _is_gated(self, name: str) -> bool:
        return self._catalog.traits(name).is_gated

    def _ask(
        self,
        name: str,
        arguments: Arguments,
        *,
        run: str | None = None,
        caller: str | None = None,
        turn: str | None = None,
    ) -> str | None:
        """The id of the request that the call would wait for now. Nothing is sent."""
        call = self._call(name, arguments, run, caller, turn)
        call.only_asks = True
        return call.wait().request()

    async def _aask(
        self,
        name: str,
        arguments: Arguments,
        *,
        run: str | None = None,
        caller: str | None = None,
        turn: str | None = None,
    ) -> str | None:
        call = self._call(name, arguments, run, caller, turn)
        call.only_asks = True
        return (await call.await_()).request()

    def _remember(self, key: str, value: str) -> None:
        self._started().remember(key, value)

    def _recall(self, key: str) -> str | None:
        return self._started().recall(key)


def _whole(text: str) -> str:
    """Half of a surrogate pair becomes its escape, which the harness refuses in words for the model."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
