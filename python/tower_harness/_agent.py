"""What the framework adapters share: a call's run, its pause for a person, and its sending."""

import asyncio
import inspect
import json
import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

from . import ApprovalError, Harness, InputRequired, Outcome, PolicyError, Rejected, Request, ToolError
from ._function import is_async
from ._json import ANY
from ._signature import INSTANCE

Json = dict[str, Any]
Errors = tuple[type[Exception], ...]

_log = logging.getLogger("tower_harness")


@dataclass(frozen=True)
class Conversation:
    """The run and the turn that an agent's calls belong to."""

    harness: Harness
    run: str
    caller: str | None
    turn: str | None

    @classmethod
    def of(cls, harness: Harness, name: str | None, turn: str | None, how_to_name: str) -> "Conversation":
        """An enclosing run comes first, so that a sub-agent shares the records and budgets of its parent."""
        if run := harness.current_run():
            return cls(harness, run.id, run.caller, run.turn or turn)
        if not name:
            # A made-up name would let a restart repeat a write, and a shared one would answer it with another's result.
            raise ValueError(
                "tower-harness tells a repeated action from a new one by its conversation, and this one has no id. "
                f"Pass {how_to_name}, or run the agent inside `with harness.run(id):`."
            )
        return cls(harness, name, None, turn)


@contextmanager
def setting(variable: ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def describe(request: Request | None, refusal: str | None) -> str:
    """What a person should read before deciding."""
    return "\n".join(filter(None, [refusal, request.notice, request.summary] if request else [refusal]))


class Offered(NamedTuple):
    """A tool as its framework has it."""

    name: str
    description: str
    schema: Json
    function: Callable[..., Any] | None


def offer(harness: Harness, tools: Iterable[Offered]) -> dict[str, Json]:
    """Adopts the tools. Gives the schema of each one that is enabled, less any `key_argument`."""
    named = [(harness.name_of(it.function) or it.name, it) for it in tools]
    for name, tool in named:
        harness.adopt(name, tool.description, tool.schema)
    known = {it.name: it.parameters for it in harness.definitions()}
    if any(name not in known for name, _ in named):
        # Such a tool is disabled, or has a fault that this raises.
        harness.start()
    return {tool.name: _within(tool, known[name]) for name, tool in named if name in known}


def _within(tool: Offered, known: Mapping[str, Any]) -> Json:
    schema = tool.schema
    if unknown := {*known.get("required", ())} - {*schema.get("properties", ()), *schema.get("required", ())}:
        raise PolicyError(
            f"tools.{tool.name}: the decorated function takes {sorted(unknown)}, which the framework does not ask of "
            "the model. List what the framework injects in `attached`, or move the decorator's keys to the policy"
        )
    hidden = schema.get("properties", {}).keys() - known.get("properties", {}).keys()
    if not hidden:
        return schema
    return schema | {
        "properties": {name: it for name, it in schema["properties"].items() if name not in hidden},
        "required": [name for name in schema.get("required", ()) if name not in hidden],
    }


@dataclass(frozen=True)
class Call:
    """One call as the model made it.

    No framework carries a request's id through its pause, so the store keeps which request a call paused for. A
    decision goes to that request alone, and a resume that is run twice cannot approve a second one.
    """

    conversation: Conversation
    name: str
    arguments: Json | str
    id: str
    function: Callable[..., Any] | None = None
    place: str = ""
    """Tells apart calls with one id, where the framework can."""

    @property
    def is_gated(self) -> bool:
        return self._harness._is_gated(self._tool)

    def pause(self) -> Request | None:
        """The request that the call must now pause for, if any. Nothing is sent."""
        if (request_id := self._harness._ask(self._tool, self._sent, **self._scope)) is None:
            return None
        self.note_pause(request_id)
        return self._harness.approvals.get(request_id)

    def note_pause(self, request_id: str) -> None:
        self._harness._remember(self._key, request_id)

    def paused_for(self) -> str | None:
        return self._harness._recall(self._key)

    def pending(self, request_id: str) -> Request | None:
        """The request, unless it has been decided or has lapsed."""
        with suppress(ApprovalError):
            request = self._harness.approvals.get(request_id)
            return request if request.status == "pending" else None
        return None

    def approve(self, request_id: str, by: str) -> None:
        """An earlier decision stands, and sending the call reports it."""
        if (request := self.pending(request_id)) is None:
            return
        # A rewording shares the first wording's request, but the person was shown this one.
        shown = json.loads(self.arguments) if isinstance(self.arguments, str) else self.arguments
        if _with_instance(shown, request) == request.arguments or self.edit(request_id, shown, by) is not None:
            with suppress(ApprovalError):
                self._harness.approvals.approve(request_id, by=by)

    def edit(self, request_id: str, arguments: Json, by: str) -> str | None:
        """Says why, if the edit is refused."""
        try:
            approvals = self._harness.approvals
            approvals.edit(request_id, _with_instance(arguments, approvals.get(request_id)), by=by)
        except ApprovalError as error:
            return f"The edit was refused, and nothing ran: {error}"
        return None

    def deny(self, request_id: str, by: str, reason: str) -> bool:
        """Whether the denial was recorded. It is not if the request has lapsed or was decided otherwise."""
        try:
            self._harness.approvals.deny(request_id, by=by, reason=reason)
        except ApprovalError:
            return False
        return True

    def send(self, body: Callable[[str, Json], object], *, pauses: Errors = ()) -> Outcome:
        """Runs `body` under the policy. `pauses` are the exceptions by which a tool waits for input."""
        attempts = _Attempts(pauses)

        def attempt(name: str, arguments: Json) -> object:
            with attempts.watch(name):
                return body(*self._for_framework(name, arguments))

        return attempts.end(
            self._harness.call(self._tool, self._sent, body=attempt, call_id=self.id, wait=False, **self._scope)
        )

    async def asend(self, body: Callable[[str, Json], Awaitable[object]], *, pauses: Errors = ()) -> Outcome:
        """As `send`, for a coroutine."""
        attempts = _Attempts(pauses)

        async def attempt(name: str, arguments: Json) -> object:
            with attempts.watch(name):
                return await body(*self._for_framework(name, arguments))

        return attempts.end(
            await self._harness.acall(self._tool, self._sent, body=attempt, call_id=self.id, wait=False, **self._scope)
        )

    @property
    def _instance(self) -> Json:
        """The argument that names a decorated method's object, which no framework asks of the model."""
        decorated = self._harness._functions.get(self._tool)
        if decorated is None or decorated.instance is None:
            return {}
        method = self.function and inspect.unwrap(self.function, stop=inspect.ismethod)
        if not inspect.ismethod(method):
            raise PolicyError(f"tools.{self._tool}: it has `instance`, so give the agent the method of an object")
        return {INSTANCE: json.loads(ANY.encode(decorated.instance(method.__self__)))}

    @property
    def _sent(self) -> Json | str:
        if instance := self._instance:
            # The harness refuses text that is no object, in words for the model.
            with suppress(ValueError, TypeError):
                return (json.loads(self.arguments) if isinstance(self.arguments, str) else self.arguments) | instance
        return self.arguments

    def _for_framework(self, tool: str, arguments: Json) -> tuple[str, Json]:
        instance = self._instance
        if tool == self._tool and not instance.items() <= arguments.items():
            raise Rejected("the object that a method is called on cannot be changed")
        own = {name: it for name, it in arguments.items() if name not in instance}
        return self.name if tool == self._tool else tool, own

    @property
    def _harness(self) -> Harness:
        return self.conversation.harness

    @property
    def _tool(self) -> str:
        """A decorated function has its policy under its own name, whatever the framework calls it."""
        return self._harness.name_of(self.function) or self.name

    @property
    def _scope(self) -> dict[str, Any]:
        return {"run": self.conversation.run, "caller": self.conversation.caller, "turn": self.conversation.turn}

    @property
    def _key(self) -> str:
        run, caller = self.conversation.run, self.conversation.caller
        return json.dumps(["pause", caller, run, self.place, self.id, self.name, self.arguments], sort_keys=True)


def _with_instance(arguments: Json, request: Request) -> Json:
    return {name: it for name, it in request.arguments.items() if name == INSTANCE} | arguments


def runs_on_thread(function: Callable[..., Any] | None) -> bool:
    return function is not None and not is_async(function)


async def result_of(work: Awaitable[object], function: Callable[..., Any] | None) -> object:
    """Awaits a framework's call of `function`. Cancelling would not stop a thread, but free its action for a resend."""
    if not runs_on_thread(function):
        return await work
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        return await task


class _Attempts:
    def __init__(self, pauses: Errors) -> None:
        self._pauses = pauses
        self._pause: Exception | None = None

    @contextmanager
    def watch(self, tool: str) -> Iterator[None]:
        try:
            yield
        except self._pauses as pause:
            # Each framework runs such a tool again from its start, so by its rules nothing has happened yet.
            self._pause = pause
            raise InputRequired("the tool waits for input") from pause
        except ToolError:
            raise
        except Exception:
            # The model is told no more than its type, and the framework never sees it.
            _log.warning("the tool %s raised an exception", tool, exc_info=True)
            raise

    def end(self, outcome: Outcome) -> Outcome:
        if outcome.failure and self._pause:
            raise self._pause
        return outcome
