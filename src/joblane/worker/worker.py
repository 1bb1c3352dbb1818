"""Starting and stopping a worker."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import inspect
import logging
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from time import monotonic, sleep
from typing import Any, Self

from joblane.core.leases import RENEWED
from joblane.core.telemetry import Telemetry
from joblane.errors import DeclarationError, JoblaneError
from joblane.process import exiting, forks
from joblane.process.lazy import in_thread, load_loop
from joblane.process.threads import spawn
from joblane.router import Router
from joblane.supervision import keeper
from joblane.units import Duration, count, seconds
from joblane.worker.health import Health
from joblane.worker.intake import Intake, Source
from joblane.worker.pool import TICK, Cap, Pool
from joblane.worker.sqs import SqsSource

SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGQUIT") if hasattr(signal, name)
]
_BEAT = 0.5
_SILENT = 15


class Worker:
    """Runs a router's jobs from `sources`, `concurrency` at a time. It starts once.

    With `exit_process`, a signal or a failure ends the process once the worker has stopped.
    `async with` runs async jobs on the caller's event loop. `caps` is for `joblane worker`.
    """

    _log_level = logging.INFO

    def __init__(
        self,
        router: Router,
        sources: Iterable[Source],
        concurrency: int = 1,
        health: Health | None = None,
        shutdown_timeout: Duration = 30,
        handle_signals: bool = True,
        exit_process: bool = True,
        logger: Any = None,
        *,
        caps: Mapping[str, Sequence[Cap]] | None = None,
    ) -> None:
        try:
            size = count(concurrency, "concurrency", 1, 1000)
            self._shutdown_timeout = seconds(shutdown_timeout, "shutdown_timeout")
        except ValueError as error:
            raise DeclarationError(f"Worker: {error}.") from None
        self._system, self._size, self._caps = router.system, size, caps or {}
        own = self._system.telemetry
        telemetry = own if logger is None else Telemetry(logger, own.metrics)
        self.pool = self._make_pool(refused=self.fail, telemetry=telemetry)
        #: What made the worker fail, if anything did.
        self.error: BaseException | None = None
        self._sources = list(sources)
        self._health = health or Health()
        self._handle_signals = handle_signals
        self._exit_process = exit_process
        self._started: list[Source] = []
        self._starting = threading.Lock()
        self._stopping = threading.Lock()
        self._stopped = threading.Event()
        self._beating = threading.Lock()
        self._last_beat: float | None = None
        self._has_signals = self._signalled = self._blocking = self._should_exit = False

    @property
    def running(self) -> int:
        """How many jobs are running now."""
        return len(self.pool.running)

    @property
    def healthy(self) -> bool:
        pool, now = self.pool, monotonic()
        if self.error or self._last_beat is None or self._stopped.is_set():
            return False
        patience = self._health.stuck_after
        is_full = self.running >= (1 if pool.closed else pool.size)
        jammed = patience is not None and is_full and now - pool.last_start > patience
        return now - self._last_beat < _SILENT and not (self._is_crippled or jammed)

    def start(self) -> None:
        """Start the sources in order, and return. If one fails, so does the worker."""
        if self._last_beat is not None or self._stopping.locked():
            raise JoblaneError("A worker starts once; make another.")
        self._last_beat = monotonic()
        if self._handle_signals and threading.current_thread() is threading.main_thread():
            self._has_signals = True
            for number in SIGNALS:
                forks.handle_signal(number, self._on_signal)
        try:
            with self._starting:
                self._name_metrics()
                self._start()
        except Exception as error:
            self._note_failure(error)
            self.stop()
            if self._exit_process:
                raise SystemExit(1) from error
            raise

    def stop(self) -> None:
        """Stop the sources, and wait up to `shutdown_timeout` for the running jobs."""
        self._shut_down()
        self._stopped.wait()
        if self._has_signals and threading.current_thread() is threading.main_thread():
            self._has_signals = False
            forks.restore_signals()

    def fail(self, error: BaseException) -> None:
        """Log the error, become unhealthy and stop. It returns at once, so jobs may call it."""
        self._note_failure(error)
        self._wind_down()

    def run(self) -> int:
        """Start, and block until stopped. Return 1 after a failure, and otherwise 0.

        Meanwhile a small process beside this one keeps its messages whenever it is frozen.
        """
        self._blocking = True
        with self._kept():
            self.start()
            while not self._stopped.wait(1):
                pass
            self.stop()
        if self._should_exit:
            raise SystemExit(self._code)
        return self._code

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    async def __aenter__(self) -> Self:
        self.pool = self._make_pool(loop=asyncio.get_running_loop())
        # Off the main thread, so signals stay the application's.
        await in_thread(self.start)
        return self

    async def __aexit__(self, *_: object) -> None:
        await in_thread(self.stop)

    @property
    def _code(self) -> int:
        return int(self.error is not None)

    @property
    def _is_crippled(self) -> bool:
        return self.pool.overruns.are_crippling

    @contextlib.contextmanager
    def _kept(self) -> Iterator[None]:
        polls = any(isinstance(source, SqsSource) for source in self._sources)
        is_new = self._last_beat is None and not self._system.witness
        # A test's queues may be mocks, which no other process can reach.
        if not (polls and is_new and keeper.IS_POSSIBLE) or exiting.in_a_test():
            yield
            return
        with contextlib.closing(keeper.Keeper()) as witness:
            self.pool = self._make_pool(witness=witness)
            witness.begin(lambda: True)
            yield

    def _make_pool(self, **collaborators: Any) -> Pool:
        self._system = dataclasses.replace(self._system, **collaborators)
        return Pool(self._system, self._size, self.fail, self._caps)

    def _start(self) -> None:
        logger = self._system.telemetry.logger
        self._health.start(lambda: self.healthy)
        self.pool.start()
        for source in self._sources:
            self._call(source.start, Intake(self.pool), self.fail, logger)
            self._started.append(source)
        self._health.beat(self.healthy)
        spawn(self._every, TICK, self.pool.tend)
        spawn(self._every, _BEAT, self._beat)
        spawn(self._every, _BEAT / 5, self._watch_overruns)
        spawn(self._renew_leases)
        self._log("worker started", concurrency=self.pool.size)

    def _name_metrics(self) -> None:
        if backend := self._system.connect():
            self._system.telemetry.defaults = backend.metrics_variables()

    def _log(self, text: str, **fields: Any) -> None:
        self._system.telemetry.logger.log(self._log_level, text, extra=fields)

    def _watch_overruns(self) -> None:
        self.pool.watch_overruns()

    def _every(self, interval: float, chore: Callable[[], None]) -> None:
        try:
            while not self._stopped.wait(interval):
                chore()
        except Exception as error:
            self.fail(error)

    def _renew_leases(self) -> None:
        self._every(RENEWED / 4, self.pool.renew_leases)
        while self.running:  # The process goes on, and so do the jobs that had not ended.
            self.pool.renew_leases()
            sleep(RENEWED / 4)

    def _beat(self) -> None:
        with self._beating:
            if not self._stopped.is_set():
                self._last_beat = monotonic()
                self._health.beat(self.healthy)
                self.pool.flush()

    def _note_failure(self, error: BaseException) -> None:
        if self.error is None:
            self.error = error
            self._system.telemetry.fault("worker failed", error)
            self._guarded(self._health.beat, False)

    def _on_signal(self, number: int, _: object) -> None:
        if self._signalled:
            os._exit(128 + number)
        self._signalled = True
        self._wind_down()

    def _wind_down(self) -> None:
        self._should_exit = self._exit_process
        self.pool.closed = True
        threading.Thread(target=self._shut_down, daemon=True).start()

    def _shut_down(self) -> None:
        if not self._stopping.acquire(blocking=False):
            return
        deadline = monotonic() + self._shutdown_timeout
        self._log("worker stopping", running=self.running)
        self.pool.closed = True
        stopped = spawn(self._stop_sources)
        self.pool.close()
        idle = self._wait_for_jobs(deadline)
        self._guarded(stopped.result, max(deadline - monotonic(), 1))
        # An orderly exit would wait for whatever threads the unfinished jobs have started.
        exits = self._should_exit and not (self._blocking and idle) and not exiting.in_a_test()
        if exits:
            self._guarded(self._abandon_jobs)
        for source in self._started:
            self._guarded(getattr(source, "close", lambda: None))
        self._log("worker stopped", unfinished=self.running)
        with self._beating:
            self.pool.flush()
            self._guarded(self._health.stop)
            self._leave(exits)

    def _wait_for_jobs(self, deadline: float) -> bool:
        """Return whether they have all been settled."""
        return self.pool.wait_until_idle(deadline - monotonic())

    def _abandon_jobs(self) -> None:
        self.pool.abandon_overruns()

    def _leave(self, at_once: bool) -> None:
        if at_once:
            exiting.exit_process(self._code)
        self._stopped.set()

    def _stop_sources(self) -> None:
        with self._starting:
            for source in reversed(self._started):
                self._guarded(source.stop)

    def _guarded(self, step: Callable[..., object], *args: Any) -> None:
        try:
            self._call(step, *args)
        except Exception as error:
            self._system.telemetry.fault("a step of stopping failed", error)

    def _call(self, function: Callable[..., object], *args: Any) -> None:
        if inspect.isawaitable(result := function(*args)):
            # From another thread, so that the loop keeps running the source's tasks afterwards.
            spawn(load_loop().run, result, None, self._system.loop).result()
