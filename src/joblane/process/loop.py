"""The one event loop that runs async jobs for as long as the process lasts."""

from __future__ import annotations

import asyncio
import contextlib
import os
import threading
from collections.abc import Awaitable, Coroutine
from contextvars import copy_context
from typing import Any

from joblane.process import forks, offspring
from joblane.process.deadline import Stop, Watch
from joblane.process.threads import spawn


class _Awaited:
    """One awaitable on a loop, seen from the thread that waits for it."""

    def __init__(
        self, loop: asyncio.AbstractEventLoop, awaitable: Awaitable[Any], job: Watch
    ) -> None:
        self._job = job
        self._loop = loop
        self._awaitable = awaitable
        self._task: asyncio.Task[None] | None = None
        self._thread = 0
        self._output: Any = None
        self._error: BaseException | None = None
        self._finished = threading.Lock()
        self._finished.acquire()

    def cancel(self) -> None:
        self._loop.call_soon_threadsafe(lambda: self._task and self._task.cancel())

    def blocking_thread(self) -> int | None:
        running = self._task and asyncio.current_task(self._loop) is self._task
        return self._thread if running else None

    def running_neighbour(self) -> object:
        running = asyncio.current_task(self._loop)
        return None if running is self._task or running in self._job.offspring else running

    def drive(self) -> Any:
        """Run the loop on this thread until the awaitable is done."""
        self._start()
        assert self._task
        while not self._task.done():
            try:
                self._loop.run_until_complete(self._task)
            except (SystemExit, KeyboardInterrupt, Stop, asyncio.CancelledError):
                self._task.cancel()
        return self._result()

    def wait(self) -> Any:
        """Leave the awaitable to the thread that runs the loop."""
        self._loop.call_soon_threadsafe(self._start, context=copy_context())
        self._finished.acquire()
        return self._result()

    def _start(self) -> None:
        self._thread = threading.get_ident()
        offspring.watch(self._loop)
        # Stands if the task is cancelled before its first step.
        self._error = asyncio.CancelledError()
        self._task = asyncio.Task(self._guard(), loop=self._loop)
        self._task.add_done_callback(lambda _: self._finished.release())

    async def _guard(self) -> None:
        job = self._job
        offspring.owner.set(job)
        try:
            if not job.stopped:
                job.starved = False
                self._output = await self._awaitable
                self._error = None
        except BaseException as error:
            self._error = error
        if job.forked:
            forks.end_child(self._error)
        if job.offspring and (job.stopped or self._error is not None):
            await offspring.outlast(job)

    def _result(self) -> Any:
        if self._job.starved and isinstance(self._awaitable, Coroutine):
            self._awaitable.close()
        try:
            if self._error is not None:
                raise self._error
            return self._output
        finally:
            self._output = self._error = None  # The task and its frames refer back to this.


class ProcessLoop:
    """The main thread drives the loop itself, which is faster and lets the timer signal reach
    a coroutine that blocks. Once any other thread needs it, it moves to a thread of its own."""

    def __init__(self) -> None:
        self._loops: list[asyncio.AbstractEventLoop] = []
        self.reset()

    def reset(self) -> None:
        self._loop = asyncio.new_event_loop()
        # A child that collected its parent's loop would close it, in the selector that they share.
        self._loops.append(self._loop)
        self._driver = threading.Lock()
        self._moved = threading.Lock()

    def run(
        self,
        awaitable: Awaitable[Any],
        job: Watch | None = None,
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> Any:
        """Wait for an awaitable. `loop` is a running loop to use in place of the process's."""
        job = job or Watch()
        job.offspring, job.starved = set(job.offspring), True
        job.awaited = awaited = _Awaited(loop or self._loop, awaitable, job)
        try:
            if loop:
                return awaited.wait()
            on_main = threading.current_thread() is threading.main_thread()
            if on_main and not self._moved.locked() and not asyncio._get_running_loop():
                with self._driver:
                    return awaited.drive()
            if self._moved.acquire(blocking=False):
                spawn(self._run_forever)
            return awaited.wait()
        finally:
            job.awaited = None

    def _run_forever(self) -> None:
        self._driver.acquire()
        while True:
            with contextlib.suppress(BaseException):
                self._loop.run_forever()


process_loop = ProcessLoop()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=process_loop.reset)
