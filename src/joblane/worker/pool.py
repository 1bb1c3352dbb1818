"""The worker's threads, and the jobs that wait for them."""

from __future__ import annotations

import heapq
import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import inf
from time import monotonic

from joblane.core import attempts
from joblane.core.leases import Lease
from joblane.core.lifecycle import abandon, process
from joblane.core.outcome import Outcome, deferred, held_back
from joblane.core.run import Run
from joblane.core.settle import settle
from joblane.core.system import System
from joblane.errors import WorkerStoppingError
from joblane.process.deadline import Abandoned, watchdog
from joblane.process.threads import each
from joblane.worker.overruns import Overruns

#: How often waiting jobs are looked at again.
TICK = 0.02
STOPPING = deferred("the worker is stopping")


class Cap:
    """How many of a queue's or a job's runs this process has at once, and starts a second."""

    def __init__(self, concurrency: int | None = None, rate: float | None = None) -> None:
        self._room = inf if concurrency is None else concurrency
        self._gap = 0 if rate is None else 1 / rate if rate else inf
        self._next = inf if rate == 0 else 0.0

    def allows(self, now: float) -> bool:
        return self._room > 0 and now >= self._next

    def enter(self, now: float) -> None:
        self._room -= 1
        self._next = max(self._next, now - TICK) + self._gap

    def leave(self) -> None:
        self._room += 1


class Lane:
    """Runs that go in order. `ended` hears of each; `lapsed` says that one is no longer ours."""

    def __init__(
        self,
        runs: Sequence[Run],
        ended: Callable[[Run], None],
        cap: Cap | None = None,
        lapsed: Callable[[Run], bool] = lambda _: False,
    ) -> None:
        self.runs = deque(runs)
        self.ended = ended
        self.cap = cap
        self.lapsed = lapsed
        #: The caps that its running job has entered.
        self.entered: Sequence[Cap] = ()


class Pool:
    def __init__(self, system: System, size: int, fail: Callable[[BaseException], None]) -> None:
        self.system = system
        self.size = size
        #: By job name. Jobs may share a cap.
        self.caps: Mapping[str, Sequence[Cap]] = {}
        self.running: dict[Run, Lane] = {}
        self.closed = False
        self.last_start = monotonic()
        self._fail = fail
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._waiting: deque[Lane] = deque()
        self._later: list[tuple[float, int, Lane]] = []
        self._order = itertools.count()
        self._exclusive = self._rousing = False
        self._idle = 0
        self.overruns = Overruns(size)
        #: Called when a thread has been added.
        self.on_room: list[Callable[[], None]] = []
        self._unreported: deque[Run] = deque()

    def start(self) -> None:
        for _ in range(self.size):
            self._add_thread()

    def submit(self, lanes: Iterable[Lane], delay: float = 0) -> None:
        with self._lock:
            if self.closed:
                raise WorkerStoppingError("The worker is stopping, and takes no more jobs.")
            for lane in lanes:
                if delay:
                    heapq.heappush(self._later, (monotonic() + delay, next(self._order), lane))
                else:
                    self._waiting.append(lane)
            self._changed.notify()

    def close(self) -> None:
        """Start nothing more, and give back what is waiting."""
        with self._lock:
            self.closed = True
            lanes = [*self._waiting, *(lane for _, _, lane in self._later)]
            self._waiting.clear()
            self._later.clear()
            self._changed.notify_all()
        for lane in lanes:
            self.give_back(lane, STOPPING)

    def give_back(self, lane: Lane, outcome: Outcome) -> None:
        while lane.runs:
            run = lane.runs.popleft()
            settle(run, run.outcome or outcome)
            self._report(run, lane)

    def wait_until_idle(self, seconds: float) -> bool:
        with self._lock:
            return self._changed.wait_for(lambda: not self.running, max(seconds, 0))

    def watch_overruns(self) -> None:
        with self._lock:
            spare = self.overruns.spare
            found = self.overruns.find(self.running)
            for _ in range(self.overruns.spare - spare):
                self._add_thread()
        for run in found:
            run.logger.error("job is past its timeout, and cannot be stopped")
        for listener in self.on_room if found else ():
            listener()
        self.overruns.check_patience()

    def abandon_overruns(self) -> None:
        """Count a failure for each job that is stuck. The process must end next."""
        for run in self.overruns:
            if watchdog.abandon(run):
                abandon(run)
                self._report(run, self.running[run])

    def tend(self) -> None:
        """Let in what has become due."""
        with self._lock:
            while self._later and self._later[0][0] <= monotonic():
                self._waiting.append(heapq.heappop(self._later)[2])
            if self._waiting:
                self._changed.notify()

    def flush(self) -> None:
        runs = [self._unreported.popleft() for _ in range(len(self._unreported))]
        self.system.telemetry.flush(runs)

    def renew_leases(self) -> None:
        leases = [lease for run in list(self.running) for lease in run.leases]
        each(self._renew, leases, self.system.width)

    def _renew(self, lease: Lease) -> None:
        lease.run.guarded("a lease could not be renewed", lease.renew)

    def _add_thread(self) -> None:
        threading.Thread(target=self._work, name="joblane-worker", daemon=True).start()

    def _work(self) -> None:
        try:
            while run := self._take():
                if self.running[run].lapsed(run):
                    run.outcome = deferred("its visibility lapsed while it waited")
                process(run)
                with self._lock:
                    replaced = self.overruns.forget(run)
                self._end(run)
                if replaced:
                    return
        except Abandoned:
            pass
        except BaseException as error:
            self._fail(error)

    def _take(self) -> Run | None:
        with self._lock:
            while not self.closed:
                if run := self._start_next():
                    # One at a time: quick jobs are done before a crowd of threads could wake.
                    if self._waiting and self._idle and not self._rousing:
                        self._rousing = True
                        self._changed.notify()
                    return run
                self._idle += 1
                self._changed.wait()
                self._idle -= 1
                self._rousing = False
        return None

    def _start_next(self) -> Run | None:
        now = monotonic()
        for lane in () if self._exclusive and self._is_busy() else self._waiting:
            run = lane.runs[0]
            caps = self.caps.get(run.name, ())
            if lane.cap:
                caps = (lane.cap, *caps)
            if caps and not all(cap.allows(now) for cap in caps):
                continue
            # After two crashes a job runs alone, so that a third is known to be its own. One is
            # not enough to idle the worker for: any deploy can cause it.
            suspect = attempts.crashed_twice(run)
            if suspect and self._is_busy():
                return None
            for cap in caps:
                cap.enter(now)
            lane.entered = caps
            self._waiting.remove(lane)
            self._exclusive, run.alone = suspect, suspect or self.size == 1
            self.running[lane.runs.popleft()] = lane
            self.last_start = now
            return run
        return None

    def _is_busy(self) -> bool:
        return len(self.running) > self.overruns.spare

    def _end(self, run: Run) -> None:
        assert run.outcome
        lane = self.running[run]
        self._report(run, lane)
        if run.fatal is not None:
            self._fail(run.fatal)
        if not run.acknowledged:
            self.give_back(lane, held_back(run.outcome.delay))
        with self._lock:
            if not (lane.runs and self.closed):
                self._leave(run, lane)
                return
        self.give_back(lane, STOPPING)
        with self._lock:
            self._leave(run, lane)

    def _leave(self, run: Run, lane: Lane) -> None:
        del self.running[run]
        if lane.runs:
            self._waiting.appendleft(lane)
        self._exclusive = False
        for cap in lane.entered:
            cap.leave()
        if self.closed:
            self._changed.notify_all()

    def _report(self, run: Run, lane: Lane) -> None:
        # Metrics are written up to a second later, and must not keep bodies alive until then.
        run.message = {"job": run.message["job"]} if run.source else run.message
        run.record.pop("body", None)
        self._unreported.append(run)
        lane.ended(run)
