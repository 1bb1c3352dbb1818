"""Schedules, and the ticks that they send."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, tzinfo
from typing import TYPE_CHECKING, Any, NamedTuple

from joblane.errors import suggest
from joblane.units import DAY, HOUR, MINUTE, Duration, seconds

if TYPE_CHECKING:
    from joblane.model.cron import Cron

_UNITS = {"day": DAY, "hour": HOUR, "minute": MINUTE}
_WEEK = 7 * DAY


class Schedule(NamedTuple):
    """Run a job `every` so often or by `cron`, with `data` as its arguments.

    `cron` is five-field Unix cron, or Scheduler's `cron(...)` or `rate(...)`. `stages` names
    the only stages in which it is on.
    """

    every: Duration | None = None
    cron: str | None = None
    timezone: str = "UTC"
    data: Mapping[str, Any] | None = None
    stages: Sequence[str] | None = None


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
        #: Empty for a schedule that is on everywhere.
        self.stages = _stages(schedule.stages)
        self._crons: list[Cron] = []
        self.every: float | None = None
        #: In Scheduler's notation. Empty for an interval that is not whole minutes.
        self.expressions: tuple[str, ...] = ()
        if schedule.every is not None:
            self._set_rate(seconds(schedule.every, "Schedule's every", 0.001))
            return
        try:
            self._parse(str(schedule.cron).strip())
        except ValueError as error:
            raise ValueError(f"bad cron {schedule.cron!r}: {error}") from None

    def is_on(self, stage: str | None) -> bool:
        return not self.stages or stage in self.stages

    @property
    def crons(self) -> tuple[str, ...]:
        """What Scheduler is given. Its own `rate()` would fire at a deploy, and count from it."""
        if not (self.every and self.expressions):
            return self.expressions
        minutes, hours = (",".join(map(str, each)) for each in _times_of_day(self.every))
        # The epoch began on a Thursday.
        return tuple(_crons(f"{minutes} {hours} * * {'*' if self.every % _WEEK else 'THU'}"))

    @property
    def cron_timezone(self) -> str:
        return "UTC" if self.every else self.timezone

    @property
    def is_exact(self) -> bool:
        """False for an interval that no cron matches, whose `crons` fire more often than it."""
        if not self.every:
            return True
        minutes, hours = _times_of_day(self.every)
        return self.every == _WEEK or len(minutes) * len(hours) * self.every == DAY

    def next_after(self, moment: float, anchor: float = 0) -> float | None:
        """Return the first tick after `moment`. Intervals count from `anchor`, or the epoch."""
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
        if text.startswith("rate("):
            match = re.fullmatch(r"rate\(([1-9]\d*) (day|hour|minute)s?\)", text)
            if not match:
                raise ValueError("write a rate in minutes, hours or days, as 'rate(5 minutes)'")
            self._set_rate(int(match[1]) * _UNITS[match[2]])
            return
        crons = _crons(text)
        self.expressions = tuple(each for each, cron in crons.items() if cron.possible())
        self._crons = [crons[each] for each in self.expressions]
        if not self._crons:
            raise ValueError("no date matches it")


def _crons(text: str) -> dict[str, Cron]:
    """Return Scheduler's expressions for a cron of either kind, each with its meaning."""
    from joblane.model.cron import Cron, translate

    as_written = text.startswith("cron(") and text.endswith(")")
    return {each: Cron(each) for each in ((text,) if as_written else translate(text))}


def _times_of_day(every: float) -> tuple[list[int], list[int]]:
    """Return the minutes and the hours at which an interval from the epoch can fall."""
    times = range(0, DAY, math.gcd(int(every), DAY))
    return sorted({t % HOUR // MINUTE for t in times}), sorted({t // HOUR for t in times})


def _stages(given: Sequence[str] | None) -> tuple[str, ...]:
    if given is None:
        return ()
    stages = tuple(given) if isinstance(given, list | tuple | set | frozenset) else (given,)
    if not (stages and all(isinstance(s, str) and re.fullmatch(r"[\w.-]+", s) for s in stages)):
        raise ValueError(f"stages takes one or more names, such as ['prod'], not {given!r}")
    return tuple(sorted(set(map(str, stages))))


def _zone(name: str) -> tzinfo:
    if name == "UTC":
        return UTC
    import zoneinfo

    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, TypeError, OSError):
        hint = suggest(name, zoneinfo.available_timezones())
        raise ValueError(f"unknown time zone {name!r}. {hint}") from None
