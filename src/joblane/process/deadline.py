"""Stopping a job at its deadline.

The main thread gets a timer signal, which also breaks sleeps, sockets and regular expressions,
and a coroutine is cancelled. Nothing can safely stop another thread. A job that is still there
after its grace is abandoned to whoever runs it, or else waited for.
"""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Collection
from math import inf
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from joblane.process import forks
from joblane.process.exiting import flush_output
from joblane.process.threads import spawn

if TYPE_CHECKING:
    from asyncio import Task
    from concurrent.futures import Future

R = TypeVar("R")


class Stop(BaseException):
    """Raised inside a job at its deadline. `except Exception` does not catch it."""


class Gone(BaseException):
    """Unwinds the lifecycle without settling anything, as if the process had died."""


class Abandoned(Gone):
    """Unwinds a thread that came back after another had taken over its job."""


class Awaited(Protocol):
    """A job's coroutine, while a thread waits for it."""

    def cancel(self) -> None: ...

    def blocking_thread(self) -> int | None:
        """Return the loop's thread if this is what it is running right now."""

    def running_neighbour(self) -> object:
        """Return the task that the loop is running right now, if that is not this job's."""


class Bounds(NamedTuple):
    """What a runner allows a job. Times are monotonic."""

    #: The time past which no deadline can be moved.
    ceiling: float = inf
    grace: float = 1
    #: Whether nothing else runs in the process, so that a crash is this job's doing.
    alone: bool = True
    #: Takes over, on a new thread, when the job cannot be stopped. It waits until `rescue_from`.
    rescue: Callable[[Watch], None] | None = None
    rescue_from: float = 0


class Watch:
    """One call's deadline, and how stopping it has gone."""

    bounds = Bounds()
    #: Monotonic time.
    deadline = inf
    awaited: Awaited | None = None
    #: The unfinished tasks that an async job created, and the work that it gave to threads.
    offspring: Collection[Future[Any] | Task[Any]] = ()
    #: Whether the job's coroutine is kept from its turn on the loop.
    starved = False
    neighbour: object = None
    thread = 0
    stopped = False
    #: Whether stopping it may have left something half done that other jobs share.
    interrupted = False
    abandoned = False
    returned = False
    #: Whether this is a child process's copy of the job.
    forked = False
    nudges = 0
    #: How many lines it has logged since its deadline.
    late_lines = 0

    def start(self, timeout: float | None) -> float:
        """Set the deadline from now, and return now."""
        now, ceiling = monotonic(), self.bounds.ceiling
        self.deadline = ceiling if timeout is None else min(now + timeout, ceiling)
        return now

    @property
    def remaining(self) -> float:
        return max(self.deadline - monotonic(), 0)

    def extend(self, until: float) -> None:
        self.deadline = max(self.deadline, min(until, self.bounds.ceiling))

    @property
    def lingers(self) -> bool:
        """Whether code of this stopped job may still run."""
        return self.stopped and not (self.returned and all(f.done() for f in [*self.offspring]))


class Alarm:
    """Lends the timer signal to jobs on the main thread, and gives it back afterwards."""

    current: Alarm | None = None
    job: Watch | None = None

    def __init__(self, deadline: float) -> None:
        self.thread = threading.get_ident()
        self.armed = deadline
        self._usable = self.thread == threading.main_thread().ident and hasattr(signal, "setitimer")

    def __enter__(self) -> None:
        if self._usable:
            self._outer, Alarm.current = Alarm.current, self
            self._handler = signal.signal(signal.SIGALRM, self._ring)
            self._timer = self.arm(self.armed)

    def __exit__(self, *_: object) -> None:
        if self._usable:
            signal.setitimer(signal.ITIMER_REAL, *self._timer)
            self.give_back()

    def give_back(self) -> None:
        signal.signal(signal.SIGALRM, signal.SIG_DFL if self._handler is None else self._handler)
        Alarm.current = self._outer

    def arm(self, deadline: float) -> tuple[float, float]:
        self.armed = deadline
        return signal.setitimer(signal.ITIMER_REAL, min(max(deadline - monotonic(), 1e-4), 1e6))

    def _ring(self, *_: object) -> None:
        job = self.job
        if job is None:
            self.armed = inf
        elif monotonic() < job.deadline:
            self.arm(job.deadline)
        else:
            job.stopped = True
            self.arm(monotonic() + job.bounds.grace / 2)
            awaited = job.awaited
            # A coroutine gets time to answer its cancellation, which leaves nothing half done.
            patient = awaited and monotonic() < job.deadline + job.bounds.grace / 2
            if awaited is None or (awaited.blocking_thread() == self.thread and not patient):
                job.interrupted = True
                raise Stop


class _Watchdog:
    def __init__(self) -> None:
        self._reset()

    def call(self, job: Watch, function: Callable[..., R], *args: Any) -> R:
        """Return `function(*args)`, unless the job's deadline comes first."""
        job.thread = threading.get_ident()
        alarm = Alarm.current
        if alarm and alarm.thread != job.thread:
            alarm = None
        try:
            try:
                self._jobs.add(job)
                if job.deadline < self._next:
                    self._rouse()
                if alarm:
                    alarm.job = job
                    if job.deadline < alarm.armed:
                        alarm.arm(job.deadline)
                return function(*args)
            finally:
                self._leave(job, alarm)
        except Stop:
            # It may have landed inside the first `_leave`.
            self._leave(job, alarm)
            raise

    def abandon(self, job: Watch) -> bool:
        """Take a job from its thread. Return False if it has returned, and so is still its."""
        with self._lock:
            job.abandoned = not job.returned
            self._jobs.discard(job)
        return job.abandoned

    def before_fork(self) -> None:
        if self._jobs:
            flush_output()  # Or the child would write what is buffered a second time.

    def after_fork(self) -> None:
        for job in self._jobs:
            job.forked = True
        while Alarm.current:
            Alarm.current.give_back()
        self._reset()

    def _reset(self) -> None:
        self._jobs: set[Watch] = set()
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._next = inf
        self._started = False

    def _leave(self, job: Watch, alarm: Alarm | None) -> None:
        if alarm:
            alarm.job = None
        if job.forked:
            forks.end_child(sys.exception())
        with self._lock:
            self._jobs.discard(job)
            job.returned = True
        if job.abandoned:
            raise Abandoned

    def _rouse(self) -> None:
        with self._lock:
            if not self._started:
                self._started = True
                threading.Thread(target=self._watch, name="joblane-watchdog", daemon=True).start()
        self._wake.set()

    def _watch(self) -> None:
        while True:
            with self._lock:
                self._wake.clear()
                self._next = inf  # so that a job which starts meanwhile rouses us again
                self._next = min(map(self._check, self._jobs.copy()), default=monotonic() + 0.25)
                idle = not self._jobs
            if not self._wake.wait(min(self._next - monotonic(), 1e6)) and idle:
                self._doze()

    def _doze(self) -> None:
        # Between short jobs a quick look now and then is cheaper than being roused by each.
        self._next = inf
        if not self._jobs:
            self._wake.wait()

    def _check(self, job: Watch) -> float:
        """Act on a job if it is overdue, and return when to look at it again."""
        now = monotonic()
        due = job.deadline + job.nudges * job.bounds.grace / 2
        if job.nudges >= 2:
            due = max(due, job.bounds.rescue_from) if job.bounds.rescue else inf
        if now < due:
            return due
        job.stopped = True
        awaited = job.awaited
        if job.nudges >= 2 and job.bounds.rescue:
            job.abandoned = True
            self._jobs.discard(job)
            spawn(job.bounds.rescue, job)
            return inf
        if awaited:
            # Seen twice, a neighbour is blocking the loop and not just taking its turn.
            seen, job.neighbour = job.neighbour, awaited.running_neighbour()
            job.starved |= seen is not None and seen is job.neighbour
            with contextlib.suppress(RuntimeError):  # An application may have closed its loop.
                awaited.cancel()
        job.nudges += 1
        return due + job.bounds.grace / 2


watchdog = _Watchdog()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=watchdog.before_fork, after_in_child=watchdog.after_fork)
