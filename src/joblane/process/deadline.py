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
from typing import TYPE_CHECKING, Any, TypeVar

from joblane.process import forks
from joblane.process.exiting import flush_output

if TYPE_CHECKING:
    from asyncio import Task
    from concurrent.futures import Future

    from joblane.process.loop import Awaited

R = TypeVar("R")


class Stop(BaseException):
    """Raised inside a job at its deadline. `except Exception` does not catch it."""


class Gone(BaseException):
    """Unwinds the lifecycle without settling anything, as if the process had died."""


class Abandoned(Gone):
    """Unwinds a thread that came back after another had taken over its job."""


class Stoppable:
    #: Monotonic time.
    deadline = inf
    #: The monotonic time past which no deadline can be moved.
    ceiling = inf
    grace = 1.0
    #: Takes over, on a new thread, when the job cannot be stopped. It waits until `rescue_from`.
    rescue: Callable[[Any], None] | None = None
    rescue_from = 0.0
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

    @property
    def lingers(self) -> bool:
        """Whether code of this stopped job may still run."""
        return self.stopped and not (self.returned and all(f.done() for f in [*self.offspring]))


class Alarm:
    """Lends the timer signal to jobs on the main thread, and gives it back afterwards."""

    current: Alarm | None = None
    job: Stoppable | None = None

    def __init__(self, deadline: float) -> None:
        self.thread = threading.get_ident()
        self.armed = deadline
        self._usable = self.thread == threading.main_thread().ident and hasattr(signal, "setitimer")

    def __enter__(self) -> None:
        if self._usable:
            self._outer, Alarm.current = Alarm.current, self
            self._handler = _set_handler(signal.SIGALRM, self._ring)
            self._timer = self.arm(self.armed)

    def __exit__(self, *_: object) -> None:
        if self._usable:
            signal.setitimer(signal.ITIMER_REAL, *self._timer)
            self.give_back()

    def give_back(self) -> None:
        _set_handler(signal.SIGALRM, 0 if self._handler is None else self._handler)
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
            self.arm(monotonic() + job.grace / 2)
            awaited = job.awaited
            # A coroutine gets time to answer its cancellation, which leaves nothing half done.
            patient = awaited and monotonic() < job.deadline + job.grace / 2
            if awaited is None or (awaited.blocking_thread() == self.thread and not patient):
                job.interrupted = True
                raise Stop


# `signal.signal` without its conversion to enums, which costs more than a whole job.
_set_handler: Callable[[int, Any], Any] = __import__("_signal").signal


class _Watchdog:
    def __init__(self) -> None:
        self._reset()

    def call(self, job: Stoppable, function: Callable[[Any], R]) -> R:
        """Return `function(job)`, unless the job's deadline comes first."""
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
                return function(job)
            finally:
                self._leave(job, alarm)
        except Stop:
            # It may have landed inside the first `_leave`.
            self._leave(job, alarm)
            raise

    def abandon(self, job: Stoppable) -> bool:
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
        self._jobs: set[Stoppable] = set()
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._next = inf
        self._started = False

    def _leave(self, job: Stoppable, alarm: Alarm | None) -> None:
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

    def _check(self, job: Stoppable) -> float:
        """Act on a job if it is overdue, and return when to look at it again."""
        now = monotonic()
        due = job.deadline + job.nudges * job.grace / 2
        if job.nudges >= 2:
            due = max(due, job.rescue_from) if job.rescue else inf
        if now < due:
            return due
        job.stopped = True
        awaited = job.awaited
        if job.nudges >= 2 and job.rescue:
            from joblane.process.threads import spawn

            job.abandoned = True
            self._jobs.discard(job)
            spawn(job.rescue, job)
            return inf
        if awaited:
            # Seen twice, a neighbour is blocking the loop and not just taking its turn.
            seen, job.neighbour = job.neighbour, awaited.running_neighbour()
            job.starved |= seen is not None and seen is job.neighbour
            with contextlib.suppress(RuntimeError):  # An application may have closed its loop.
                awaited.cancel()
        job.nudges += 1
        return due + job.grace / 2


watchdog = _Watchdog()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=watchdog.before_fork, after_in_child=watchdog.after_fork)
