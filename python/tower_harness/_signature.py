"""A function's parameters as a JSON schema, and its calls as JSON."""

from __future__ import annotations

import inspect
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from inspect import BoundArguments, Parameter
from types import SimpleNamespace
from typing import Annotated, Any, Optional

from pydantic import Field, PydanticUndefinedAnnotation, PydanticUserError
from pydantic.fields import FieldInfo
from pydantic_core import from_json
from typing_extensions import TypedDict, get_type_hints

from ._errors import PolicyError
from ._json import Codec
from ._values import SCALARS

INSTANCE = "self"
"""The argument that names a method's object, if the tool says how."""


class Signature:
    """Raises `NameError` while an annotation names something that is not defined."""

    def __init__(
        self,
        function: Callable[..., object],
        signature: inspect.Signature,
        attached: Sequence[str],
        instance: Callable[[Any], object] | None,
        names: Mapping[str, object],
    ) -> None:
        self._signature, self._attached, self._instance = signature, frozenset(attached), instance
        plain = inspect.unwrap(getattr(function, "func", function))
        self._globals = getattr(plain, "__globals__", None) or vars(sys.modules[plain.__module__])
        self._names = dict(names)
        parameters = [self._unfolded(it) for it in signature.parameters.values() if it.name not in self._attached]
        types = {it.name: self._type_of(it) for it in parameters} | ({INSTANCE: Any} if instance else {})
        self._codec = _codec_of(types)
        self.schema = self._codec.schema()
        self.schema["additionalProperties"] = False
        self.schema["required"] = [it.name for it in parameters if _is_required(it)]
        # A default with no JSON form, such as a sentinel, is the same as an argument that is not given.
        self._defaults: dict[str, object] = {}
        self._written_defaults: dict[str, object] = {}
        self._sentinels: dict[str, object] = {}
        for parameter in parameters:
            if parameter.default is not Parameter.empty:
                self._note_default(parameter.name, parameter.default)
        self._result: Codec | None = None

    def _resolve(self, annotation: object) -> object:
        if annotation is Parameter.empty:
            return Any
        holder = SimpleNamespace(__annotations__={"it": annotation})
        return get_type_hints(holder, self._globals, self._names, include_extras=True)["it"]

    def _unfolded(self, parameter: Parameter) -> Parameter:
        """Reads `cents: int = Field(5, gt=0)` as the frameworks do."""
        field = parameter.default
        if not isinstance(field, FieldInfo):
            return parameter
        parts = (self._resolve(parameter.annotation), *field.metadata, Field(description=field.description))
        default = Parameter.empty if field.is_required() else field if field.default_factory else field.default
        return parameter.replace(annotation=Annotated[parts], default=default)

    def _type_of(self, parameter: Parameter) -> object:
        annotation: Any = self._resolve(parameter.annotation)
        if parameter.kind is Parameter.VAR_POSITIONAL:
            return tuple[annotation, ...]
        if parameter.kind is Parameter.VAR_KEYWORD:
            return dict[str, annotation]
        return Optional[annotation] if parameter.default is None else annotation  # noqa: UP045

    def _note_default(self, name: str, default: object) -> None:
        try:
            text = self._codec.encode({name: default})
            is_plain = bool(self._codec.decode(text)[name] == default)
            written = from_json(text, allow_inf_nan=False)[name]
        except (ValueError, TypeError):
            is_plain = False
        if is_plain:
            self._defaults[name] = default
            self.schema["properties"][name]["default"] = self._written_defaults[name] = written
        else:
            self._sentinels[name] = default

    def encode(self, bound: BoundArguments) -> str:
        values = dict(self._defaults)
        for name, value in bound.arguments.items():
            if name not in self._attached and self._sentinels.get(name, self) is not value:
                values[name] = value
        if self._instance and bound.args:
            values[INSTANCE] = self._instance(bound.args[0])
        return self._codec.encode(values, is_argument=True)

    def bind(self, text: str, given: BoundArguments | None, attached: Mapping[str, object]) -> BoundArguments:
        """The arguments in `text`, which a reviewer or the harness may have changed.

        The caller's own objects, which are `given`, are passed wherever they still say the same.
        """
        final = from_json(text)
        if given is not None and self._is_unchanged(given, final):
            return given
        bound = BoundArguments(self._signature, {})
        bound.arguments.update((name, it) for name, it in attached.items() if name in self._attached)
        said: dict[str, object] = {}
        if given is not None:
            said = from_json(self.encode(given))
            for name, value in given.arguments.items():
                if name in final and said.get(name, self) == final[name]:
                    bound.arguments[name] = value
        if self._instance and final.pop(INSTANCE, None) != said.get(INSTANCE) and given is not None:
            raise ValueError("the object that a method is called on cannot be changed")
        changed = {name: it for name, it in final.items() if said.get(name, self) != it}
        if changed:
            bound.arguments.update(self._codec.decode(json.dumps(changed)))
        if len(bound.arguments) < len(self._signature.parameters):
            bound.arguments.update(self._defaults | bound.arguments)
            bound.apply_defaults()
            if missing := self._signature.parameters.keys() - bound.arguments.keys():
                raise ValueError(f"only a call from Python can give it {', '.join(sorted(missing))}")
        return bound

    def _is_unchanged(self, given: BoundArguments, final: object) -> bool:
        """A short cut for the usual call, whose arguments are their own JSON."""
        values = {name: it for name, it in given.arguments.items() if name not in self._attached}
        return SCALARS.issuperset(map(type, values.values())) and self._written_defaults | values == final

    def result(self) -> Codec:
        """Made at first use, since a method's class is not defined when the method is."""
        if self._result is None:
            self._result = Codec(self._resolve(self._signature.return_annotation))
        return self._result

    @property
    def returns_nothing(self) -> bool:
        return self._signature.return_annotation in (None, "None")


def _is_required(parameter: Parameter) -> bool:
    is_variable = parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    return parameter.default is Parameter.empty and not is_variable


def _codec_of(types: dict[str, object]) -> Codec:
    def attempt(types: dict[str, object]) -> Codec:
        try:
            codec = Codec(TypedDict("ToolArguments", types, total=False))  # type: ignore[operator]
        except PydanticUndefinedAnnotation as error:
            raise NameError(error.message) from error
        codec.schema()
        return codec

    try:
        return attempt(types)
    except PydanticUserError:
        for name, annotation in types.items():
            try:
                attempt({name: annotation})
            except PydanticUserError as error:
                raise PolicyError(
                    f"the type of {name!r} has no JSON form: to pass it as it is, list it in `attached=[{name!r}]`"
                ) from error
        raise
