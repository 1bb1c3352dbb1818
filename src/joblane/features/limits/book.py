"""One allowance's item, and the rules that go by it. Nothing here makes a call.

Jobs wait in line in the table. The first few are called to the front, which puts their messages
back in the queue. While any job is in line, some message is at the front, and calls the next
before it is acknowledged.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

from joblane.core.ports import Value
from joblane.units import DAY, HOUR, Duration, count, seconds

#: A waiter at the front is on its way, is waiting in a process, or is hidden in its queue.
COMING, HERE, ASLEEP = "coming", "here", "asleep"
#: The line is open, or else `line` is a number while somebody finds out whether it is empty.
OPEN = "open"

#: Starts that are close in time share an entry, so that a high rate keeps the item small.
_ENTRIES = 50
_MOST_CALLED = 100
#: So many are always at the front, so that one can vanish.
_LEAST_CALLED = 2
#: How long before its turn a job is called, since a message takes a while to arrive.
_LEAD = 0.2
#: A job that takes no longer is waited for in the process, which is sooner than by the queue.
_QUICK = 0.5
#: How long a waiter keeps its place at the front after it was due.
_GRACE = {COMING: 10, HERE: 1, ASLEEP: 10}
#: About how many jobs a second one FIFO group passes through its siding.
_SIDING_RATE = 5
_LONGEST_SLEEP = 30
_ROUNDING = 1e-6


class Limit(NamedTuple):
    """At most `concurrent` runs at once, and at most `rate` starts in any span of `per`.

    With `by`, each value of that parameter has its own allowance. `concurrent` and `rate` may
    then be functions of the value, which return a whole number, or None for no limit.
    """

    concurrent: int | Callable[[Any], int | None] | None = None
    rate: int | Callable[[Any], int | None] | None = None
    per: Duration = 1
    by: str | None = None


class Allowance(NamedTuple):
    """What a limit allows one value of its `by`."""

    concurrent: int | None = None
    rate: int | None = None
    span: float = 1

    @classmethod
    def of(cls, limit: Limit, value: Any) -> Allowance:
        """Raises `ValueError` for a number that cannot be one."""
        concurrent, rate = (_whole(each(value)) if callable(each) else each for each in limit[:2])
        return cls(
            None if concurrent is None else count(concurrent, "Limit's concurrent", 1, 1000),
            None if rate is None else count(rate, "Limit's rate"),
            seconds(limit.per, "Limit's per", 0.001, 7 * DAY),
        )


def _whole(number: Any) -> Any:
    """A plan that is read from DynamoDB or from JSON may not be an `int`."""
    return int(number) if isinstance(number, Decimal | float) and number % 1 == 0 else number


class Book:
    """The item as it stands at `now`. Without an `allowance`, the last one that was written holds.

    A waiter's rank is how many are to start before it.
    """

    def __init__(self, value: Value, now: float, allowance: Allowance | None) -> None:
        self.now = now
        self._written = value.get("allowance") or allowance or Allowance()
        self.allowance = allowance or Allowance(*self._written)
        span = max(self.allowance.span, self._written[2])
        #: By owner: since when, and until when.
        self.holders = {k: held for k, held in value.get("holders", {}).items() if held[1] > now}
        #: The first, the last and the number of each bunch of starts.
        self.starts = [s for s in value.get("starts", ()) if s[1] + span > now + _ROUNDING]
        #: How long the last holder took.
        self.usual: float = value.get("usual", 0.1)
        self.line: str | int | None = value.get("waiting")
        #: Counts the times that waiters were called.
        self.calls: int = value.get("calls", 0)
        until, called = value.get("calling", (0, []))
        #: Until when somebody is calling waiters, and which. They may never be sent.
        self.calling: tuple[float, list[str]] | None = (until, called) if until > now else None
        #: By number, each waiter's `state`, when it is `due`, and `where` it is hidden.
        self.front: dict[str, Value] = {
            number: waiter
            for number, waiter in value.get("front", {}).items()
            if waiter["due"] + _GRACE[waiter["state"]] > now
            and (self.calling or number not in called or waiter["state"] != COMING)
        }

    @property
    def value(self) -> Value:
        parts = {
            "allowance": self._written,
            "holders": self.holders,
            "starts": self.starts,
            "usual": self.usual,
            "waiting": self.line,
            "calls": self.calls,
            "calling": self.calling,
            "front": self.front,
        }
        return {name: part for name, part in parts.items() if part}

    @property
    def has_waiters(self) -> bool:
        return bool(self.line or self.front)

    @property
    def is_watched(self) -> bool:
        """Whether nobody is in line, or a message that is sure to exist will call them."""
        unsure = self.calling[1] if self.calling else ()
        sure = (n not in unsure or waiter["state"] != COMING for n, waiter in self.front.items())
        return not self.line or any(sure)

    @property
    def is_moving(self) -> bool:
        """Whether a waiter is about to look at the line by itself."""
        awake = (waiter for waiter in self.front.values() if waiter["state"] != ASLEEP)
        return not self.calling and any(waiter["due"] < self.now + 1 for waiter in awake)

    @property
    def groups_needed(self) -> int:
        """How many FIFO groups must wait in their queue, if the allowance is to be used."""
        concurrent, rate, span = self.allowance
        if concurrent and not self._is_quick:
            return 0
        return int(rate / span / _SIDING_RATE) if rate else 1

    def rank(self, number: str, arrived: bool = False) -> int:
        """With `arrived`, those that are still on their way hold nobody up."""
        ahead = [waiter for other, waiter in self.front.items() if other < number]
        return sum(not arrived or waiter["state"] != COMING for waiter in ahead)

    def has_room(self, rank: int) -> bool:
        return rank < self._free and self.opens_at(rank) <= self.now

    def opens_at(self, rank: int) -> float:
        """Return when the rate lets a waiter start, if those before it start once they may."""
        _, rate, span = self.allowance
        if not rate:
            return self.now
        spans, rank = divmod(rank, rate)
        recent = [each for each in self.starts if each[1] + span > self.now + _ROUNDING]
        at, too_many = self.now, sum(number for _, _, number in recent) + rank + 1 - rate
        for _, last, number in recent:
            if too_many <= 0:
                break
            at, too_many = last + span, too_many - number
        return at + spans * span

    def start(self, owner: str, until: float) -> None:
        concurrent, rate, span = self._written = self.allowance
        if concurrent:
            self.holders[owner] = [self.now, until]
        if rate:
            merge = (
                rate > _ENTRIES and self.starts and self.now - self.starts[-1][0] < span / _ENTRIES
            )
            first, _, number = self.starts.pop() if merge else (self.now, self.now, 0)
            self.starts.append([first, self.now, number + 1])

    def refund(self, started: float) -> None:
        """Take back a start that came to nothing."""
        for index, (first, last, number) in enumerate(self.starts):
            if first <= started <= last:
                self.starts[index : index + 1] = [[first, last, number - 1]] * (number > 1)
                return

    def open_line(self) -> None:
        self.line, self._written = OPEN, self.allowance

    def vacancies(self) -> list[float]:
        """Return when each of the waiters that should be called now is to arrive."""
        concurrent, most = self.allowance.concurrent, _MOST_CALLED
        if concurrent:
            ahead = concurrent * max(_LEAD / max(self.usual, 0.004), 2) if self._is_quick else 1
            most = min(max(int(self._free + ahead), _LEAST_CALLED), most)
        if not self.line or (concurrent and most - len(self.front) < most // 3):
            return []  # Calling a few at once saves writes.
        times: list[float] = []
        # A message that was sent for later cannot be hurried, so it leaves its turn to another.
        expected = sorted(
            each["due"] if each["state"] == COMING and "where" not in each else 0
            for each in self.front.values()
        )
        for rank in itertools.count():
            at, size = self.opens_at(rank), len(self.front) + len(times)
            if expected and expected[0] <= at + 1:
                expected.pop(0)
            elif size < _LEAST_CALLED or (size < most and at <= self.now + _LEAD):
                times.append(at)
            else:
                break
        return times

    def sleepers(self) -> dict[str, float]:
        """Return the turn of each waiter that is hidden until well after it."""
        return {
            number: turn
            for rank, (number, waiter) in enumerate(sorted(self.front.items()))
            if "where" in waiter
            and rank < self._free
            and (turn := self.opens_at(rank)) + 1 < waiter["due"]
        }

    def pause(self, rank: int) -> float:
        """Return how long a waiter in a process should wait before it looks again."""
        if (opens_in := self.opens_at(rank) - self.now) > 0:
            return opens_in
        since = min((held[0] for held in self.holders.values()), default=self.now)
        ends_in = since + self.usual - self.now
        if not self._is_quick or ends_in < -2 * self.usual - _LEAD:
            return math.inf
        return 0.004 if self._free > 0 else max(ends_in, -ends_in / 4, 0.004)

    def sleep(self, rank: int) -> float:
        """Return how long a waiter should stay hidden, unless it is woken."""
        if (opens_in := self.opens_at(rank) - self.now) > 0:
            return opens_in
        if self._free > 0:
            return _GRACE[COMING]
        # A holder that has died is noticed by the expiry of its lease.
        since, until = (min(held[n] for held in self.holders.values()) for n in (0, 1))
        return min(max(min(until - self.now, _LONGEST_SLEEP), (self.now - since) / 4), HOUR)

    @property
    def _free(self) -> float:
        concurrent = self.allowance.concurrent
        return max(concurrent - len(self.holders), 0) if concurrent else math.inf

    @property
    def _is_quick(self) -> bool:
        return self.usual <= _QUICK
