"""Checks for the numbers and durations that options take."""

from __future__ import annotations

import math
from datetime import timedelta

Duration = float | timedelta

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR


def seconds(value: Duration, what: str, least: float = 0, most: float = math.inf) -> float:
    """Return a duration in seconds, or raise `ValueError`."""
    number = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(number, bool) or not isinstance(number, int | float):
        raise ValueError(f"{what} must be seconds or a timedelta, not {value!r}")
    if not (math.isfinite(number) and least <= number <= most):
        raise ValueError(f"{what} must be {_range(least, most)} seconds, not {number!r}")
    return number


def count(value: int, what: str, least: int = 1, most: float = math.inf) -> int:
    """Return a whole number within bounds, or raise `ValueError`."""
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise ValueError(f"{what} must be a whole number, {_range(least, most)}, not {value!r}")
    return value


def exception_types(value: object, what: str) -> tuple[type[BaseException], ...]:
    """Return one exception class, or several, as a tuple for `isinstance`."""
    types = tuple(value) if isinstance(value, tuple | list | set) else (value,)
    if not all(isinstance(each, type) and issubclass(each, BaseException) for each in types):
        raise ValueError(f"{what} takes exception classes, not {value!r}")
    return types


def _range(least: float, most: float) -> str:
    return f"at least {least:,}" if most == math.inf else f"from {least:,} to {most:,}"
