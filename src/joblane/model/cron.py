"""Scheduler's cron dialect: translating Unix cron to it, and finding when it fires."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from datetime import date, datetime, timedelta, tzinfo
from functools import cache
from typing import NamedTuple


class _Field(NamedTuple):
    name: str
    low: int
    high: int
    words: tuple[str, ...] = ()


_DAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_MINUTE = _Field("minute", 0, 59)
_HOUR = _Field("hour", 0, 23)
_DAY = _Field("day of month", 1, 31)
_MONTH = _Field("month", 1, 12, _MONTHS)
_WEEKDAY = _Field("day of week", 1, 7, _DAYS)
_UNIX_WEEKDAY = _Field("day of week", 0, 7, _DAYS)
_YEAR = _Field("year", 1970, 2199)
_MACROS = {
    "@HOURLY": "0 * * * *",
    "@DAILY": "0 0 * * *",
    "@MIDNIGHT": "0 0 * * *",
    "@WEEKLY": "0 0 * * 0",
    "@MONTHLY": "0 0 1 * *",
    "@YEARLY": "0 0 1 1 *",
    "@ANNUALLY": "0 0 1 1 *",
}


def translate(unix: str) -> tuple[str, ...]:
    """Return the Scheduler expressions that together fire when a Unix expression does."""
    text = unix.strip().upper()
    fields = _MACROS.get(text, text).split()
    if len(fields) != 5:
        raise ValueError(
            f"it has {len(fields)} fields, and Unix cron has five: minute, hour, day of month, "
            "month and day of week (write Scheduler's six as 'cron(...)')"
        )
    minute, hour, day, month, weekday = fields
    times = f"{_render(_values(minute, _MINUTE), _MINUTE)} {_render(_values(hour, _HOUR), _HOUR)}"
    months = _render(_values(month, _MONTH), _MONTH)
    days = _render(_values(day, _DAY), _DAY)
    weekdays = _render(sorted({n % 7 + 1 for n in _values(weekday, _UNIX_WEEKDAY)}), _WEEKDAY)
    by_day = f"cron({times} {days} {months} ? *)"
    by_weekday = f"cron({times} ? {months} {weekdays} *)"
    if "*" not in (day[0], weekday[0]):
        # Unix fires when either day field matches; Scheduler takes only one of them.
        return (by_day, by_weekday)
    if weekdays == "*":
        return (by_day,)
    if days == "*":
        return (by_weekday,)
    raise ValueError("crons disagree on '*/n' in one day field beside the other; list the days")


class Cron:
    """A parsed `cron(...)` expression."""

    def __init__(self, expression: str) -> None:
        fields = expression[len("cron(") : -1].upper().split()
        if len(fields) != 6:
            raise ValueError(f"it has {len(fields)} fields, and Scheduler's cron(...) has six")
        minute, hour, day, month, weekday, year = fields
        if (day == "?") == (weekday == "?"):
            raise ValueError("exactly one of day of month and day of week must be '?'")
        self._minutes = _values(minute, _MINUTE, wraps=True)
        self._hours = _values(hour, _HOUR, wraps=True)
        self._months = _values(month, _MONTH, wraps=True)
        self._years = _values(year, _YEAR)
        self._on = _weekday_rule(weekday) if day == "?" else _day_rule(day)

    def possible(self) -> bool:
        return next(self._dates(date.min), None) is not None

    def next_after(self, moment: float, zone: tzinfo) -> float | None:
        """Return the next firing. A time that a clock change skips is skipped; none repeats."""
        local = datetime.fromtimestamp(moment, zone)
        today = local.date()
        for day in self._dates(today):
            for hour in self._hours:
                if day == today and hour < local.hour:
                    continue
                for minute in self._minutes:
                    if day == today and (hour, minute) <= (local.hour, local.minute):
                        continue
                    wall = datetime(day.year, day.month, day.day, hour, minute, tzinfo=zone)
                    stamp = wall.timestamp()
                    if stamp > moment and datetime.fromtimestamp(stamp, zone) == wall:
                        return stamp
        return None

    def _dates(self, start: date) -> Iterator[date]:
        for year in self._years:
            for month in self._months if year >= start.year else ():
                if (year, month) < (start.year, start.month):
                    continue
                day = max(start, date(year, month, 1))
                while day.month == month:
                    if self._on(day):
                        yield day
                    day += timedelta(1)


def _day_rule(text: str) -> Callable[[date], bool]:
    if text == "LW":
        return lambda day: day.day == _nearest_weekday(day, _last_day(day))
    if match := re.fullmatch(r"L(?:-(\d+))?", text):
        return lambda day: day.day == _last_day(day) - int(match[1] or 0)
    if text.endswith("W"):
        wanted = _number(text[:-1], _DAY)
        return lambda day: wanted <= _last_day(day) and day.day == _nearest_weekday(day, wanted)
    days = _values(text, _DAY, wraps=True)
    return lambda day: day.day in days


def _weekday_rule(text: str) -> Callable[[date], bool]:
    def number(day: date) -> int:
        return day.isoweekday() % 7 + 1

    if "#" in text:
        name, _, nth = text.partition("#")
        wanted, week = _number(name, _WEEKDAY), _number(nth, _Field("week of month", 1, 5))
        return lambda day: number(day) == wanted and (day.day + 6) // 7 == week
    if text.endswith("L") and text != "L":
        wanted = _number(text[:-1], _WEEKDAY)
        return lambda day: number(day) == wanted and day.day + 7 > _last_day(day)
    weekdays = _values("SAT" if text == "L" else text, _WEEKDAY, wraps=True)
    return lambda day: number(day) in weekdays


def _last_day(day: date) -> int:
    return ((day.replace(day=28) + timedelta(4)).replace(day=1) - timedelta(1)).day


def _nearest_weekday(within: date, day: int) -> int:
    match within.replace(day=day).isoweekday():
        case 6:
            return day - 1 if day > 1 else day + 2
        case 7:
            return day + 1 if day < _last_day(within) else day - 2
    return day


@cache
def _values(text: str, field: _Field, wraps: bool = False) -> list[int]:
    every = range(field.low, field.high + 1)
    values: set[int] = set()
    for part in text.split(","):
        span, slash, step = part.partition("/")
        start, dash, end = span.partition("-")
        first = field.low if span == "*" else _number(start, field)
        last = field.high if span == "*" or slash else first
        if dash:
            last = _number(end, field)
            if field is _UNIX_WEEKDAY and last == 0 < first:
                last = 7
        if last < first and not wraps:
            raise ValueError(f"the {field.name} range {span} runs backwards")
        ring = [*every[first - field.low :], *every[: first - field.low]]
        stride = _number(step, _Field(f"{field.name} step", 1, len(every))) if slash else 1
        values.update(ring[: ring.index(last) + 1 : stride])
    return sorted(values)


def _number(text: str, field: _Field) -> int:
    if text in field.words:
        return field.low + field.words.index(text)
    if not (text.isascii() and text.isdigit() and field.low <= int(text) <= field.high):
        raise ValueError(f"the {field.name} must be from {field.low} to {field.high}, not {text!r}")
    return int(text)


def _render(values: list[int], field: _Field) -> str:
    def word(value: int) -> str:
        return field.words[value - field.low] if field.words else str(value)

    if len(values) == field.high - field.low + 1:
        return "*"
    if len(values) > 2 and not field.words:
        step = values[1] - values[0]
        if step > 1 and values == list(range(values[0], field.high + 1, step)):
            return f"{values[0]}/{step}"
    starts = [value for value in values if value - 1 not in values]
    ends = [value for value in values if value + 1 not in values]
    return ",".join(
        word(start) if start == end else f"{word(start)}-{word(end)}"
        for start, end in zip(starts, ends, strict=True)
    )
