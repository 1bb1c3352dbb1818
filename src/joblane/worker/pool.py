"""The worker's threads, and the jobs that wait for them."""

from __future__ import annotations

import heapq
import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import inf
from time import monotonic
from typing import NamedTuple

from joblane.core.calls import Courier, gather
from joblane.core.lanes import Lanes
from joblane.core.lifecycle import STOPPING, Lifecycle, Terms
from joblane.core.metrics import Tally
from joblane.core.outcome import Deferred, Outcome
from joblane.core.run import Run
from joblane.core.system import System
from joblane.errors import WorkerStoppingError
from joblane.process.deadline import Abandoned, Bounds, watchdog
from joblane.worker.overruns import Overruns
from joblane.worker.pulse import Pulse

#: How often waiting jobs are looked at again.
TICK = 0.02
#: A job is quick if it takes less than this.
QUICK = 0.1
#: How many settled runs, with their bodies, may wait to be counted.
_UNTALLIED = 10
_LAPSED = Deferred("its visibility lapsed while it waited")
_TERMS = {
    (alone, urgent): Terms(Bounds(alone=alone), prompt=True, urgent=urgent)
    for alone, urgent in itertools.product((False, True), repeat=2)
}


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


class Origin(NamedTuple):
    """Where runs came from. `ended` hears of each; `lapsed` says that one is no longer ours."""

    ended: Callable[[Run], None]
    lapsed: Callable[[Run], bool]
    cap: Cap | None = None


class Pool:
    """`caps` is by job name, and jobs may share a cap."""

    def __init__(
        self,
        system: System,
        size: int,
        fail: Callable[[BaseException], None],
        caps: Mapping[str, Sequence[Cap]],
    ) -> None:
        self.system = system
        self.size = size
        #: The runs whose jobs have been let start, with the caps that each has entered.
        self.running: dict[Run, Sequence[Cap]] = {}
        self.closed = False
        self.last_start = monotonic()
        self.overruns = Overruns(size)
        #: Called when a thread has been added.
        self.on_room: list[Callable[[], None]] = []
        #: Hears of each run that has ended, or of None before one starts, and says if none may.
        self.is_spent: Callable[[Run | None], bool] | None = None
        self.pulse = Pulse()
        self._fail = fail
        self._caps = caps
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._courier = Courier(system.connect)
        # One crash is not enough to idle the worker for: any deploy can cause it.
        self._lanes = Lanes(crashes=2)
        #: Every run that has not been settled.
        self._origins: dict[Run, Origin] = {}
        self._later: list[tuple[float, int, Run]] = []
        self._order = itertools.count()
        #: The threads that have a run in hand.
        self._busy: set[Lifecycle] = set()
        self._rousing = False
        self._idle = 0
        self._tally = Tally()
        self._untallied: deque[Run] = deque()

    @property
    def unsettled(self) -> list[Run]:
        return [*self._origins]

    def start(self) -> None:
        for _ in range(self.size):
            self._add_thread()

    def submit(self, runs: Sequence[Run], origin: Origin, delay: float = 0) -> None:
        with self._lock:
            if self.closed:
                raise WorkerStoppingError("The worker is stopping, and takes no more jobs.")
            self._origins |= dict.fromkeys(runs, origin)
            if delay:
                for run in runs:
                    heapq.heappush(self._later, (monotonic() + delay, next(self._order), run))
            else:
                self._lanes.add(runs)
            self._changed.notify()

    def refuse(self, runs: Sequence[Run], origin: Origin) -> None:
        """Give back runs that came too late to be submitted."""
        with self._lock:
            self._origins |= dict.fromkeys(runs, origin)
        self._give_back((run, STOPPING) for run in runs)

    def close(self) -> None:
        """Start nothing more, and give back what is waiting."""
        with self._lock:
            self.closed = True
            waiting = [*self._lanes.clear(), *(run for _, _, run in self._later)]
            self._later.clear()
            self._changed.notify_all()
        self._give_back((run, STOPPING) for run in waiting)

    def wait_until_idle(self, seconds: float) -> bool:
        with self._lock:
            return self._changed.wait_for(
                lambda: not (self._busy or self._origins), max(seconds, 0)
            )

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
            if watchdog.abandon(run.watch):
                self.lifecycle().abandon(run)

    def tend(self) -> None:
        """Let in what has become due."""
        self.pulse.beat()
        with self._lock:
            while self._later and self._later[0][0] <= monotonic():
                self._lanes.add([heapq.heappop(self._later)[2]])
            if self._lanes:
                self._changed.notify()

    def flush(self) -> None:
        with self._lock:
            self._add_up()
            tally, self._tally = self._tally, Tally()
        self.system.telemetry.flush(tally)

    def renew_leases(self) -> None:
        complaint = "what the run holds could not be renewed"
        runs = [run for run in list(self.running) if run.features]
        self.system.drive(gather(run.logging_failure(complaint, run.renew()) for run in runs))

    def lifecycle(self) -> Lifecycle:
        """Return what one thread needs to `serve`."""
        return Lifecycle(self.system, self._courier, self._settled)

    def serve(self, lifecycle: Lifecycle) -> bool:
        """Run jobs for as long as any can start. Return False if the thread has been replaced."""
        run, slow, replaced = None, False, False
        while True:
            with self._lock:
                if run and self._leave(run):
                    replaced = True
                run, terms = (None, None) if replaced else self._take(lifecycle)
            if run and terms:
                self._live(lifecycle, run, terms)
                slow = run.duration is None or run.duration > QUICK
            elif not lifecycle.rest():
                break
        with self._lock:
            self._busy.discard(lifecycle)
            if self.closed:
                self._changed.notify_all()
        if slow or not self._busy:  # Nothing is likely to come that could share a call.
            self._courier.carry()
        return not replaced

    def _add_thread(self) -> None:
        threading.Thread(target=self._work, name="joblane-worker", daemon=True).start()

    def _work(self) -> None:
        lifecycle = self.lifecycle()
        try:
            while self.serve(lifecycle) and self._wait():
                pass
        except Abandoned:
            pass
        except BaseException as error:
            self._fail(error)

    def _wait(self) -> bool:
        """Wait until there may be a job to start. Return False once the pool is closed."""
        with self._lock:
            is_held = self._is_held or self._lanes.find(self._has_company(None), self._allows) < 0
            if is_held and not self.closed:
                self._idle += 1
                self._changed.wait()
                self._idle -= 1
                self._rousing = False
            return not self.closed

    @property
    def _is_held(self) -> bool:
        return self.closed or bool(self.is_spent and self.is_spent(None))

    def _take(self, lifecycle: Lifecycle) -> tuple[Run, Terms] | tuple[None, None]:
        run = (
            None if self._is_held else self._lanes.take(self._has_company(lifecycle), self._allows)
        )
        if run is None:
            return None, None
        self.last_start = monotonic()
        self.running[run] = caps = self._caps_of(run)
        for cap in caps:
            cap.enter(self.last_start)
        self._busy.add(lifecycle)
        # One at a time: quick jobs are done before a crowd of threads could wake.
        if self._idle and self._lanes and not self._rousing:
            self._rousing = True
            self._changed.notify()
        alone = self.size == 1 or self._lanes.is_suspect(run)
        return run, _TERMS[alone, self._lanes.has_follower(run)]

    def _has_company(self, lifecycle: Lifecycle | None) -> bool:
        return len(self._busy) - (lifecycle in self._busy) > self.overruns.spare

    def _allows(self, run: Run) -> bool:
        caps = self._caps_of(run)
        return not caps or all(cap.allows(monotonic()) for cap in caps)

    def _caps_of(self, run: Run) -> Sequence[Cap]:
        caps, shared = self._caps.get(run.delivery.name, ()), self._origins[run].cap
        return (shared, *caps) if shared else caps

    def _live(self, lifecycle: Lifecycle, run: Run, terms: Terms) -> None:
        if terms.bounds.alone and self._lanes.is_suspect(run):
            lifecycle.rest()
            self._courier.drain()  # So that its crash repeats no other job.
        if self._origins[run].lapsed(run):
            self._give_back([(run, _LAPSED)])
        else:
            lifecycle.live(run, terms)
        if run.fatal is not None:
            self._fail(run.fatal)

    def _leave(self, run: Run) -> bool:
        for cap in self.running.pop(run):
            cap.leave()
        if self.is_spent:
            self.is_spent(run)
        return self.overruns.forget(run)

    def _give_back(self, runs: Iterable[tuple[Run, Outcome]]) -> None:
        self.lifecycle().decline(runs, Terms(urgent=True))

    def _settled(self, run: Run) -> None:
        # Before its lane goes on, so that a FIFO group's messages are deleted in order.
        self._origins[run].ended(run)
        self._untallied.append(run)
        del self._origins[run]
        if run.delivery.lane is not None or self.closed or len(self._untallied) > _UNTALLIED:
            with self._lock:
                self._add_up()
                held = self._lanes.end(run)
                if self.closed:
                    self._changed.notify_all()
            if held:
                self._give_back(held)

    def _add_up(self) -> None:
        self._tally.add([self._untallied.popleft() for _ in range(len(self._untallied))])
