"""The keywords of a tool. Rust checks the policy's keys, as it does a file's."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal

from typing_extensions import TypedDict

from ._errors import PolicyError

Duration = str | float | timedelta
"""Text such as `"500ms"`, a number of seconds, or a `timedelta`."""
ToolName = str | Callable[..., object]
Exceptions = type[Exception] | tuple[type[Exception], ...]
Table = Mapping[str, object]

_DURATIONS = frozenset(
    "breaker_cooldown key_lifetime settle_after stale_for timeout total_timeout".split()
    + "deadline expires_after wait window".split()
)


class CommonKeys(TypedDict, total=False):
    enabled: bool
    risk: Literal["auto", "confirm", "review"]
    rules: Sequence[Table]
    coerce: bool
    check_formats: bool
    polled: bool
    free_text: Sequence[str]
    exact: Sequence[str]
    errors: Sequence[Table]
    timeout: Duration
    total_timeout: Duration
    max_attempts: int
    breaker_failures: int
    breaker_cooldown: Duration
    max_concurrent: int
    max_per_second: float
    max_calls: int
    fallback: Sequence[ToolName]


class EffectKeys(TypedDict, total=False):
    irreversible: bool
    identity: Literal["all"] | list[str] | tuple[str, ...]
    generation: int
    scope: Literal["run", "forever", "call"]
    reopened_by: Sequence[ToolName]
    offer_status: bool
    key_argument: str
    key_lifetime: Duration
    status_check: ToolName
    applied_at: str
    settle_after: Duration
    errors_change_nothing: bool
    undo: ToolName
    undo_arguments: Table


class Options(TypedDict, total=False):
    """The keywords that are about the function, and are no part of the policy."""

    name: str
    description: str
    attached: Sequence[str]
    instance: Callable[[Any], object]
    inline: bool
    rejected: Exceptions
    unavailable: Exceptions
    reported: Exceptions


class ReadKeys(CommonKeys, Options, total=False):
    stale_for: Duration


class WriteKeys(CommonKeys, EffectKeys, Options, total=False):
    effect: Literal["write", "idempotent"]


class PolicyKeys(CommonKeys, EffectKeys, total=False):
    effect: Literal["read", "write", "idempotent"]
    stale_for: Duration


def to_json(table: Table) -> str:
    try:
        return json.dumps(_plain(table, ""), allow_nan=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise PolicyError(f"a policy holds only what TOML can: {error}") from None


def _plain(value: object, key: str) -> object:
    if isinstance(value, timedelta):
        return f"{value // timedelta(microseconds=1)}us"
    if key in _DURATIONS and isinstance(value, (int, float)) and not isinstance(value, bool):
        return _plain(timedelta(seconds=value), key)
    if isinstance(value, Mapping):
        # A constant is the tool's own data, whatever its keys are called.
        return {name: it if name == "value" else _plain(it, name) for name, it in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(it, "") for it in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value
