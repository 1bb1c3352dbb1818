"""The runs of one invocation: their order, their threads and their time."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Sequence
from math import inf
from time import monotonic
from typing import NamedTuple

from joblane.core import receipts
from joblane.core.calls import BACKLOG, Courier
from joblane.core.lanes import Lanes
from joblane.core.lifecycle import NO_TIME, Lifecycle, Terms, prepare
from joblane.core.metrics import Tally
from joblane.core.outcome import Outcome
from joblane.core.perform import DONE
from joblane.core.ports import answer_by
from joblane.core.run import Run
from joblane.core.system import System
from joblane.model.queue import MAX_ENTRIES
from joblane.process.deadline import Abandoned, Alarm, Bounds, Watch
from joblane.process.exiting import exit_process, in_a_test
from joblane.process.threads import spawn

_MARGIN = 2
_FADING = 0.95


class Pacing:
    """Remembers how long each job has lately taken, for as long as the process lasts."""

    def __init__(self) -> None:
        self._longest: dict[str, float] = {}

    def note(self, name: str, duration: float) -> None:
        faded = self._longest.get(name, 0) * _FADING
        self._longest[name] = duration if duration > faded else faded

    def need(self, run: Run) -> float:
        """Return the seconds without which a job had better wait for the next invocation."""
        timeout = run.delivery.spec.timeout if run.delivery.spec else None
        if run.name not in self._longest:
            return timeout or 0
        need = self._longest[run.name] * _MARGIN
        return min(need, timeout or need)


class Ended(NamedTuple):
    """A batch's runs, and the monotonic time by which its invocation must answer."""

    runs: Sequence[Run]
    answer_by: float

    def delete_acknowledged(self) -> None:
        token = answer_by.set(self.answer_by)
        receipts.delete([run for run in self.runs if run.acknowledged and not run.told])
        answer_by.reset(token)


class Batch:
    """Runs jobs within `seconds`, keeping the last quarter, or 3 s, for settling them.

    The process is ended when it must not be used again, unless it is a test's. There the batch
    goes on, and a job that cannot be stopped is waited for as long as there is time.
    """

    def __init__(
        self, system: System, runs: Sequence[Run], concurrency: int, seconds: float, pacing: Pacing
    ) -> None:
        self._runs = runs
        self._system = system
        self._concurrency = concurrency
        self._pacing = pacing
        self._replaceable = not (system.sandboxed or in_a_test())
        began, self._reserve = monotonic(), min(seconds / 4, 3)
        usable = seconds - self._reserve
        self._ceiling = began + usable
        self._answer_by = began + seconds - self._reserve / 8
        self._late_from = began + usable / 20
        self._least = min(usable / 20, 0.5)
        self._lock = threading.RLock()
        self._lanes = Lanes(crashes=1)
        #: The runs that are not in the lanes yet, a window at a time, and then the suspects.
        self._unread: deque[Sequence[Run]] = deque()
        self._suspects: list[Run] = []
        #: The redeliveries that have not ended. Any of them may have crashed before.
        self._risky = {run for run in runs if run.delivery.receives > 1} if len(runs) > 1 else set()
        self._held: dict[Run, Outcome] = {}
        self._begun = self._halted = False

    def run(self) -> Ended:
        token = answer_by.set(self._answer_by)
        self._thread = threading.get_ident()
        self._courier = Courier(self._system.connect)
        try:
            self._line_up()
            with Alarm(self._ceiling):
                self._read_ahead()
                threads = min(self._concurrency, len(self._lanes) + len(self._unread) * BACKLOG)
                self._work_in_parallel(threads) if threads > 1 else self._work(alone=True)
                if self._suspects:
                    self._courier.drain()  # So that their crash repeats no other job.
                    self._lanes.add(self._suspects)
                    self._work(alone=True)
                self._finish()
        except Abandoned:
            threading.Event().wait()  # The rescuing thread is about to end the process.
        finally:
            answer_by.reset(token)
        # They refer back to the batch, and would otherwise wait for the garbage collector.
        runs, self._runs = self._runs, ()
        return Ended(runs, self._answer_by)

    def _line_up(self) -> None:
        runs, fifo = self._runs, bool(self._runs) and self._runs[0].delivery.lane is not None
        # A group must be in the lanes whole, to be held back whole.
        size = len(runs) if fifo else BACKLOG
        if self._risky:
            # The longest wait goes first, so that a long job gets a whole invocation in the end.
            heads = {run.delivery.lane: run.delivery.receives for run in reversed(runs)}
            waits = (lambda run: heads[run.delivery.lane]) if fifo else _receives
            runs = sorted(runs, key=waits, reverse=True)
        for start in range(0, len(runs), size):
            self._unread.append(runs[start : start + size])

    def _read_ahead(self) -> None:
        """Let the next window of runs into the lanes. Those that were in a crash go last."""
        window = self._unread.popleft() if self._unread else ()
        if needy := prepare(self._system, window):
            suspects = {run for run in needy if self._lanes.is_suspect(run)}
            lanes = {run.delivery.lane for run in suspects} - {None}
            suspects.update(run for run in window if run.delivery.lane in lanes)
            self._suspects += [run for run in window if run in suspects]
            window = [run for run in window if run not in suspects]
        self._lanes.add(window)

    def _work_in_parallel(self, threads: int) -> None:
        self._ended = threading.Semaphore(0)

        def work() -> None:
            abandoned = False
            try:
                self._work(alone=False)
            except Abandoned:
                abandoned = True  # `_rescue` has answered for this thread.
            finally:
                if not abandoned:
                    self._ended.release()

        for _ in range(threads):
            spawn(work)
        for _ in range(threads):
            self._ended.acquire()

    def _work(self, alone: bool) -> None:
        # Whoever rescues the batch's own thread cannot answer in its place, but only end it.
        rescue = self._rescue if self._replaceable or not alone else None
        rescue_from = 0 if self._replaceable else self._ceiling
        bounds = Bounds(self._ceiling, self._reserve / 3, alone, rescue, rescue_from)
        usual = Terms(bounds, self._late_from)
        lifecycle = self._lifecycle()
        while True:
            with self._lock:
                run, terms = self._take(usual)
            if run:
                lifecycle.live(run, terms)
                if run.duration is not None:
                    self._pacing.note(run.delivery.name, run.duration)
                if run.outcome is not DONE and self._replaceable and run.ends_process:
                    self._halted = True
            elif not lifecycle.rest():
                return

    def _lifecycle(self) -> Lifecycle:
        return Lifecycle(self._system, self._courier, self._settled)

    def _take(self, usual: Terms) -> tuple[Run | None, Terms]:
        """Return the next run that there is time for. Any other keeps its lane from going on."""
        while not self._halted and (left := self._ceiling - (now := monotonic())) >= self._least:
            run = self._lanes.take(not usual.bounds.alone)
            if not run and not self._unread:
                break
            if not run:
                self._read_ahead()
            elif not (self._begun and now > self._late_from and left < self._pacing.need(run)):
                special = run.features or self._risky or run.delivery.lane is not None
                return run, self._terms(run, usual) if special or not self._begun else usual
        return None, usual

    def _terms(self, run: Run, usual: Terms) -> Terms:
        lanes, late_from = self._lanes, self._late_from if self._begun else inf
        last = usual.bounds.alone and lanes.are_empty and not (self._unread or self._suspects)
        self._begun = True
        careful, urgent = bool(self._risky), lanes.has_follower(run)
        return Terms(usual.bounds, late_from, careful=careful, urgent=urgent, last=last)

    def _settled(self, run: Run) -> None:
        if self._risky:
            self._risky.discard(run)
        if run.delivery.lane is not None:
            with self._lock:
                self._held.update(self._lanes.end(run))

    def _rescue(self, watch: Watch) -> None:
        answer_by.set(self._answer_by)
        self._halted = True
        if watch.thread == self._thread:
            self._finish()
        else:
            self._ended.release()

    def _finish(self) -> None:
        # Only now, so that no retry and no follower can begin while their code still runs.
        for run in self._runs if self._halted else ():
            if run.watch.abandoned:
                self._lifecycle().abandon(run)
        self._courier.drain()
        if unfinished := [run for run in self._runs if not run.acknowledged]:
            self._give_back(unfinished)
        tally = Tally()
        tally.add(self._runs)
        self._system.telemetry.flush(tally)
        suspicious = self._halted or self._system.registry.listeners
        if suspicious and self._replaceable and (cause := self._reason_to_end()):
            Ended(self._runs, self._answer_by).delete_acknowledged()
            cause.logger.critical("ending the process, so that it is replaced")
            exit_process()

    def _give_back(self, runs: list[Run]) -> None:
        """Those that there is no time to reach come again after the queue's own timeout."""
        lifecycle = self._lifecycle()
        terms = Terms(Bounds(self._ceiling, self._reserve / 3), urgent=True)
        runs.sort(key=lambda run: run.outcome is None)
        size = BACKLOG // MAX_ENTRIES * MAX_ENTRIES
        for start in range(0, len(runs), size):
            some = runs[start : start + size]
            unstarted = [run for run in some if run.outcome is None]
            lifecycle.decline([(run, self._held.get(run, NO_TIME)) for run in unstarted], terms)
            receipts.hide([run for run in some if not (run.acknowledged or run.told)])
            if monotonic() > self._answer_by - self._reserve / 4:
                break

    def _reason_to_end(self) -> Run | None:
        for run in self._runs:
            if run.ends_process or (run.watch.abandoned and run.watch.thread == self._thread):
                return run
        return None


def _receives(run: Run) -> int:
    return run.delivery.receives
