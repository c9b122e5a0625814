"""The function that stands in for a decorated one."""

import functools
from collections.abc import Callable
from inspect import BoundArguments
from typing import Any

from . import _context, _native
from ._call import Call
from ._errors import failure_of
from ._function import Function
from ._run import Run, refuse_lost_run

MARK = "__tower_harness__"


def guard(function: Function) -> Callable[..., Any]:
    def blocking(*args: object, **kwargs: object) -> object:
        if (bound := _already_guarded(function, args, kwargs)) is not None:
            return _plainly(function, bound)
        call = _call_of(function, function.bind(args, kwargs))
        return call.outcome(call.wait()).unwrap()

    async def awaiting(*args: object, **kwargs: object) -> object:
        if (bound := _already_guarded(function, args, kwargs)) is not None:
            return await _plainly(function, bound)
        call = _call_of(function, function.bind(args, kwargs))
        return call.outcome(await call.await_()).unwrap()

    guarded = functools.wraps(function.plain)(awaiting if function.is_async else blocking)
    setattr(guarded, MARK, function)
    return guarded


def _already_guarded(function: Function, args: tuple[object, ...], kwargs: dict[str, object]) -> BoundArguments | None:
    """The arguments, if an adapter's body has got here from inside a call of this very tool."""
    frame = _context.frames.get()
    if not frame or frame.arguments is None or (frame.harness, frame.attempt.tool) != (function.harness, function.name):
        return None
    return function.bind(args, kwargs, key=frame.arguments.get(function.key_argument or "", ""))


def _plainly(function: Function, bound: BoundArguments) -> Any:  # noqa: ANN401
    # Once for each attempt. Any further call is an action of its own.
    if frame := _context.frames.get():
        frame.arguments = None
    return function.plain(*bound.args, **bound.kwargs)


def _call_of(function: Function, bound: BoundArguments) -> Call:
    harness, signature = function.harness, function.signature
    run = _context.run_of(harness)
    if run is None and not function.reads:
        refuse_lost_run(harness, function.name)
    try:
        arguments = signature.encode(bound)
    except ValueError as error:
        why = f"the arguments of `{function.name}` have no JSON form ({error}); list any such one in `attached`"
        raise failure_of(_native.Failure.invalid_arguments(why), error) from error
    call = Call(harness, run or Run(harness, None), function.name, arguments)
    call.function, call.bound = function, bound
    call.is_inline, call.has_attachment = function.inline, bool(function.attached)
    return call
