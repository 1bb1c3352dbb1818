"""The runs of one invocation: their order, their threads and their time."""

from __future__ import annotations

import contextlib
import operator
import threading
from collections import deque
from collections.abc import Callable, Sequence
from time import monotonic

from joblane.core import attempts
from joblane.core.lifecycle import abandon, process
from joblane.core.outcome import deferred, held_back
from joblane.core.ports import answer_by
from joblane.core.receipts import delete, hide
from joblane.core.run import Run
from joblane.core.settle import settle
from joblane.process.deadline import Abandoned, Alarm
from joblane.process.exiting import exit_process
from joblane.runners.pacing import Pacing

_WRITES_AT_ONCE = 32


class Batch:
    """Runs jobs within `seconds`, keeping the last quarter, or 3 s, for settling them.

    A `replaceable` process is ended when it must not be used again. In any other, the batch goes
    on, and a job that cannot be stopped is waited for as long as there is time.
    """

    def __init__(
        self,
        runs: Sequence[Run],
        concurrency: int,
        seconds: float,
        pacing: Pacing,
        replaceable: bool,
    ) -> None:
        self.runs = runs
        self._concurrency = concurrency
        self._pacing = pacing
        self._replaceable = replaceable
        began, reserve = monotonic(), min(seconds / 4, 3)
        usable = seconds - reserve
        self._ceiling = began + usable
        self._answer_by = began + seconds - reserve / 8
        self._late_from = began + usable / 20
        self._least = min(usable / 20, 0.5)
        self._grace = reserve / 3
        #: For each FIFO group whose head did not finish, the head's delay.
        self._held: dict[str, float] = {}
        self._told: set[Run] = set()
        self._unwritten: list[Callable[[], object]] | None = []
        self._careful = False
        self._begun = False
        self._halted = False

    def run(self) -> None:
        token = answer_by.set(self._answer_by)
        self._thread = threading.get_ident()
        try:
            ordinary, suspects = self._order()
            with Alarm(self._ceiling):
                if self._concurrency > 1 and len(lanes := lanes_of(ordinary)) > 1:
                    self._run_in_parallel(lanes)
                else:
                    self._run_lane(ordinary, True)
                if suspects:
                    self._run_lane(suspects, True)
                self._finish()
        except Abandoned:
            threading.Event().wait()  # The rescuing thread is about to end the process.
        finally:
            answer_by.reset(token)

    def delete_acknowledged(self) -> None:
        token = answer_by.set(self._answer_by)
        delete([run for run in self.runs if run.acknowledged and run not in self._told])
        answer_by.reset(token)

    def _order(self) -> tuple[Sequence[Run], Sequence[Run]]:
        """Split off the runs that were in a crash. They go last, and alone."""
        redelivered = [run for run in self.runs if run.receives > 1]
        if not redelivered:
            return self.runs, ()
        # Any of these may have crashed before, so what is settled is told to the queue at once.
        self._careful, self._unwritten = len(self.runs) > 1, None
        attempts.recall_all(redelivered)
        ordinary: list[Run] = []
        suspects: list[Run] = []
        groups = {run.group for run in redelivered if attempts.crashed(run)} - {None}
        # The longest wait goes first, so that a long job gets a whole invocation in the end.
        for lane in sorted(lanes_of(self.runs), key=lambda lane: -lane[0].receives):
            suspect = attempts.crashed(lane[0]) or lane[0].group in groups
            (suspects if suspect else ordinary).extend(lane)
        return ordinary, suspects

    def _run_in_parallel(self, lanes: list[list[Run]]) -> None:
        from joblane.process.threads import spawn, take

        left = deque(lanes)
        self._ended = threading.Semaphore(0)

        def work() -> None:
            abandoned = False
            try:
                while lane := take(left):
                    self._run_lane(lane, False)
            except Abandoned:
                abandoned = True  # `_rescue` has answered for this thread.
            finally:
                if not abandoned:
                    self._ended.release()

        threads = min(self._concurrency, len(lanes))
        for _ in range(threads):
            spawn(work)
        for _ in range(threads):
            self._ended.acquire()

    def _run_lane(self, lane: Sequence[Run], alone: bool) -> None:
        # Whoever rescues the batch's own thread cannot answer in its place, but only end it.
        rescue = self._rescue if self._replaceable or not alone else None
        for run in lane:
            if run.group in self._held:
                continue
            now = monotonic()
            late, left = now > self._late_from and self._begun, self._ceiling - now
            if self._halted or left < self._least or (late and left < self._pacing.need(run)):
                if run.group is not None:
                    self._held[run.group] = 0
                continue
            run.ceiling, run.grace, run.rescue, run.alone = (
                self._ceiling,
                self._grace,
                rescue,
                alone,
            )
            run.late = late
            if not self._replaceable:
                run.rescue_from = self._ceiling
            run.unwritten = self._unwritten
            self._begun = True
            process(run)
            self._after(run)

    def _after(self, run: Run) -> None:
        assert run.outcome
        if self._replaceable and run.ends_process:
            self._halted = True
        if run.duration is not None:
            self._pacing.note(run.name, run.duration)
        if not run.acknowledged:
            if run.group is not None:
                self._held[run.group] = run.outcome.delay
            if self._unwritten and len(self._unwritten) >= _WRITES_AT_ONCE:
                self._write(run)
        if self._careful:
            self._told.add(run)
            (delete if run.acknowledged else hide)([run])

    def _write(self, run: Run) -> None:
        from joblane.process.threads import each

        writes: list[Callable[[], object]] = []
        with contextlib.suppress(IndexError):  # Another thread may be taking them too.
            while self._unwritten:
                writes.append(self._unwritten.pop())
        each(operator.call, writes, run.system.width)

    def _rescue(self, run: Run) -> None:
        answer_by.set(self._answer_by)
        self._halted = True
        if run.thread == self._thread:
            self._finish()
        else:
            self._ended.release()

    def _finish(self) -> None:
        # Only now, so that no retry and no follower can begin while their code still runs.
        for run in self.runs if self._halted else ():
            if run.abandoned:
                abandon(run)
                self._after(run)
        unfinished = [run for run in self.runs if not run.acknowledged]
        for run in unfinished:
            if not run.settled:
                if run.group in self._held:
                    settle(run, held_back(self._held[run.group]))
                else:
                    settle(run, deferred("no time was left to start it"))
        if unfinished:
            self._write(unfinished[0])
            hide([run for run in unfinished if not run.acknowledged and run not in self._told])
        if self.runs:
            self.runs[0].system.telemetry.flush(self.runs)
        if self._halted and self._replaceable and (cause := self._reason_to_end()):
            self.delete_acknowledged()
            cause.logger.critical("ending the process, so that it is replaced")
            exit_process()

    def _reason_to_end(self) -> Run | None:
        for run in self.runs:
            if run.ends_process or (run.abandoned and run.thread == self._thread):
                return run
        return None


def lanes_of(runs: Sequence[Run]) -> list[list[Run]]:
    """Return lists that may run side by side: one for each FIFO group, or for each message."""
    lanes: dict[object, list[Run]] = {}
    for run in runs:
        lanes.setdefault(run if run.group is None else run.group, []).append(run)
    return list(lanes.values())
