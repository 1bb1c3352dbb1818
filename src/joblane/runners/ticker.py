"""Stands in for Scheduler wherever there is none."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator

from joblane.core.ports import Address
from joblane.core.produce import pack, send
from joblane.core.system import System
from joblane.model.message import Envelope, Fields, format_time, new_id
from joblane.model.spec import JobSpec


class Ticker:
    """Gives a stage's ticks after `since`, in order. Intervals count from `anchor`."""

    def __init__(
        self, specs: Iterable[JobSpec], stage: str | None, since: float, anchor: float = 0
    ) -> None:
        self._schedules = [
            (s, table) for s in specs for table in s.timetables if table.is_on(stage)
        ]
        self._anchor = anchor
        self._upcoming: list[tuple[float, int]] = []
        for index in range(len(self._schedules)):
            self._plan(index, since)

    @property
    def next(self) -> float | None:
        return self._upcoming[0][0] if self._upcoming else None

    def due(self, now: float) -> Iterator[tuple[JobSpec, Fields]]:
        while self._upcoming and self._upcoming[0][0] <= now:
            moment, index = heapq.heappop(self._upcoming)
            self._plan(index, moment)
            spec, table = self._schedules[index]
            yield spec, spec.tick(table, format_time(moment))

    def send_due(self, system: System) -> None:
        for spec, tick in self.due(system.clock.now()):
            to = Address(system.registry.queues[spec.queue])
            envelope = Envelope(tick, group=spec.name if to.queue.fifo else None)
            system.drive(send(system, pack(system, to, envelope, dedup=new_id()), new=False))

    def _plan(self, index: int, after: float) -> None:
        if (moment := self._schedules[index][1].next_after(after, self._anchor)) is not None:
            heapq.heappush(self._upcoming, (moment, index))
