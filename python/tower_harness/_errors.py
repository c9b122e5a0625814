"""What a guarded call raises, and what a tool raises to say that it knows more."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Literal

from . import _native


class PolicyError(ValueError):
    """A policy or a tool's keys are unsafe, or do not fit the tool."""


class StoreError(Exception):
    """The store could not be opened."""


class ApprovalError(Exception):
    """A request could not be read or decided."""


class Failure(Exception):
    """A guarded call did not succeed.

    `str()` gives the code, the cause and the next step, in words for a model. `__cause__` is what the function raised.
    """

    code: str
    """A stable name, such as `TIMEOUT` or `CONFLICT`."""
    class_: Literal["retryable", "fatal", "ambiguous"]
    """Whether the effect may have happened, which it has not unless this is `ambiguous`."""
    message: str
    retry_after: float | None
    """The seconds to wait before another try, if they are known."""
    request_id: str | None

    _original: _native.Failure | None = None
    _is_of_only_request = False

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args, {name: it for name, it in vars(self).items() if not name.startswith("_")}


class InDoubt(Failure):
    """The effect may or may not have happened."""


class ApprovalPending(Failure):
    """The call waits for a person. Make it again once they have decided."""

    request_id: str


class ResultUnavailable(Failure):
    """The action is done, but its result was not kept."""


def failure_of(original: _native.Failure, cause: BaseException | None = None) -> Failure:
    by_code = {"APPROVAL_PENDING": ApprovalPending, "RESULT_UNAVAILABLE": ResultUnavailable}
    kind: type[Failure] = by_code.get(original.code, Failure)
    if original.class_ == "ambiguous" and kind is not ResultUnavailable:
        kind = InDoubt
    failure = kind(original.text)
    failure.code, failure.class_, failure.message = original.code, original.class_, original.message
    failure.retry_after, failure.request_id = original.retry_after, original.request_id
    failure._original, failure.__cause__ = original, cause
    return failure


class ToolError(Exception):
    """An error whose text the model reads. Of any other exception it learns only the type."""

    _kind: ClassVar[str] = "reported"
    retry_after: float | None = None


class Reported(ToolError):
    """The policy's `errors` may give it a class. Otherwise it is not retried, and leaves a write in doubt."""


class Rejected(ToolError):
    """The tool changed nothing, and the same call will fail again."""

    _kind = "rejected"


class Unavailable(ToolError):
    """The tool changed nothing, and the same call may work later. It is retried."""

    _kind = "unavailable"

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class InputRequired(ToolError):
    """The tool changed nothing, and needs input from the user before it can."""

    _kind = "input_required"


@contextmanager
def only_request() -> Iterator[None]:
    """Says that a write has done nothing before the guarded call in this block, so that call's class is its own."""
    try:
        yield
    except Failure as failure:
        failure._is_of_only_request = True
        raise
