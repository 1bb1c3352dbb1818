"""The jobs that have outlived their deadlines, and that nothing can stop."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from time import monotonic

from joblane.core.run import Run
from joblane.errors import JobTimeoutError
from joblane.units import HOUR

#: How many threads may stand in for stuck ones, for each of the pool's own.
_SPARES = 3
#: Well within the twelve hours for which SQS lets a message be kept.
_PATIENCE = HOUR


class Overruns:
    """Each keeps its message and its leases. Another thread stands in for its own, unless the
    pool has just one, whose jobs may not be safe beside each other."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._replaced: dict[Run, bool] = {}
        #: How many threads are standing in.
        self.spare = 0

    def __iter__(self) -> Iterator[Run]:
        return iter(list(self._replaced))

    @property
    def are_crippling(self) -> bool:
        """Whether they are as many as the pool's threads, or one blocks the event loop."""
        waits = (run.watch.awaited for run in self)
        blocked = any(awaited and awaited.blocking_thread() for awaited in waits)
        return blocked or len(self._replaced) >= self._size

    def find(self, running: Iterable[Run]) -> list[Run]:
        """Note and return the new ones."""
        now = monotonic()
        overdue = (run for run in running if run.watch.lingers and now > _end_of_grace(run))
        found = [run for run in overdue if not (run in self._replaced or run.watch.starved)]
        for run in found:
            self._replaced[run] = self._size > 1 and self.spare < _SPARES * self._size
            self.spare += self._replaced[run]
        return found

    def forget(self, run: Run) -> bool:
        """Return whether another thread had taken the place of this job's."""
        replaced = self._replaced.pop(run, False)
        self.spare -= replaced
        return replaced

    def check_patience(self) -> None:
        for run in self:
            if monotonic() > run.watch.deadline + _PATIENCE:
                raise JobTimeoutError(f"Job {run.name!r} is an hour past its timeout.")


def _end_of_grace(run: Run) -> float:
    return run.watch.deadline + run.watch.bounds.grace
