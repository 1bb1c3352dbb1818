"""The worker in a child process. It ends so that a job can be stopped, or to start afresh."""

from __future__ import annotations

import contextlib
import logging
import resource
import sys
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any

from joblane.core.run import Run
from joblane.errors import WorkerStoppingError
from joblane.process.deadline import Abandoned, watchdog
from joblane.router import Router
from joblane.supervision.link import Link
from joblane.worker.intake import Intake, Source
from joblane.worker.pool import TICK
from joblane.worker.worker import Worker

_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class ChildWorker(Worker):
    """Its supervisor decides how long its jobs may take to finish, and settles those that do not.

    `max_memory` is in bytes.
    """

    _log_level = logging.DEBUG

    def __init__(
        self,
        link: Link,
        router: Router,
        sources: Iterable[Source],
        max_jobs: int | None,
        max_memory: float | None,
        **options: Any,
    ) -> None:
        super().__init__(router, sources, **options)
        self._link, self._max_jobs, self._max_memory = link, max_jobs, max_memory
        self._jobs = 0
        self._given_up: set[Run] = set()
        link.on_interruption = self._interrupted
        if max_jobs or max_memory:
            self.pool.is_spent = self._is_spent

    def _start(self) -> None:
        for run in self._link.open(self._system, lambda: self.healthy):
            if run.fatal is not None:
                raise run.fatal
        if self._link.orders.only_settles:
            self._wind_down()
            return
        for holding in self._link.orders.estate:
            if holding.is_to_do:
                with contextlib.suppress(WorkerStoppingError):  # Then the next process has it.
                    Intake(self.pool).submit_record(holding.record, Future())
        super()._start()
        self._link.tell("working")

    @property
    def _is_crippled(self) -> bool:
        return False  # What would cripple it has it replaced.

    def _note_failure(self, error: BaseException) -> None:
        super()._note_failure(error)
        self._link.tell("failed")

    def _on_signal(self, number: int, _: object) -> None:
        self._wind_down()  # A second signal is the supervisor's to act on.

    def _is_spent(self, run: Run | None) -> bool:
        self._jobs += run is not None and run.started > 0
        if self._max_jobs and self._jobs + len(self.pool.running) >= self._max_jobs:
            if self._jobs >= self._max_jobs:
                self._retire(f"it has run {self._max_jobs:,} jobs")
            return True
        if self._max_memory and run and run.started and (used := _memory()) > self._max_memory:
            self._retire(f"it has used {used / 2**20:,.0f} MiB of memory")
        return self.pool.closed

    def _watch_overruns(self) -> None:
        for run in self.pool.overruns.find([*self.pool.running]):
            if watchdog.abandon(run.watch):
                self._give_up(run)

    def _interrupted(self, run: Run) -> None:
        self._give_up(run)
        raise Abandoned

    def _give_up(self, run: Run) -> None:
        self._link.tell("overran", id(run))
        self._given_up.add(run)
        self._retire("a job was past its timeout")
        run.logger.error("job is past its timeout, and will be ended with its process")

    def _retire(self, reason: str) -> None:
        if not self.pool.closed:
            self._wind_down()
            self._link.tell("retiring", reason)

    def _wait_for_jobs(self, deadline: float) -> bool:
        while not self.pool.wait_until_idle(TICK):
            left = self.pool.unsettled
            if self._given_up and all(run in self._given_up or run.watch.starved for run in left):
                return False
        return True

    def _abandon_jobs(self) -> None:
        """They are settled once the whole process group has ended."""

    def _leave(self, at_once: bool) -> None:
        self._link.tell("leaving")
        super()._leave(at_once)


def _memory() -> int:
    """Return the most bytes that this process has had in memory."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _RSS_UNIT
