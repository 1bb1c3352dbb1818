"""The messages and leases that one process holds, as another knows them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from time import monotonic, time

from joblane.core.inquest import Holding
from joblane.core.ports import Address, Record
from joblane.core.witness import Claim
from joblane.errors import CrashError, JobTimeoutError
from joblane.process.deadline import Bounds

_GRACE = Bounds().grace


class Holdings:
    """Most methods take in a piece of the process's news. Runs are known by their `id` there."""

    def __init__(self, visibility: float) -> None:
        self._runs: defaultdict[int, Holding] = defaultdict(Holding)
        #: The shortest time for which it hides a message, and the queue that it last read.
        self.visibility = visibility
        self.source: Address | None = None
        #: Whether any job has been called there.
        self.has_begun = False

    @property
    def running(self) -> list[Holding]:
        return [each for each in [*self._runs.values()] if each.running]

    @property
    def under_way(self) -> list[Holding]:
        """Messages that were only fetched ahead are better left to another worker."""
        return [each for each in [*self._runs.values()] if each.taken]

    @property
    def has_overdue(self) -> bool:
        return any(map(_is_overdue, self.running))

    def received(
        self, source: Address | None, records: Mapping[int, Record], visibility: float
    ) -> None:
        self._runs |= {key: Holding(source, record) for key, record in records.items()}
        self.source, self.visibility = source or self.source, min(self.visibility, visibility)

    def took(self, key: int) -> None:
        self._runs[key].taken = True

    def claimed(self, key: int, claim: Claim) -> None:
        self._runs[key].claims.append(claim)

    def released(self, key: int) -> None:
        self._runs[key].claims = []

    def began(self, key: int, job: str, started: float, deadline: float) -> None:
        run = self._runs[key]
        run.taken = run.running = self.has_begun = True
        run.job, run.started, run.deadline = job, started, deadline

    def allowed(self, key: int, attempts: int) -> None:
        self._runs[key].allowed = attempts

    def returned(self, key: int) -> None:
        self._runs[key].running = False

    def overran(self, key: int) -> None:
        self._runs[key].overran = True

    def acknowledged(self, key: int) -> None:
        run = self._runs[key]
        run.taken = run.acknowledged = True
        run.running = False

    def gone(self, keys: Iterable[int]) -> None:
        for key in keys:
            self._runs.pop(key, None)

    def estate(self, crash: str | None, frozen_for: float) -> list[Holding]:
        """Return what the process has left, and blame a job only for what is surely its doing.

        `crash` says how the process ended, unless that was on purpose.
        """
        running = self.running
        alone, overran = len(running) == 1, any(run.overran for run in running)
        hung = not (crash or overran) and frozen_for > _GRACE and self.has_overdue
        for run in running:
            run.duration = time() - run.started
            if run.overran or (alone and not crash and _is_overdue(run)):
                run.error = JobTimeoutError(
                    f"Job {run.job!r} ran past its timeout, and was ended with its process "
                    f"after {run.duration:.1f} s."
                )
            elif crash and alone:
                run.error = CrashError(f"The process {crash} while job {run.job!r} was running.")
            else:
                run.suspicion = 2 if hung else 1 if crash else 0
        may_have_lapsed = frozen_for > self.visibility / 3
        left = self._runs.values()
        return [run for run in left if run.taken or not (run.source and may_have_lapsed)]


def _is_overdue(run: Holding) -> bool:
    return monotonic() > run.deadline + _GRACE
