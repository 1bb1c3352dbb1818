"""Deleting a worker's acknowledged messages, ten to a call, on threads of their own."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from itertools import islice
from time import monotonic

from joblane.core.receipts import delete
from joblane.core.run import Run
from joblane.model.queue import MAX_ENTRIES
from joblane.process.threads import spawn

#: How long a message waits for others to share its call.
LINGER = 0.05
#: A call that fails is made again after `PAUSE`, until `GIVE_UP` leaves it to the queue's timeout.
PAUSE, GIVE_UP = 0.5, 120

#: Messages in the order of their acknowledgements, with the time of each.
Deletions = dict[Run, float]


class Deleter:
    """Makes up to `width` calls at once. Its methods, and `freed`, are called with `lock` held."""

    def __init__(self, width: int, lock: threading.Lock, freed: Callable[[], None]) -> None:
        #: How many messages are not deleted yet.
        self.pending = 0
        self._spare_threads = width
        self._lock = lock
        self._freed = freed
        self._waiting: Deletions = {}
        self._failed: Deletions = {}
        self._retry_at = self._flushed_at = 0.0
        #: FIFO groups with a delete under way or failed. If a later one overtook it, the older
        #: message alone could come again, and undo the newer.
        self._blocked: set[str] = set()

    def add(self, run: Run) -> None:
        self.pending += 1
        self._waiting[run] = monotonic()
        if len(self._waiting) >= MAX_ENTRIES:
            self._start()

    def flush(self) -> None:
        """Let what is here go without lingering."""
        self._flushed_at = monotonic()
        self._start()

    def tend(self) -> None:
        """Start what has become due."""
        if self._failed and monotonic() >= self._retry_at:
            self._blocked -= _groups(self._failed)
            self._waiting, self._failed = self._failed | self._waiting, {}
        self._start()

    def _start(self) -> None:
        while self._waiting and self._spare_threads and (taken := self._take()):
            self._spare_threads -= 1
            spawn(self._send, taken)

    def _take(self) -> Deletions:
        free = (run for run in self._waiting if run.delivery.lane not in self._blocked)
        runs = list(islice(free, MAX_ENTRIES))
        due = max(self._flushed_at, monotonic() - LINGER)
        if not runs or (len(runs) < MAX_ENTRIES and self._waiting[runs[0]] > due):
            return {}
        self._blocked |= _groups(runs)
        return {run: self._waiting.pop(run) for run in runs}

    def _send(self, taken: Deletions) -> None:
        failed = set(delete(list(taken)))
        now = monotonic()
        again = {run: at for run, at in taken.items() if run in failed and now < at + GIVE_UP}
        with self._lock:
            if not self._failed:
                self._retry_at = now + PAUSE
            self._failed |= again
            self._blocked -= _groups(taken) - _groups(again)
            self.pending -= len(taken) - len(again)
            self._spare_threads += 1
            self._start()
            self._freed()


def _groups(runs: Iterable[Run]) -> set[str]:
    return {run.delivery.lane for run in runs if run.delivery.lane is not None}
