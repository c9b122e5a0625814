"""Readies a value to be written as JSON that stands for it, and is the same in every process."""

import copy
import dataclasses
import math
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

SCALARS = frozenset([str, int, float, bool, type(None)])


def steady(value: Any, is_argument: bool) -> Any:  # noqa: ANN401
    """The value, or a copy with each set in order and each field under the name that it is read by.

    Raises `ValueError` if writing it would use up an iterator, or make it look like another value.
    """
    if type(value) is float and not math.isfinite(value):
        raise ValueError(f"JSON has no {value}")
    if type(value) in SCALARS:
        return value
    if isinstance(value, Mapping):
        return {**value, **changes} if (changes := _changes(value, is_argument)) else value
    if isinstance(value, (set, frozenset)):
        return sorted((steady(it, is_argument) for it in value), key=repr)
    if isinstance(value, (list, tuple, deque)):
        changes = _changes(dict(enumerate(value)), is_argument)
        return [changes.get(at, it) for at, it in enumerate(value)] if changes else value
    if isinstance(value, Iterator):
        raise ValueError("reading an iterator would use it up")
    if isinstance(value, BaseModel):
        return _renamed(_with(value, _changes(_written_fields(value, is_argument), is_argument)))
    if dataclasses.is_dataclass(value):
        fields = {it.name: getattr(value, it.name, None) for it in dataclasses.fields(value)}
        return _with(value, _changes(fields, is_argument))
    return value


def _changes(parts: Mapping[Any, object], is_argument: bool) -> dict[Any, object]:
    return {key: new for key, it in parts.items() if (new := steady(it, is_argument)) is not it}


def _with(value: Any, changes: dict[str, object]) -> Any:  # noqa: ANN401
    if not changes:
        return value
    value = copy.copy(value)
    extra = getattr(value, "__pydantic_extra__", None) or {}
    for name, it in changes.items():
        if name in extra:
            extra[name] = it
        else:
            object.__setattr__(value, name, it)
    return value


def _written_fields(model: BaseModel, is_argument: bool) -> dict[str, object]:
    written = dict(model.model_extra or {})
    for name, field in type(model).model_fields.items():
        if not field.exclude:
            written[name] = vars(model).get(name)
        elif is_argument and name in model.model_fields_set and vars(model).get(name) != field.default:
            raise ValueError(f"the field `{name}` is excluded, so two calls could not be told apart by it")
    return written


def _renamed(model: BaseModel) -> object:
    names = {}
    for name, field in type(model).model_fields.items():
        alias = next(iter(getattr(field.validation_alias, "choices", ())), field.validation_alias)
        written, read = field.serialization_alias or name, alias if isinstance(alias, str) else name
        if written != read:
            names[written] = read
    if not names:
        return model
    dumped = model.model_dump(
        mode="json", by_alias=True, round_trip=True, warnings=False, polymorphic_serialization=True
    )
    return {names.get(name, name): it for name, it in dumped.items()}
