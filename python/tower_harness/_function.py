"""A decorated function, and how it is declared to the policy."""

from __future__ import annotations

import inspect
import json
import re
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from . import _process
from ._errors import PolicyError
from ._keys import Exceptions, Options, Table, to_json

if TYPE_CHECKING:
    from ._harness import Harness
    from ._signature import Signature


def is_async(function: Callable[..., object]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def _signature_of(function: Callable[..., object]) -> inspect.Signature:
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        # There an annotation needs no quotes to name a class that is defined later.
        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


class Function:
    """`names` are the local names where it was defined, which its annotations may use."""

    def __init__(
        self, harness: Harness, plain: Callable[..., Any], reads: bool, keywords: Table, names: Mapping[str, object]
    ) -> None:
        options: Any = {key: it for key, it in keywords.items() if key in Options.__optional_keys__}
        self.harness, self.plain, self.is_async = harness, plain, is_async(plain)
        self.name: str = options.get("name") or getattr(plain, "__name__", "<lambda>")
        self._refuse_if(self.name == "<lambda>", "the function has no name: give it one with `name=`")
        self._refuse_if(isinstance(plain, (classmethod, staticmethod)), f"put @{type(plain).__name__} above the guard")
        self._refuse_if(
            inspect.isgeneratorfunction(plain) or inspect.isasyncgenfunction(plain),
            "a generator does its work after it has returned, where nothing guards it: return a list",
        )
        self.description: str = options.get("description") or inspect.getdoc(plain) or ""
        self.inline: bool = options.get("inline", False)
        self._refuse_if(self.inline and self.is_async, "`inline` is for a plain function, and this is a coroutine")
        self.kinds: dict[str, Exceptions] = {
            kind: options[kind] for kind in ("rejected", "unavailable", "reported") if kind in options
        }
        for kind, types in self.kinds.items():
            listed = types if isinstance(types, tuple) else (types,)
            are_types = all(isinstance(it, type) and issubclass(it, Exception) for it in listed)
            self._refuse_if(not are_types, f"`{kind}` is an exception's type, or a tuple of them")

        self.parameters = _signature_of(plain)
        first = next(iter(self.parameters.parameters), "")
        self.is_method = first in ("self", "cls")
        self.instance: Callable[[Any], object] | None = options.get("instance")
        self._refuse_if(self.instance is not None and not self.is_method, "`instance` is for a method")
        self.attached: list[str] = [*options.get("attached", ()), *([first] if self.is_method else [])]
        for name in self.attached:
            self._refuse_if(name not in self.parameters.parameters, f"`attached` names {name!r}, which is no parameter")
        annotations = [
            self.parameters.return_annotation,
            *(it.annotation for it in self.parameters.parameters.values()),
        ]
        self._names = {name: names[name] for name in re.findall(r"\w+", str(annotations)) if name in names}
        self._signature: Signature | None = None
        self._declare(reads, {key: it for key, it in keywords.items() if key not in options})

    def _refuse_if(self, is_wrong: bool, why: str) -> None:
        if is_wrong:
            raise PolicyError(f"tools.{self.name}: {why}")

    def _declare(self, reads: bool, keys: dict[str, Any]) -> None:
        catalog, earlier = self.harness._catalog, self.harness._functions.get(self.name)
        self._refuse_if(
            earlier is not None and _origin(earlier.plain) != _origin(self.plain),
            "another function has this name, and the two would share their records: give one of them a `name=`",
        )
        stated = None
        if catalog.lists(self.name):
            self._refuse_if(bool(keys), f"the policy lists this tool, so its keys belong there: {', '.join(keys)}")
            self._refuse_if(catalog.traits(self.name).reads != reads, "the policy gives it another `effect`")
        else:
            effect = keys.setdefault("effect", "read" if reads else "write")
            self._refuse_if((effect == "read") != reads, f"this decorator is not for `effect={effect!r}`")
            stated = to_json(with_names(self.harness, {"risk": "auto", **keys} if reads else keys))
        try:
            signature = self._read_signature()
        except NameError:
            signature = None
        catalog.add(self.name, stated, (self.description, json.dumps(signature.schema)) if signature else None)
        traits = catalog.traits(self.name)
        self.reads, self.key_argument = traits.reads, traits.key_argument
        self._refuse_if(
            self.is_method and traits.compares_all and self.instance is None and "self" in self.attached,
            "it tells calls apart by all of their arguments, but cannot compare `self`. Say which object it is, as "
            "in `instance=lambda self: self.id`, with a constant if they are all the same",
        )
        self._signature = signature
        self.harness._functions[self.name] = self
        if signature is None:
            self.harness._unresolved.append(self)

    def _read_signature(self) -> Signature:
        # Pydantic is slow to import, and the program has no use for it.
        from ._signature import Signature

        try:
            return Signature(self.plain, self.parameters, self.attached, self.instance, self._names)
        except PolicyError as error:
            raise PolicyError(f"tools.{self.name}: {error}") from error.__cause__

    @property
    def signature(self) -> Signature:
        """Is read now if an annotation named something that was defined later."""
        if self._signature is None:
            with _process.lock:
                try:
                    signature = self._read_signature()
                except NameError as error:
                    why = f"its annotations cannot be read: {error}. Import that, or list the parameter in `attached`"
                    raise PolicyError(f"tools.{self.name}: {why}") from error
                self.harness._catalog.add(self.name, None, (self.description, json.dumps(signature.schema)))
                self._signature = signature
        return self._signature

    @property
    def needs_attachment(self) -> bool:
        return any(self.parameters.parameters[name].default is inspect.Parameter.empty for name in self.attached)

    def bind(self, args: tuple[object, ...], kwargs: dict[str, object], key: object = "") -> inspect.BoundArguments:
        """The harness gives the key, so the caller need not."""
        if self.key_argument is None:
            return self.parameters.bind(*args, **kwargs)
        bound = self.parameters.bind_partial(*args, **kwargs)
        bound.arguments[self.key_argument] = key
        return self.parameters.bind(*bound.args, **bound.kwargs)


def _origin(plain: Callable[..., object]) -> tuple[object, ...]:
    """Stays the same when a notebook's cell or a factory runs again."""
    qualified = getattr(plain, "__qualname__", "<lambda>")
    owner = plain if qualified.endswith("<lambda>") else getattr(plain, "__self__", None)
    return getattr(plain, "__module__", None), qualified, id(owner)


def with_names(harness: Harness, keys: Table) -> Table:
    """Puts the tools' names where functions stand for them. A plain function that only reads becomes a tool."""

    def name(key: str, tool: object) -> object:
        if not callable(tool):
            return tool
        if known := harness.name_of(tool):
            return known
        if key == "status_check" or (key == "fallback" and keys.get("effect") == "read"):
            return Function(harness, tool, True, {}, {}).name
        raise PolicyError(f"`{key}` takes a function that this harness's `write` has decorated, or a tool's name")

    named = dict(keys)
    for key in ("status_check", "undo"):
        if key in keys:
            named[key] = name(key, keys[key])
    for key in ("fallback", "reopened_by"):
        if isinstance(tools := keys.get(key), (list, tuple)):
            named[key] = [name(key, tool) for tool in tools]
        elif callable(tools):
            raise PolicyError(f"`{key}` is a list")
    check = keys.get("status_check")
    if callable(check) and str(_signature_of(check).return_annotation) in _VERDICTS:
        named.setdefault("applied_at", "")
    return named


_VERDICTS = {str(bool), "bool", "bool | None", "Optional[bool]", "typing.Optional[bool]"}
