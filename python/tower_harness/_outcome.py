"""The answer to a call, with its labels."""

import json
from typing import Any

from . import _native
from ._errors import Failure


class Outcome:
    """What became of a call."""

    __slots__ = ("_answer", "failure", "value")

    def __init__(self, answer: _native.Outcome, value: object, failure: Failure | None) -> None:
        self._answer = answer
        self.value: Any = value
        """The result, or `None` after a failure."""
        self.failure = failure

    @property
    def text(self) -> str:
        """The notes and the value, or the failure, as a model should read them."""
        return f"Error {self.failure}" if self.failure else self._answer.text

    @property
    def notes(self) -> list[str]:
        """A line for each way in which this is not the fresh result of the call as it was made."""
        return self._answer.notes

    @property
    def replayed(self) -> bool:
        """Whether this is the stored result of an earlier call, so that nothing ran now."""
        return self._answer.replayed

    @property
    def degraded(self) -> bool:
        """Whether the result came from the cache or from a fallback."""
        return self._answer.degraded

    @property
    def edited_arguments(self) -> dict[str, Any] | None:
        """The arguments that the tool ran with, if a reviewer changed them or approved an earlier wording."""
        edited = self._answer.edited_arguments
        return None if edited is None else dict(json.loads(edited))

    def unwrap(self) -> Any:  # noqa: ANN401
        """Gives the value, or raises the failure."""
        if self.failure:
            raise self.failure
        return self.value

    def __repr__(self) -> str:
        if self.failure:
            return f"<Outcome {self.failure.code}>"
        return f"<Outcome replayed={self.replayed} degraded={self.degraded}>"
