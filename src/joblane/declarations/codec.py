"""Typed values to JSON and back, with pydantic."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from types import NoneType, UnionType
from typing import Any, NotRequired, Union, get_args, get_origin

from pydantic_core import (
    SchemaSerializer,
    SchemaValidator,
    ValidationError,
    to_json,
    to_jsonable_python,
)

_PLAIN = {str: "str", int: "int", float: "float", bool: "bool", NoneType: "none"}
# Only for bytes and secrets do pydantic's defaults lose something on the way.
_CONFIG: Any = {"ser_json_bytes": "base64", "val_json_bytes": "base64"}
_OPAQUE = {"default", "expected", "members", "metadata", "custom_error_context"}
# These hold what the annotation says, never what the input was.
_SAFE_CONTEXT = {
    *("gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "actual_length"),
    *("field_type", "pattern", "expected", "class", "class_name", "discriminator"),
    *("max_digits", "decimal_places", "whole_digits"),
}


class Codec:
    """Validates a set of named values, and turns them into JSON values and back.

    Its methods raise `ValueError` with a text that quotes none of the values.
    """

    def __init__(self, fields: Mapping[str, Any], required: Collection[str]) -> None:
        self._fields = fields
        self._required = required
        self._names = set(fields)
        self._ambiguous = False
        self._serializer: SchemaSerializer | None = None
        plain = {name: _plain_schema(annotation) for name, annotation in fields.items()}
        if all(plain.values()):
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

    def load(self, values: Any) -> dict[str, Any]:
        """Validate JSON values."""
        if self._serializer is None:
            return self.check(values)
        try:
            loaded: dict[str, Any] = self._validator.validate_json(to_json(values), by_name=True)
        except ValidationError as error:
            problem = describe_invalid(error, self._names)
        else:
            return loaded
        raise ValueError(problem)

    def check(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Validate Python values."""
        try:
            checked: dict[str, Any] = self._validator.validate_python(values)
        except ValidationError as error:
            problem = describe_invalid(error, self._names)
        else:
            return checked
        raise ValueError(problem)

    def dump(self, values: Mapping[str, Any], exactly: bool = False) -> dict[str, Any]:
        """Return JSON values that `load` accepts and, if `exactly`, restores to the same types."""
        if self._serializer is None:
            return self.check(values)
        dumped = self.serialise(values)
        loaded = self.load(dumped)
        if exactly and self._ambiguous:
            try:
                meant = self.check(values)
            except ValueError:
                return dumped  # They were given as JSON values, so there is no type to lose.
            for name in values:
                if not _same_types(meant[name], loaded[name]):
                    raise ValueError(
                        f"{name}: would arrive as another type; annotate it with its exact type, "
                        "or give a union a discriminator"
                    )
        return dumped

    def serialise(self, values: Mapping[str, Any]) -> dict[str, Any]:
        if self._serializer is None:
            return dict(to_jsonable_python(values))
        dumped: dict[str, Any] = {}
        for name, value in values.items():
            try:
                dumped |= self._serializer.to_python(
                    {name: value}, mode="json", round_trip=True, by_alias=False, warnings=False
                )
            except Exception as error:
                raise ValueError(
                    f"{name}: cannot travel as JSON and arrive unchanged "
                    f"({type(error).__name__}); annotate it with its exact type"
                ) from None
        return dumped

    def json_schema(self) -> dict[str, Any]:
        schema: dict[str, Any] = self._adapter().json_schema()
        del schema["title"]
        return schema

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
        self._ambiguous |= kind in ("union", "model", "dataclass", "any")
        if kind == "dataclass-field":
            self._names.add(node["name"])
        if kind == "any" and "serialization" not in node:
            node["serialization"] = {"type": "function-plain", "function": only_json}
        writer = node.get("serialization", {}).get("function")
        if getattr(writer, "__name__", "").startswith("_serialize_secret"):
            node["serialization"] = {"type": "function-plain", "function": _reveal}
        return node


def only_json(value: Any) -> Any:
    """Refuse what would arrive as another type, having no annotation to restore it."""
    json.dumps(value, allow_nan=False)
    return value


def describe_invalid(error: ValidationError, names: Collection[str] | None = None) -> str:
    """Say where and why validation failed, quoting no input. Keys outside `names` are input."""
    problems = []
    for detail in error.errors(include_input=False, include_url=False)[:5]:
        place = detail["loc"]
        known = names or (place[:1] if detail["type"] == "missing" else ())
        where = ".".join(str(p) if isinstance(p, int) or p in known else "*" for p in place)
        safe = _SAFE_CONTEXT.issuperset(detail.get("ctx", ()))
        why = detail["msg"] if safe else f"Input is not valid ({detail['type']})"
        problems.append(f"{where}: {why}" if where else why)
    more = error.error_count() - len(problems)
    return "; ".join(problems) + (f"; and {more} more" if more else "")


def _same_types(meant: Any, got: Any) -> bool:
    kind = type(got)
    if kind is dict:
        pairs = isinstance(meant, Mapping) and meant.keys() == got.keys()
        return pairs and all(_same_types(meant[key], value) for key, value in got.items())
    if kind in (list, tuple):
        return isinstance(meant, list | tuple) and all(map(_same_types, meant, got))
    fields = getattr(kind, "__pydantic_fields__", None) or getattr(
        kind, "__dataclass_fields__", None
    )
    if fields is None:
        return isinstance(meant, kind) or (kind is float and isinstance(meant, int))
    return type(meant) is kind and all(
        _same_types(getattr(meant, name, None), getattr(got, name, None)) for name in fields
    )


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
