"""Whether a value that has been to JSON and back is still the one that was sent."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, time
from enum import Enum
from typing import Any, Literal, NamedTuple

from joblane.model.parts import (
    SCALARS,
    SEQUENCES,
    SETS,
    defines,
    fields_of,
    is_leaf,
    is_secret,
)

#: How much of a value is known before it travels. JSON that the caller wrote is input for the
#: validators, so only its `types` are. If Python cannot validate it, only its `models` are.
Known = Literal["values", "types", "models"]

_STRICT = json.JSONEncoder(allow_nan=False, ensure_ascii=False)
_TYPE = (
    "would arrive as another type; annotate it with its exact type, or give a union a discriminator"
)
_VALUE = (
    "would arrive with another value; make its validators accept their own result and its "
    "serialisers lose nothing, or send the model's input as a dict"
)
_PRIVATE = "is private, and would not travel; make it a field"
_EXTRA = "has extra fields that would arrive changed; declare them as fields"


def only_json(value: Any) -> Any:
    """Return a copy of what JSON carries unchanged. Raise `ValueError` for anything else."""
    try:
        copy = json.loads(_STRICT.encode(value).encode())
    except UnicodeError:
        raise ValueError("it holds a lone surrogate, which is not Unicode text") from None
    except (TypeError, RecursionError) as error:
        raise ValueError(f"it is not JSON ({error})") from None
    if copy != value:
        raise ValueError("JSON would change a tuple in it, or a key that is not a string")
    return copy


class Difference(NamedTuple):
    """`path` names fields and positions, and never a key, which may be data."""

    path: tuple[str, ...]
    why: str

    def __str__(self) -> str:
        return f"{'.'.join(self.path)}: {self.why}"


class Comparison(NamedTuple):
    """With `any_sequence`, an annotation has said that a list will do for a tuple."""

    known: Known
    any_sequence: bool

    def first(self, pairs: Iterable[tuple[object, Any, Any]]) -> Difference | None:
        """Return the first difference among named pairs of what was meant and what arrived."""
        for name, meant, got in pairs:
            if type(meant) is type(got) and type(got) in SCALARS and meant == got:
                continue
            if found := self._between(meant, got):
                return Difference((str(name), *found.path), found.why)
        return None

    def _between(self, meant: Any, got: Any) -> Difference | None:
        if type(meant) is type(got) and is_leaf(got.__class__):
            return None if self.known != "values" or _equal(meant, got) else Difference((), _VALUE)
        if type(meant) is type(got) is list and _same_scalars(meant, got):
            return None
        if (fields := fields_of(meant)) is not None:
            inside = self._replace(known="values") if self.known == "models" else self
            return inside._models(meant, fields, got)
        if isinstance(meant, Iterator) or isinstance(got, Iterator):
            return None
        if self.known == "models":
            return self._models_within(meant, got)
        if not self._same_type(meant, got):
            return Difference((), _TYPE)
        if isinstance(got, (Mapping, *SEQUENCES, *SETS)):
            return self._collections(meant, got)
        return None if self.known == "types" or _equal(meant, got) else Difference((), _VALUE)

    def _same_type(self, meant: Any, got: Any) -> bool:
        if isinstance(meant, Enum | bool):
            return type(meant) is type(got)
        return (
            isinstance(meant, type(got))
            or (type(got) is float and isinstance(meant, int))
            or (self.any_sequence and type(got) is list and isinstance(meant, SEQUENCES))
        )

    def _collections(self, meant: Any, got: Any) -> Difference | None:
        if len(meant) != len(got):
            return Difference((), _VALUE)
        if isinstance(got, Mapping):
            keys = self.first(("*", *pair) for pair in zip(meant, got, strict=True))
            values = zip(meant.values(), got.values(), strict=True)
            if keys and meant.keys() == got.keys():  # A validator may have sorted them.
                keys, values = None, zip(meant.values(), map(got.get, meant), strict=True)
            return keys or self.first(("*", *pair) for pair in values)
        if isinstance(got, SETS):
            return None if self.known == "types" or meant == got else Difference((), _VALUE)
        return self.first(zip(range(len(got)), meant, got, strict=True))

    def _models_within(self, meant: Any, got: Any) -> Difference | None:
        if isinstance(meant, Mapping):
            arrived = got if isinstance(got, Mapping) else fields_of(got) or {}
            return self.first(("*", meant[key], arrived[key]) for key in meant if key in arrived)
        if isinstance(meant, SEQUENCES) and isinstance(got, SEQUENCES):
            return self.first(zip(range(len(got)), meant, got, strict=False))
        return None

    def _models(self, meant: Any, fields: dict[str, Any], got: Any) -> Difference | None:
        if type(meant) is not type(got) and _class_of(meant) is not _class_of(got):
            return Difference((), _TYPE)
        arrived, extra = fields_of(got) or {}, getattr(meant, "__pydantic_extra__", None) or {}
        if fields.keys() != arrived.keys() or (
            extra and self.first((0, extra[k], arrived[k]) for k in extra)
        ):
            return Difference((), _EXTRA)
        given = getattr(meant, "__pydantic_fields_set__", fields)
        sent = getattr(got, "__pydantic_fields_set__", fields)
        # A default is not validated, so `x: Decimal = 0` rightly arrives as a Decimal.
        found = self.first(
            (name, value, arrived[name])
            for name, value in fields.items()
            if name not in extra
            and (name in given or (name in sent and not _equal_default(value, arrived[name])))
        )
        return found or (_private(meant, got) if self.known == "values" else None)


def _same_scalars(meant: list[Any], got: list[Any]) -> bool:
    kinds = [*map(type, meant)]
    return SCALARS.issuperset(kinds) and kinds == [*map(type, got)] and meant == got


def _class_of(model: Any) -> Any:
    """`Page(...)` may be given for `Page[int]`."""
    return getattr(model, "__pydantic_generic_metadata__", {}).get("origin") or type(model)


def _private(meant: Any, got: Any) -> Difference | None:
    arrived = getattr(got, "__pydantic_private__", None) or {}
    for name, value in (getattr(meant, "__pydantic_private__", None) or {}).items():
        # A lock or a client is made afresh in each process, and says nothing of the value.
        if defines(value, "__eq__") and not (name in arrived and _equal(value, arrived[name])):
            return Difference((name,), _PRIVATE)
    return None


def _equal_default(meant: Any, got: Any) -> bool:
    return _equal(list(meant), got) if type(meant) is tuple else _equal(meant, got)


def _equal(meant: Any, got: Any) -> bool:
    if is_secret(meant) and is_secret(got):
        return _equal(meant.get_secret_value(), got.get_secret_value())
    if isinstance(meant, datetime | time) and type(got) in (datetime, time):
        zoned = (meant.tzinfo is None) == (got.tzinfo is None)
        same_clock = type(got).isoformat(meant) == got.isoformat()
        return zoned and same_clock and not getattr(meant, "nanosecond", 0)
    if not defines(got, "__eq__") and not isinstance(got, Enum | None):
        return getattr(meant, "__dict__", None) == getattr(got, "__dict__", None)
    try:
        same = meant == got
        # An array answers for each of its items, and NaN is unequal to itself.
        return bool(same.all() if hasattr(same, "all") else same or (meant != meant and got != got))
    except Exception:
        return False
