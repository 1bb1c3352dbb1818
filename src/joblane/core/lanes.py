"""Which run may start next: FIFO order, and keeping a job that crashes away from the others."""

from __future__ import annotations

import bisect
import itertools
from collections import deque
from collections.abc import Callable, Hashable, Iterable

from joblane.core.outcome import Deferred, is_wakeable
from joblane.core.run import Run


class Lanes:
    """Runs start in the order in which they were added, and those of a FIFO group one by one.

    A run that has been in `crashes` crashes in a row is a suspect, and runs alone, so that another
    is known to be its own. The caller keeps threads apart.
    """

    def __init__(self, crashes: int) -> None:
        self._crashes = crashes
        self._places = itertools.count()
        self._ready: deque[tuple[int, Run]] = deque()
        #: For each FIFO group that has a run under way or ready, the runs behind it.
        self._behind: dict[Hashable, deque[tuple[int, Run]]] = {}
        self._heads: set[Run] = set()
        self._isolating = False

    def __len__(self) -> int:
        """How many runs are at the heads of their lanes, and have not started."""
        return len(self._ready)

    @property
    def are_empty(self) -> bool:
        """Whether no run is left to start, at the head of a lane or behind it."""
        return not (self._ready or any(self._behind.values()))

    def add(self, runs: Iterable[Run]) -> None:
        for run, place in zip(runs, self._places, strict=False):
            if run.delivery.lane is None:
                self._ready.append((place, run))
            elif (lane := _lane(run)) in self._behind:
                self._behind[lane].append((place, run))
            else:
                self._behind[lane] = deque()
                self._heads.add(run)
                self._ready.append((place, run))

    def take(self, company: bool, allows: Callable[[Run], bool] | None = None) -> Run | None:
        """Take out the first run that `allows` lets start. `company` is whether others may run."""
        index = self.find(company, allows) if company or allows or not self._ready else 0
        if index < 0:
            return None
        _, run = self._ready[index]
        del self._ready[index]
        self._isolating = run.delivery.receives > 1 and self.is_suspect(run)
        return run

    def find(self, company: bool, allows: Callable[[Run], bool] | None) -> int:
        """Return the place of the run that `take` would give, or -1."""
        if company and self._isolating:
            return -1
        for index, (_, run) in enumerate(self._ready):
            if allows is None or allows(run):
                # Nothing overtakes a suspect, or it might never be alone.
                return -1 if company and self.is_suspect(run) else index
        return -1

    def is_suspect(self, run: Run) -> bool:
        return run.delivery.receives > 1 and run.attempts.crashes >= self._crashes

    def has_follower(self, run: Run) -> bool:
        return run.delivery.lane is not None and bool(self._behind.get(_lane(run)))

    def end(self, run: Run) -> list[tuple[Run, Deferred]]:
        """Let a settled run's lane go on. If its message stays, return the runs that it holds."""
        if run not in self._heads:
            return []
        self._heads.remove(run)
        if not (behind := self._behind.pop(_lane(run))):
            return []
        if not run.acknowledged:
            # A message that may be woken early holds back its group by itself.
            delay = 0 if is_wakeable(run.wait or run.outcome) else run.delay
            held = Deferred("it waits for its FIFO group", delay)
            return [(follower, held) for _, follower in behind]
        self._heads.add(behind[0][1])
        bisect.insort(self._ready, behind.popleft())
        self._behind[_lane(run)] = behind
        return []

    def clear(self) -> list[Run]:
        """Take out and return every run that has not started."""
        waiting = sorted([*self._ready, *itertools.chain(*self._behind.values())])
        self._ready.clear()
        self._behind.clear()
        self._heads.clear()
        return [run for _, run in waiting]


def _lane(run: Run) -> Hashable:
    return run.delivery.source, run.delivery.lane
