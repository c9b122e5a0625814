"""Values of an annotated type, to JSON and back."""

from typing import Any

from pydantic import ConfigDict, TypeAdapter

from ._values import steady

# Pydantic's defaults would refuse most bytes, and turn NaN into null.
_CONFIG = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants")
_MASK = '"**********"'


class Codec:
    def __init__(self, annotation: object) -> None:
        # In a list, since a model or a dataclass by itself takes no configuration.
        self._adapter: TypeAdapter[list[Any]] = TypeAdapter(list[annotation], config=_CONFIG)  # type: ignore[valid-type]
        self._adapter.rebuild(raise_errors=True)

    def schema(self) -> dict[str, Any]:
        """The schema of an object type, with its own definition at the top."""
        of_list = self._adapter.json_schema()
        definitions = of_list["$defs"]
        own: dict[str, Any] = definitions.pop(of_list["items"]["$ref"].removeprefix("#/$defs/"))
        own.pop("title", None)
        return {**own, "$defs": definitions} if definitions else own

    def encode(self, value: object, *, is_argument: bool = False) -> str:
        """Raises if the JSON would not stand for the value."""
        try:
            ready = steady(value, is_argument)
        except RecursionError:
            raise ValueError("it contains itself, or is too deep") from None
        dumped = self._adapter.serializer.to_json(
            [ready], by_alias=True, round_trip=True, warnings=False, polymorphic_serialization=True
        )
        text = dumped[1:-1].decode()
        if _MASK in text and self.decode(text) != value:
            raise ValueError("a secret in it is masked")
        return text

    def decode(self, text: str) -> Any:  # noqa: ANN401
        # A status check's bare verdict may stand for a result, and must not pass for the number 1.
        return self._adapter.validate_json(f"[{text}]", strict=True if text == "true" else None)[0]


ANY = Codec(Any)
