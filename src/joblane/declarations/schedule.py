"""Schedules, and the ticks that they send."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import UTC, tzinfo
from typing import TYPE_CHECKING, Any, NamedTuple

from joblane.declarations.errors import suggest
from joblane.declarations.values import DAY, HOUR, MINUTE, Duration, seconds

if TYPE_CHECKING:
    from joblane.declarations.cron import Cron

_UNITS = {"day": DAY, "hour": HOUR, "minute": MINUTE}


class Schedule(NamedTuple):
    """Run a job `every` so often or by `cron`, with `data` as its arguments.

    `cron` is five-field Unix cron, or Scheduler's `cron(...)` or `rate(...)`.
    """

    every: Duration | None = None
    cron: str | None = None
    timezone: str = "UTC"
    data: Mapping[str, Any] | None = None


class Timetable:
    """A checked schedule. `number` counts a job's schedules from 1."""

    def __init__(self, schedule: Schedule, number: int) -> None:
        if not isinstance(schedule, Schedule):
            raise ValueError("schedule takes Schedule(every=...) or Schedule(cron=...), or a list")
        if (schedule.every is None) == (schedule.cron is None):
            raise ValueError("a Schedule takes either every= or cron=")
        self.number = number
        self.data = schedule.data or {}
        self.timezone = schedule.timezone
        self._zone = _zone(schedule.timezone)
        self._crons: list[Cron] = []
        self.every: float | None = None
        #: What Scheduler is given. Empty for an interval that is not whole minutes.
        self.expressions: tuple[str, ...] = ()
        if schedule.every is not None:
            self._set_rate(seconds(schedule.every, "Schedule's every", 0.001))
            return
        try:
            self._parse(str(schedule.cron).strip())
        except ValueError as error:
            raise ValueError(f"bad cron {schedule.cron!r}: {error}") from None

    def next_after(self, moment: float, anchor: float = 0) -> float | None:
        """Return the first tick after `moment`. Intervals count from `anchor`."""
        if self.every:
            # The microsecond keeps rounding from giving back the tick at `moment`.
            return anchor + ((moment - anchor + 1e-6) // self.every + 1) * self.every
        return min(
            filter(None, (c.next_after(moment, self._zone) for c in self._crons)), default=None
        )

    def __str__(self) -> str:
        text = " or ".join(self.expressions) or f"every {self.every:g} s"
        return text if self._zone is UTC else f"{text} {self.timezone}"

    def _set_rate(self, every: float) -> None:
        self.every = every
        for unit, size in _UNITS.items():
            if every % size == 0:
                self.expressions = (f"rate({int(every // size)} {unit}{'s' * (every > size)})",)
                return

    def _parse(self, text: str) -> None:
        from joblane.declarations.cron import Cron, translate

        if text.startswith("rate("):
            match = re.fullmatch(r"rate\(([1-9]\d*) (day|hour|minute)s?\)", text)
            if not match:
                raise ValueError("write a rate in minutes, hours or days, as 'rate(5 minutes)'")
            self.every = int(match[1]) * _UNITS[match[2]]
            self.expressions = (text,)
            return
        as_written = text.startswith("cron(") and text.endswith(")")
        crons = {each: Cron(each) for each in ((text,) if as_written else translate(text))}
        self.expressions = tuple(each for each, cron in crons.items() if cron.possible())
        self._crons = [crons[each] for each in self.expressions]
        if not self._crons:
            raise ValueError("no date matches it")


def _zone(name: str) -> tzinfo:
    if name == "UTC":
        return UTC
    import zoneinfo

    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, TypeError, OSError):
        hint = suggest(name, zoneinfo.available_timezones())
        raise ValueError(f"unknown time zone {name!r}. {hint}") from None
