"""Saying why validation failed, without quoting the input."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from pydantic_core import ValidationError

# These hold what the annotation says, never what the input was.
_SAFE_CONTEXT = {
    *("gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "actual_length"),
    *("field_type", "pattern", "expected", "class", "class_name", "discriminator"),
    *("max_digits", "decimal_places", "whole_digits"),
}


def describe_invalid(
    error: ValidationError, names: Collection[str] | None = None, given: Any = None
) -> str:
    """Keys outside `names` are input. So is a number, unless `given` has a list in its place."""
    problems = []
    for detail in error.errors(include_input=False, include_url=False)[:5]:
        place = detail["loc"]
        known = names or (place[:1] if detail["type"] == "missing" else ())
        where = ".".join(_masked(place, known, given))
        safe = _SAFE_CONTEXT.issuperset(detail.get("ctx", ()))
        why = detail["msg"] if safe else f"Input is not valid ({detail['type']})"
        problems.append(f"{where}: {why}" if where else why)
    more = error.error_count() - len(problems)
    return "; ".join(problems) + (f"; and {more} more" if more else "")


def _masked(place: tuple[int | str, ...], known: Collection[Any], given: Any) -> Iterator[str]:
    for step in place:
        if isinstance(step, int) and isinstance(given, list | tuple):
            yield str(step)
            given = given[step] if 0 <= step < len(given) else None
        else:
            yield step if isinstance(step, str) and step in known else "*"
            # A step that is no key names a member of a union.
            given = given.get(step, given) if isinstance(given, Mapping) else given
