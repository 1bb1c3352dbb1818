"""Concurrency and rate limits, kept in one item for each allowance."""

from __future__ import annotations

from typing import NamedTuple

from joblane.core.feature import Needs
from joblane.core.leases import Lease
from joblane.core.outcome import Dead, Deferred, Outcome
from joblane.core.ports import Value
from joblane.errors import InvalidDataError, suggest
from joblane.model.message import digest
from joblane.model.parts import identity
from joblane.model.signature import Signature
from joblane.model.spec import JobSpec
from joblane.units import DAY, Duration, count, seconds

#: Starts that are close in time share an entry, so that a high rate keeps the item small.
_ENTRIES = 50


class Limit(NamedTuple):
    """At most `concurrent` runs at once, and at most `rate` starts in any span of `per`.

    With `by`, each value of that parameter has its own allowance.
    """

    concurrent: int | None = None
    rate: int | None = None
    per: Duration = 1
    by: str | None = None


class Slot(Lease):
    """The item holds `holders` (owner: since, until), `starts` (first, last, count), and a line.

    The line gives each waiting job a time to come back, so that a backlog does not spin.
    """

    needs = Needs("limit=")
    options = {"limit": None}

    _refusal: Outcome | None = None

    @classmethod
    def declare(cls, spec: JobSpec) -> None:
        if (limit := spec.options["limit"]) is None:
            return
        if not isinstance(limit, Limit):
            raise ValueError(f"limit takes Limit(concurrent=... or rate=...), not {limit!r}")
        if limit.concurrent is None and limit.rate is None:
            raise ValueError("a Limit needs concurrent= or rate=")
        if limit.concurrent is not None:
            count(limit.concurrent, "Limit's concurrent", 1, 1000)
        if limit.rate is not None:
            count(limit.rate, "Limit's rate")
        spec.options["limit"] = limit._replace(per=_span(limit))

        def check(signature: Signature) -> None:
            if limit.by is not None and limit.by not in signature.types:
                hint = suggest(limit.by, signature.types)
                raise ValueError(f"Limit's by={limit.by!r} is not a parameter. {hint}")

        spec.checks.append(check)

    async def admit(self) -> Outcome | None:
        spec = self.run.delivery.spec
        assert spec
        self._limit: Limit = spec.options["limit"]
        try:
            allowance = self._allowance(spec.signature)
        except InvalidDataError as error:
            return Dead(error)
        except Exception as error:
            return self.run.attempts.decide(error)
        cell = self.system.cell((f"limit#{spec.name}#{allowance}", "-"), busy=True)
        await self.take(cell, self._claim, expected=True)
        return self._refusal

    def prolonged(self, value: Value) -> Value | None:
        if not (held := value.get("holders", {}).get(self.owner)):
            return None
        return {**value, "holders": {**value["holders"], self.owner: [held[0], self.until()]}}

    async def release(self, outcome: Outcome) -> None:
        def change(value: Value) -> Value | None:
            holders = dict(value.get("holders", {}))
            if not (held := holders.pop(self.owner, None)):
                return None
            return {**value, "holders": holders, "usual": self.system.clock.now() - held[0]}

        await self.change(change)

    def _allowance(self, signature: Signature) -> str:
        if (by := self._limit.by) is None:
            return ""
        value = (signature.defaults | signature.read(self.run.fields))[by]
        # Where only one type can occur its text is enough, and the table holds such keys already.
        plain = type(value) is str or (
            type(value) is signature.types[by] and type(value).__name__ in ("int", "UUID")
        )
        # A digest, so that job data stays out of the table's keys.
        return digest(str(value) if plain else identity(value))

    def _claim(self, value: Value) -> Value:
        limit, now, span = self._limit, self.system.clock.now(), _span(self._limit)
        holders = {owner: held for owner, held in value.get("holders", {}).items() if held[1] > now}
        starts = [entry for entry in value.get("starts", []) if entry[1] + span > now]
        value = {**value, "holders": holders, "starts": starts}
        self._refusal, self.held = None, False
        if limit.rate and sum(entry[2] for entry in starts) >= limit.rate:
            return self._line_up(value, now, starts[0][1] + span, span, limit.rate)
        if limit.concurrent and len(holders) >= limit.concurrent:
            so_far = now - min(held[0] for held in holders.values())
            usual = max(value.get("usual", 0), so_far / 2, 0.01)
            period = min(max(usual, 1), 300)
            room = limit.concurrent * max(int(period / usual), 1)
            return self._line_up(value, now, now + period, period, room)
        if limit.concurrent:
            holders[self.owner], self.held = [now, self.until()], True
        if limit.rate:
            merge = limit.rate > _ENTRIES and starts and now - starts[-1][0] < span / _ENTRIES
            first, _, number = starts.pop() if merge else (now, now, 0)
            starts.append([first, now, number + 1])
        return value

    def _line_up(self, value: Value, now: float, free: float, period: float, room: int) -> Value:
        at, ahead = value.get("line", (0, 0))
        if at <= now:
            at, ahead = free, 0
        elif ahead >= room:
            at, ahead = at + period, 0
        # A FIFO message cannot be renewed, so it must spend its receives ever more slowly.
        delivery = self.run.delivery
        least = 0 if delivery.lane is None else min(1.2 ** min(delivery.receives, 60) / 4, 3600)
        self._refusal = Deferred("it is over its limit", max(at - now, least))
        return {**value, "line": [at, ahead + 1]}


def _span(limit: Limit) -> float:
    return seconds(limit.per, "Limit's per", 0.001, 7 * DAY)
