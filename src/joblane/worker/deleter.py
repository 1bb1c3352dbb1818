"""Deleting a worker's acknowledged messages, ten to a call, on threads of their own."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from time import monotonic, sleep

from joblane.declarations.queue import MAX_ENTRIES
from joblane.execution.receipts import delete
from joblane.execution.run import Run
from joblane.execution.running.threads import spawn

#: How long a message waits for others to share its call.
LINGER = 0.05
#: A call that fails is made again after `PAUSE`, until `GIVE_UP` leaves it to the queue's timeout.
PAUSE, GIVE_UP = 0.5, 120


class Deleter:
    """Makes up to `width` calls at once. Its methods, and `freed`, are called with `lock` held."""

    def __init__(self, width: int, lock: threading.Lock, freed: Callable[[], None]) -> None:
        #: How many messages are waiting or being deleted.
        self.pending = 0
        self._spare_threads = width
        self._lock = lock
        self._freed = freed
        self._filling: list[Run] = []
        self._since = 0.0
        self._ready: deque[list[Run]] = deque()

    @property
    def due_in(self) -> float:
        """How long a flush can be put off."""
        return self._since + LINGER - monotonic() if self._filling else LINGER

    def add(self, run: Run) -> None:
        if not self._filling:
            self._since = monotonic()
        self.pending += 1
        self._filling.append(run)
        if len(self._filling) == MAX_ENTRIES:
            self.flush()

    def flush(self) -> None:
        runs, self._filling = self._filling, []
        if runs and self._spare_threads:
            self._spare_threads -= 1
            spawn(self._send, runs)
        elif runs:
            self._ready.append(runs)

    def _send(self, runs: list[Run]) -> None:
        while True:
            again, give_up = runs, monotonic() + GIVE_UP
            while (again := delete(again)) and monotonic() < give_up:
                sleep(PAUSE)
            with self._lock:
                self.pending -= len(runs)
                self._freed()
                if not self._ready:
                    self._spare_threads += 1
                    return
                runs = self._ready.popleft()
