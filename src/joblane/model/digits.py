"""Keeping every digit of a JSON number that is meant for a `Decimal`.

Parsers make a float of it, pydantic's too. So it is parsed again with its text, and where the
annotation asks for a decimal it becomes a string, as Joblane's own producers send it.
"""

from __future__ import annotations

import json
from decimal import Decimal
from typing import Any

_WRAPPERS = ("json_schema", "lax_schema", "arguments_schema", "schema")


class Number(float):
    """A float that remembers how it was written."""

    text: str

    def __new__(cls, text: str) -> Number:
        number = super().__new__(cls, text)
        number.text = str(text)
        return number

    @property
    def is_exact(self) -> bool:
        return Decimal(self.text) == Decimal(repr(float(self)))


def parse(text: str | bytes) -> Any:
    """Parse JSON, with a `Number` for each float."""
    return json.loads(text, parse_float=Number)


def write(value: Any) -> str:
    """Return the JSON that `parse` read."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{write(key)}:{write(part)}" for key, part in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(write, value)) + "]"
    return value.text if isinstance(value, Number) else json.dumps(value, ensure_ascii=False)


def spell_out(value: Any, schema: Any, definitions: dict[str, Any]) -> Any:
    """Return a value with strings for the numbers that a core schema reads as decimals."""
    if not (schema and isinstance(value, Number | list | dict)):
        return value
    if schema["type"] == "decimal":
        return value.text if isinstance(value, Number) else value
    if alternatives := _alternatives(schema, definitions):
        kinds = {each["type"] for each in alternatives}
        if isinstance(value, Number) and ("float" in kinds or ("str" in kinds and value.is_exact)):
            return value  # Otherwise a string keeps its digits, whichever member takes it.
        for each in alternatives:
            value = spell_out(value, each, definitions)
        return value
    if isinstance(value, list):
        items = schema.get("items_schema") or []
        items = items if isinstance(items, list) else [items]
        items = items or [field["schema"] for _, field in _fields(schema)] or [None]
        last = len(items) - 1
        return [spell_out(part, items[min(n, last)], definitions) for n, part in enumerate(value)]
    if isinstance(value, dict):
        named = {
            key: field["schema"] for name, field in _fields(schema) for key in _keys(name, field)
        }
        other = schema.get("values_schema") or schema.get("extras_schema")
        return {k: spell_out(part, named.get(k, other), definitions) for k, part in value.items()}
    return value


def _alternatives(schema: Any, definitions: dict[str, Any]) -> list[Any]:
    """Return the schemas that read the same value as this one does."""
    if schema["type"] == "definition-ref":
        return [definitions[schema["schema_ref"]]]
    if choices := schema.get("choices") or schema.get("steps"):
        listed = choices.values() if isinstance(choices, dict) else choices
        return [each[0] if isinstance(each, tuple) else each for each in listed]
    return [schema[key] for key in _WRAPPERS if isinstance(schema.get(key), dict)][:1]


def _fields(schema: Any) -> list[tuple[str, Any]]:
    fields = schema.get("fields") or schema.get("arguments_schema") or {}
    return [*fields.items()] if isinstance(fields, dict) else [(f["name"], f) for f in fields]


def _keys(name: str, field: Any) -> list[str]:
    alias = field.get("validation_alias") or []
    paths = [[alias]] if isinstance(alias, str) else alias
    return [name, *(path[0] for path in paths if isinstance(path, list) and len(path) == 1)]
