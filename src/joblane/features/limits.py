"""Concurrency and rate limits, kept in one item for each allowance."""

from __future__ import annotations

from joblane.core.leases import Lease
from joblane.core.outcome import Outcome, deferred
from joblane.core.ports import Value
from joblane.core.run import Run
from joblane.errors import InvalidDataError
from joblane.model.limit import Limit
from joblane.model.message import digest
from joblane.model.parts import identity

#: Starts that are close in time share an entry, so that a high rate keeps the item small.
_ENTRIES = 50


class Slot(Lease):
    """The item holds `holders` (owner: since, until), `starts` (first, last, count), and a line.

    The line gives each waiting job a time to come back, so that a backlog does not spin.
    """

    def __init__(self, run: Run, limit: Limit, allowance: str) -> None:
        super().__init__(run, f"limit#{run.name}#{allowance}", shared=True)
        self._limit = limit

    def take(self) -> Outcome | None:
        refusal = super().take()
        if not (refusal or self._limit.concurrent):
            self.run.leases = self.run.leases[:-1]
        return refusal

    def claim(self, value: Value) -> Value:
        limit, now = self._limit, self.run.system.clock.now()
        holders = {owner: held for owner, held in value.get("holders", {}).items() if held[1] > now}
        starts = [entry for entry in value.get("starts", []) if entry[1] + limit.span > now]
        value = {**value, "holders": holders, "starts": starts}
        self.refusal = None
        if limit.rate and sum(entry[2] for entry in starts) >= limit.rate:
            return self._line_up(value, now, starts[0][1] + limit.span, limit.span, limit.rate)
        if limit.concurrent and len(holders) >= limit.concurrent:
            so_far = now - min(held[0] for held in holders.values())
            usual = max(value.get("usual", 0), so_far / 2, 0.01)
            period = min(max(usual, 1), 300)
            room = limit.concurrent * max(int(period / usual), 1)
            return self._line_up(value, now, now + period, period, room)
        if limit.concurrent:
            holders[self.owner] = [now, self.until()]
        if limit.rate:
            merge = limit.rate > _ENTRIES and starts and now - starts[-1][0] < limit.span / _ENTRIES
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
        least = 0 if self.run.group is None else min(1.2 ** min(self.run.receives, 60) / 4, 3600)
        self.refusal = deferred("it is over its limit", max(at - now, least))
        return {**value, "line": [at, ahead + 1]}

    def prolong(self) -> None:
        def change(value: Value) -> Value | None:
            if not (held := value.get("holders", {}).get(self.owner)):
                return None
            return {**value, "holders": {**value["holders"], self.owner: [held[0], self.until()]}}

        self.cell.update(change)

    def give_up(self) -> None:
        def change(value: Value) -> Value | None:
            holders = dict(value.get("holders", {}))
            if not (held := holders.pop(self.owner, None)):
                return None
            return {**value, "holders": holders, "usual": self.run.system.clock.now() - held[0]}

        self.cell.update(change)


def take_slot(run: Run) -> Outcome | None:
    assert run.spec
    limit, signature = run.spec.limit, run.spec.signature
    if limit is None:
        return None
    if limit.by is None:
        return Slot(run, limit, "").take()
    try:
        arguments = signature.defaults | signature.read(run.message)
    except InvalidDataError as error:
        return Outcome("dead", error=error)
    except Exception as error:
        return run.decide(error)
    value = arguments[limit.by]
    # Where only one type can occur its text is enough, and the table holds such keys already.
    plain = type(value) is str or (
        type(value) is signature.types[limit.by] and type(value).__name__ in ("int", "UUID")
    )
    # A digest, so that job data stays out of the table's keys.
    return Slot(run, limit, digest(str(value) if plain else identity(value))).take()
