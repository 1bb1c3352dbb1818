"""Looking inside users' values: their parts, their identity, and which fields were never set."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any, TypedDict

SCALARS = frozenset({str, int, float, bool, bytes, type(None)})
SEQUENCES = (list, tuple, deque)
SETS = (set, frozenset)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Unset(TypedDict, total=False):
    """A model's `fields` that hold defaults, and the same for some `parts` or for `each`."""

    fields: list[str]
    parts: dict[str, Unset]
    each: Unset
    #: At the top, for parameters that travel as headers.
    headers: dict[str, Unset]


@lru_cache(1024)
def is_leaf(kind: type) -> bool:
    """Whether values of a class have no parts."""
    return _field_names(kind) is None and not issubclass(
        kind, (Mapping, Iterator, *SEQUENCES, *SETS)
    )


def fields_of(value: Any) -> dict[str, Any] | None:
    """Return the fields of a model or a dataclass, and None for anything else."""
    kind = value.__class__
    if (names := _field_names(kind)) is None:
        return None
    fields = {name: getattr(value, name, None) for name in names}
    return fields | extra if (extra := getattr(value, "__pydantic_extra__", None)) else fields


def parts_of(value: Any) -> dict[str, Any]:
    """Return what a value holds: by name where that is a string, and otherwise by position."""
    if isinstance(value, Mapping):
        numbered = enumerate(value.items())
        return {key if type(key) is str else str(n): part for n, (key, part) in numbered}
    if isinstance(value, SEQUENCES + SETS):
        return {str(n): part for n, part in enumerate(value)}
    return fields_of(value) or {}


def unset_in(value: Any) -> Unset:
    """Return which fields of the models in a value were left to their defaults."""
    found: Unset = {}
    if is_leaf(value.__class__) or (type(value) is list and SCALARS.issuperset(map(type, value))):
        return found
    parts = parts_of(value)
    given = getattr(value, "__pydantic_fields_set__", None)
    if given is not None and (left := [name for name in parts if name not in given]):
        found["fields"] = left
    inner = {
        key: unset
        for key, part in parts.items()
        if not is_leaf(part.__class__) and (unset := unset_in(part))
    }
    if not inner:
        return found
    first = next(iter(inner.values()))
    alike = len(inner) == len(parts) and all(each == first for each in inner.values())
    if alike and isinstance(value, SEQUENCES + SETS):
        found["each"] = first
    else:
        found["parts"] = inner
    return found


def constant_defaults(value: Any) -> dict[Any, Any]:
    """Return, as pydantic's `exclude`, the unset fields that a model would fill in the same."""
    given = getattr(value, "__pydantic_fields_set__", None)
    declared = {} if given is None else value.__pydantic_fields__
    if isinstance(value, SEQUENCES):
        parts: Mapping[Any, Any] = dict(enumerate(value))
    else:
        parts = value if isinstance(value, Mapping) else fields_of(value) or {}
    found: dict[Any, Any] = {}
    for key, part in parts.items():
        if key in declared and key not in (given or ()) and part == declared[key].default:
            found[key] = True
        elif type(part) not in SCALARS and (inner := constant_defaults(part)):
            found[key] = inner
    return found


def restore_unset(value: Any, unset: Unset) -> None:
    """Every field travels, so that a default keeps its value. This takes back their being set."""
    if fields := unset.get("fields"):
        getattr(value, "__pydantic_fields_set__", set()).difference_update(fields)
    if (each := unset.get("each")) and isinstance(value, SEQUENCES + SETS):
        for part in value:
            restore_unset(part, each)
    if inner := unset.get("parts"):
        parts = parts_of(value)
        for key in inner.keys() & parts.keys():
            restore_unset(parts[key], inner[key])


def defines(value: Any, method: str) -> bool:
    """Whether a value's class has its own version of a method of `object`."""
    return getattr(type(value), method) is not getattr(object, method)


def is_secret(value: Any) -> bool:
    return hasattr(value, "get_secret_value")


def holds(value: Any, test: Callable[[Any], bool]) -> bool:
    """Whether a value, or any part of it that is not a scalar, passes a test."""
    if type(value) in SCALARS:
        return False
    return test(value) or any(holds(part, test) for part in parts_of(value).values())


def identity(value: Any) -> Any:
    """Return JSON that is the same for equal values in any process, and differs otherwise."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Enum):
        return [type(value).__name__, identity(value.value)]
    if is_secret(value):
        return identity(value.get_secret_value())
    if isinstance(value, int | float | Decimal) and (number := Decimal(value)).is_finite():
        sign, digits, _ = number.as_tuple()
        significant = "".join(map(str, digits)).rstrip("0")
        return ["number", sign, significant, number.adjusted()] if significant else ["number"]
    if isinstance(value, datetime) and value.utcoffset() is not None:
        return ["instant", str(value - _EPOCH)]
    if isinstance(value, Mapping):
        return ["mapping", sorted(map(identity, value.items()), key=repr)]
    if isinstance(value, SETS):
        return ["set", sorted(map(identity, value), key=repr)]
    if isinstance(value, SEQUENCES):
        return ["sequence", *map(identity, value)]
    fields = fields_of(value)
    if fields is None and not defines(value, "__str__"):
        fields = getattr(value, "__dict__", None)
    return [type(value).__name__, str(value) if fields is None else identity(fields)]


@lru_cache(1024)
def _field_names(kind: type) -> tuple[str, ...] | None:
    names = getattr(kind, "__pydantic_fields__", getattr(kind, "__dataclass_fields__", None))
    return None if names is None else tuple(names)
