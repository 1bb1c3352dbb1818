"""A source that polls one of the router's queues."""

from __future__ import annotations

import logging
import math
import threading
from collections.abc import Callable
from time import monotonic, sleep

from joblane.core.decode import Decoder
from joblane.core.lifecycle import prepare
from joblane.core.ports import Address, Record
from joblane.core.run import Run
from joblane.errors import BackendError, DeclarationError, WorkerStoppingError
from joblane.model.queue import MAX_ENTRIES, Queue
from joblane.process.threads import spawn
from joblane.units import Duration, count, seconds
from joblane.worker.held import Held
from joblane.worker.intake import Intake
from joblane.worker.pool import QUICK, TICK, Cap, Origin

# Short, and extended, so that a killed worker's messages soon come back.
_SHORTEST_VISIBILITY, _LONGEST_VISIBILITY = 2, 30
_MAX_POLLERS = 4
#: A receive that takes longer has found the queue empty.
_PROMPT = 0.3


class SqsSource:
    """`rate` is messages taken a second, and 0 takes none. `concurrency` caps this queue's
    share of the worker. An outage longer than `patience` fails the worker."""

    def __init__(
        self,
        queue: str | Queue = "default",
        *,
        batch_size: int = MAX_ENTRIES,
        poll_wait: Duration = 20,
        rate: float | None = None,
        concurrency: int | None = None,
        patience: Duration = 300,
    ) -> None:
        self._name = queue.name if isinstance(queue, Queue) else queue
        try:
            self._batch_size = count(batch_size, "batch_size", 1, MAX_ENTRIES)
            self._poll_wait = seconds(poll_wait, "poll_wait", 0, 20)
            self._concurrency = (
                concurrency if concurrency is None else count(concurrency, "concurrency", 0)
            )
            self._patience = seconds(patience, "patience")
            if not (rate is None or rate >= 0):
                raise ValueError(f"rate must be at least 0, not {rate!r}")
        except ValueError as error:
            raise DeclarationError(f"SqsSource {self._name!r}: {error}.") from None
        self._rate = rate
        if rate:
            self._batch_size = min(batch_size, math.ceil(rate))
        self._stopped = threading.Event()
        self._lock = threading.Lock()
        self._room = threading.Condition(self._lock)
        self._idle_pollers = 0
        self._quick = self._backlog = False
        self._asked = 0
        #: When each receive that is under way began.
        self._receiving: list[float] = []
        self._held: Held | None = None

    def start(
        self, handle: Intake, fail: Callable[[BaseException], None], logger: logging.Logger
    ) -> None:
        self._pool, self._fail, self._logger = handle.pool, fail, logger
        self._system = self._pool.system
        self._source = Address(self._system.registry.queue(self._name))
        try:
            visibility = self._system.backend.visibility(self._source)
        except BackendError:
            visibility = _LONGEST_VISIBILITY  # An outage is the pollers' to ride out.
        visibility = min(max(visibility, _SHORTEST_VISIBILITY), _LONGEST_VISIBILITY)
        self._held = Held(visibility, self._system.width, self._lock, self._rouse)
        self._cap = None if self._concurrency is None else Cap(self._concurrency)
        self._width = min(
            self._pool.size, self._pool.size if self._concurrency is None else self._concurrency
        )
        self._pollers = (
            1 if self._rate else min(math.ceil(self._width / 3), _MAX_POLLERS, self._system.width)
        )
        self._pool.on_room.append(self._on_room)
        for _ in range(self._pollers if self._width and self._rate != 0 else 0):
            spawn(self._poll, self._held)

    def stop(self) -> None:
        self._stopped.set()
        with self._lock:
            self._room.notify_all()

    def close(self) -> None:
        # What a receive brings after the process has ended would stay hidden for its visibility.
        while any(monotonic() < began + _PROMPT for began in [*self._receiving]):
            sleep(TICK)
        if self._held is not None:
            self._held.close(5)

    def _poll(self, held: Held) -> None:
        failures, last_answer = 0, monotonic()
        try:
            while wanted := self._ask():
                self._receiving.append(began := monotonic())
                try:
                    pause = self._receive(held, wanted, began)
                    failures, last_answer = 0, monotonic()
                except BackendError as error:
                    last_answer = last_answer if failures else began
                    if monotonic() - last_answer > self._patience:
                        raise
                    failures += 1
                    pause = min(0.1 * 2 ** min(failures, 6), 5) * (1 - self._system.chance() / 2)
                    self._logger.warning(
                        "polling paused", extra={"queue": self._name, "error": str(error)}
                    )
                finally:
                    self._receiving.remove(began)
                if pause:
                    self._stopped.wait(pause)
        except Exception as error:
            self._fail(error)

    def _ask(self) -> int:
        """Wait until there is room, and return for how many messages: none, once stopped."""
        with self._lock:
            while not self._stopped.is_set():
                if wanted := self._wanted():
                    self._asked += wanted
                    self._rouse()
                    return wanted
                self._idle_pollers += 1
                self._room.wait()
        return 0

    def _on_room(self) -> None:
        with self._lock:
            self._rouse()

    def _rouse(self) -> None:
        """Wake one poller if there is room. It wakes the next."""
        if self._idle_pollers and self._wanted():
            self._idle_pollers -= 1
            self._room.notify()

    def _wanted(self) -> int:
        """How many messages another receive should ask for now."""
        held, ahead = self._held, self._pollers * self._batch_size
        assert held is not None
        width = self._width + (0 if self._cap else self._pool.overruns.spare)
        if len(held) + self._asked > width + 3 * ahead:
            return 0
        free = width - held.unsettled - self._asked
        if self._quick:  # Slower jobs are left for other workers.
            return self._batch_size if free + ahead > 0 else 0
        # Receives overlap only for whole batches of a backlog, so an idle queue has one poll.
        if self._asked and not (self._backlog and free >= self._batch_size):
            return 0
        return min(max(free, 0), self._batch_size)

    def _receive(self, held: Held, wanted: int, began: float) -> float:
        """Take one batch, and return how long to pause."""
        records: list[Record] = []
        try:
            backend = self._system.backend
            records = backend.receive(self._source, wanted, self._poll_wait, held.visibility)
            runs = [*map(Decoder(self._system, self._source), records)]
            if self._system.witness:
                self._system.witness.received(runs, held.visibility)
            held.add(runs, self._pool.pulse.frozen_since(began))
        finally:
            with self._lock:
                self._asked -= wanted
                self._quick &= bool(records)
                self._backlog = len(records) == wanted
                self._rouse()
        prepare(self._system, runs)
        origin = Origin(self._ended, held.lapsed, self._cap)
        try:
            self._pool.submit(runs, origin)
        except WorkerStoppingError:
            self._pool.refuse(runs, origin)
            self._stopped.set()
        if self._rate and runs:
            return len(runs) / self._rate
        return 0 if runs or self._poll_wait else 0.1

    def _ended(self, run: Run) -> None:
        assert self._held is not None
        if run.duration is not None and (quick := run.duration < QUICK) != self._quick:
            with self._lock:
                self._quick = quick
        self._held.settle(run)
