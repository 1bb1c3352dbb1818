"""Stopping a job at its deadline.

The main thread gets a timer signal, which also breaks sleeps, sockets and regular expressions.
Another thread gets an exception when it next runs Python code, and a coroutine is cancelled.
A job that is still there after its grace is abandoned to whoever runs it.
"""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Collection
from math import inf
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from asyncio import Task
    from concurrent.futures import Future

    from joblane.execution.running.loop import Awaited

R = TypeVar("R")


class Stop(BaseException):
    """Raised inside a job at its deadline. `except Exception` does not catch it."""


class Gone(BaseException):
    """Unwinds the lifecycle without settling anything, as if the process had died."""


class Abandoned(Gone):
    """Unwinds a thread that came back after another had settled its job."""


class Stoppable:
    #: Monotonic time.
    deadline = inf
    grace = 1.0
    #: Takes over, on a new thread, when the job cannot be stopped.
    rescue: Callable[[Any], None] | None = None
    awaited: Awaited | None = None
    #: The unfinished tasks that an async job created, and the work that it gave to threads.
    offspring: Collection[Future[Any] | Task[Any]] = ()
    #: Whether the job's coroutine has yet to get its first turn on the loop.
    starved = False
    thread = 0
    stopped = False
    abandoned = False
    returned = False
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
            if awaited is None or awaited.blocking_thread() == self.thread:
                raise Stop


# `signal.signal` without its conversion to enums, which costs more than a whole job.
_set_handler: Callable[[int, Any], Any] = __import__("_signal").signal


class _Watchdog:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._jobs: set[Stoppable] = set()
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._next = inf
        self._started = False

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

    def _leave(self, job: Stoppable, alarm: Alarm | None) -> None:
        if alarm:
            alarm.job = None
        with self._lock:
            self._jobs.discard(job)
            job.returned = True
        if job.stopped:
            for _ in range(2):
                pass  # A `Stop` on its way lands on a jump: let that be this one.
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
        if now < due:
            return due
        job.stopped = True
        if job.nudges >= 2 and job.rescue:
            from joblane.execution.running.threads import spawn

            job.abandoned = True
            self._jobs.discard(job)
            spawn(job.rescue, job)
            return inf
        target: int | None = job.thread
        if awaited := job.awaited:
            # Only a coroutine that has ignored a cancellation is worth disturbing the loop for.
            target = awaited.blocking_thread() if job.nudges else None
            with contextlib.suppress(RuntimeError):  # An application may have closed its loop.
                awaited.cancel()
        if target and not (Alarm.current and Alarm.current.thread == target):
            import ctypes

            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(target), ctypes.py_object(Stop)
            )
        job.nudges += 1
        return due + job.grace / 2


watchdog = _Watchdog()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=watchdog.reset)
