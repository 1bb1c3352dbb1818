"""Typed values to JSON and back, with pydantic."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Mapping
from types import NoneType, UnionType
from typing import Any, NotRequired, Union, get_args, get_origin

from pydantic_core import (
    PydanticSerializationError,
    SchemaSerializer,
    SchemaValidator,
    ValidationError,
    to_json,
    to_jsonable_python,
)

from joblane.model import digits
from joblane.model.fidelity import Comparison, Known, only_json
from joblane.model.invalid import describe_invalid
from joblane.model.parts import constant_defaults, holds

_UNREADABLE = (
    " when it was read back from JSON; make its validators accept what its serialisers write, "
    "send the model's input as a dict, or choose a type that pydantic can read from JSON"
)
_PLAIN = {str: "str", int: "int", float: "float", bool: "bool", NoneType: "none"}
# Only for bytes and secrets do pydantic's defaults lose something on the way.
_CONFIG: Any = {"ser_json_bytes": "base64", "val_json_bytes": "base64"}
_OPAQUE = {"default", "expected", "members", "metadata", "custom_error_context"}


class Codec:
    """Validates a set of named values, and turns them into JSON values and back.

    Its methods raise `ValueError` with a text that quotes none of the values.
    """

    def __init__(self, fields: Mapping[str, Any], required: Collection[str]) -> None:
        self._fields = fields
        self._required = required
        self._names = set(fields)
        self._any_sequence = False
        #: Whether a decimal is asked for anywhere.
        self.has_decimals = False
        self._definitions: dict[str, Any] = {}
        self._serializer: SchemaSerializer | None = None
        plain = {name: _plain_schema(annotation) for name, annotation in fields.items()}
        self.is_plain = all(plain.values())
        if self.is_plain:
            # pydantic's schema builder takes 30 ms to import, and JSON's own types need none.
            schema: Any = {
                "type": "typed-dict",
                "fields": {
                    name: {"type": "typed-dict-field", "schema": each, "required": name in required}
                    for name, each in plain.items()
                },
            }
            self._validator = SchemaValidator(schema)
        else:
            schema = self._lossless(self._adapter().core_schema)
            self._validator = SchemaValidator(schema, _CONFIG, _use_prebuilt=False)
            self._serializer = SchemaSerializer(schema, _CONFIG, _use_prebuilt=False)
        self._schema = schema

    def load(self, values: Any) -> dict[str, Any]:
        """Validate JSON values."""
        return self.check(values) if self._serializer is None else self._load(values, "constants")

    def check(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Validate Python values."""
        try:
            checked: dict[str, Any] = self._validator.validate_python(values)
        except ValidationError as error:
            problem = describe_invalid(error, self._names, values)
        else:
            return checked
        raise ValueError(problem)

    def dump(self, values: Mapping[str, Any], validated: bool = False) -> dict[str, Any]:
        """Return JSON values from which `load` gives what `check` would, or if the values are
        `validated` already, gives them again."""
        if self._serializer is None:
            return self.check(values)
        values = {name: [*v] if _is_iterator(v) else v for name, v in values.items()}
        try:
            return self._dump(values, validated, {})
        except ValueError:
            # A default is never validated, so one such as `name: str = None` cannot travel.
            if not (left_out := constant_defaults(values)) or holds(values, _is_iterator):
                raise
        return self._dump(values, validated, left_out)

    def serialise(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return JSON values, whether or not they would be read back the same."""
        if self._serializer is None:
            return dict(to_jsonable_python(values))
        return {name: self._serialise(name, value) for name, value in values.items()}

    def spell_out(self, name: str, value: Any) -> Any:
        """Return a value from `digits.parse`, with strings for its decimals."""
        return digits.spell_out({name: value}, self._schema, self._definitions)[name]

    def json_schema(self) -> dict[str, Any]:
        schema: dict[str, Any] = self._adapter().json_schema()
        del schema["title"]
        return schema

    def _dump(self, values: Mapping[str, Any], validated: bool, left_out: Any) -> dict[str, Any]:
        written = {} if validated else _json_among(values)
        dumped = {
            name: written[name] if name in written else self._serialise(name, value, left_out)
            for name, value in values.items()
        }
        meant = values if validated else self._meant(values)
        try:
            loaded = self._load(dumped, "strings")  # As `encode` writes infinities.
        except ValueError as error:
            raise ValueError(f"{error}{'' if meant is None else _UNREADABLE}") from None
        except Exception as error:
            names = ", ".join(name for name in values if name not in written) or ", ".join(values)
            raise ValueError(
                f"{names}: a validator raised {type(error).__name__}{_UNREADABLE}"
            ) from None
        for name, value in values.items():
            known: Known = "models" if meant is None else "types" if name in written else "values"
            pair = (name, value if meant is None else meant[name], loaded[name])
            if difference := Comparison(known, self._any_sequence).first([pair]):
                raise ValueError(str(difference))
        return dumped

    def _load(self, values: Any, infinities: Any) -> dict[str, Any]:
        try:
            text = to_json(values, inf_nan_mode=infinities)
            loaded: dict[str, Any] = self._validator.validate_json(text, by_name=True)
        except ValidationError as error:
            problem = describe_invalid(error, self._names, values)
        except PydanticSerializationError:
            problem = "it is nested too deeply, or holds text that is not Unicode"
        else:
            return loaded
        raise ValueError(problem)

    def _meant(self, values: Mapping[str, Any]) -> dict[str, Any] | None:
        """Return None for values that are valid only as JSON, if at all."""
        try:
            return self.check(values)
        except Exception:
            return None

    def _serialise(self, name: str, value: Any, left_out: Any = None) -> Any:
        assert self._serializer
        try:
            return self._serializer.to_python(
                {name: value},
                mode="json",
                exclude=left_out or None,
                round_trip=True,
                by_alias=False,
                warnings=False,
            )[name]
        except Exception as error:
            # Only our own function's reason is known to quote no value.
            why = (
                str(error).partition("`only_json`: ValueError: ")[2]
                or f"writing it raised {type(error).__name__}"
            )
            raise ValueError(
                f"{name}: cannot travel as JSON and arrive unchanged, "
                f"as {why}; annotate it with its exact type"
            ) from None

    def _adapter(self) -> Any:
        from pydantic import ConfigDict, TypeAdapter, with_config
        from typing_extensions import TypedDict

        fields = {
            name: annotation if name in self._required else NotRequired[annotation]
            for name, annotation in self._fields.items()
        }
        values = TypedDict("values", fields)  # type: ignore[misc]
        return TypeAdapter(with_config(ConfigDict(arbitrary_types_allowed=True))(values))

    def _lossless(self, node: Any) -> Any:
        """Copy a core schema, so that what it writes is what it reads, in users' models too."""
        if isinstance(node, list | tuple):
            return type(node)(map(self._lossless, node))
        if not isinstance(node, dict):
            return node
        kind = node.get("type")
        if not isinstance(kind, str):
            return {key: self._lossless(value) for key, value in node.items()}
        node = {k: v if k in _OPAQUE else self._lossless(v) for k, v in node.items()}
        node.pop("serialization_exclude", None)
        node.pop("serialization_exclude_if", None)
        if kind in ("model", "dataclass", "typed-dict"):
            node["config"] = {**(node.get("config") or {}), **_CONFIG}
        if kind in ("model-fields", "typed-dict"):
            self._names.update(node["fields"])
        if kind in ("model", "dataclass"):
            node["revalidate_instances"] = "never"  # That would run its validators once more.
        if "ref" in node:
            self._definitions[node["ref"]] = node
        self.has_decimals |= kind == "decimal"
        self._any_sequence |= (
            kind == "is-instance" and getattr(node["cls"], "__name__", "") == "Sequence"
        )
        if kind == "dataclass-field":
            self._names.add(node["name"])
        if kind == "any" and "serialization" not in node:
            node["serialization"] = {"type": "function-plain", "function": only_json}
        writer = node.get("serialization", {}).get("function")
        # Should pydantic rename this, `dump` sees the asterisks arrive, and refuses.
        if getattr(writer, "__name__", "").startswith("_serialize_secret"):
            node["serialization"] = {"type": "function-plain", "function": _reveal}
        return node


def _json_among(values: Mapping[str, Any]) -> dict[str, Any]:
    found = {}
    for name, value in values.items():
        if type(value) in _PLAIN or type(value) in (dict, list):
            with contextlib.suppress(ValueError):
                found[name] = only_json(value)
    return found


def _is_iterator(value: Any) -> bool:
    """Such a value can be read only once."""
    return isinstance(value, Iterator)


def _reveal(secret: Any) -> Any:
    return secret.get_secret_value() if hasattr(secret, "get_secret_value") else secret


def _plain_schema(annotation: Any) -> dict[str, Any] | None:
    if isinstance(annotation, type) and annotation in _PLAIN:
        return {"type": _PLAIN[annotation]}
    origin, args = get_origin(annotation), get_args(annotation)
    if origin is list and args and (items := _plain_schema(args[0])):
        return {"type": "list", "items_schema": items}
    optional = origin in (Union, UnionType) and args[1:] == (NoneType,)
    if optional and (inner := _plain_schema(args[0])):
        return {"type": "nullable", "schema": inner}
    return None
