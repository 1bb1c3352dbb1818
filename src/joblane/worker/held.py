"""The messages that a worker has received: kept invisible, then deleted or put back."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from time import monotonic, sleep

from joblane.core.receipts import hide
from joblane.core.run import Run
from joblane.worker.deleter import GIVE_UP, LINGER, PAUSE, Deleter


class Held:
    """One thread sets every visibility, so that an extension cannot land after a backoff.

    `freed` is called with `lock` held, whenever there may be room for more messages.
    """

    def __init__(
        self, visibility: int, width: int, lock: threading.Lock, freed: Callable[[], None]
    ) -> None:
        self.visibility = visibility
        self._lock = lock
        self._freed = freed
        self._deleter = Deleter(width, lock, self._told)
        #: When each unsettled message becomes visible again.
        self._expiry: dict[Run, float] = {}
        #: The settled messages that are to come again.
        self._returning: list[Run] = []
        self._failing_since: float | None = None
        self._work = threading.Event()
        self._telling = threading.Condition(lock)
        self._closed = False
        self._is_served = False

    @property
    def unsettled(self) -> int:
        return len(self._expiry)

    def __len__(self) -> int:
        return len(self._expiry) + len(self._returning) + self._deleter.pending

    def add(self, runs: Sequence[Run], age: float) -> None:
        """They may have been received as much as `age` seconds ago."""
        with self._lock:
            if runs and not self._is_served:  # A long poll can bring more after `close`.
                self._is_served = True
                threading.Thread(target=self._serve, name="joblane-held", daemon=True).start()
            if runs and not self:
                self._work.set()
            self._expiry |= dict.fromkeys(runs, monotonic() + self.visibility - age)

    def lapsed(self, run: Run) -> bool:
        return self._expiry[run] <= monotonic()

    def settle(self, run: Run) -> None:
        with self._lock:
            expiry = self._expiry.pop(run)
            if run.acknowledged:
                self._deleter.add(run)
            # Once it has lapsed it may be another worker's, whose visibility is not ours to set.
            elif expiry > monotonic() or run.duration is not None:
                self._returning.append(run)
            if not self._expiry:  # No other is left to share a call.
                self._deleter.flush()
                if self._returning:
                    self._work.set()
            self._freed()

    def close(self, seconds: float) -> None:
        """Wait until the queue has heard of all that is settled."""
        with self._lock:
            self._closed = True
            self._deleter.flush()
            self._work.set()
            self._telling.wait_for(lambda: len(self) == self.unsettled, seconds)

    def _told(self) -> None:
        self._freed()
        self._telling.notify_all()

    def _serve(self) -> None:
        extend_at = 0.0
        while True:
            with self._lock:
                if self._closed and not self:
                    self._is_served = False
                    return
                self._deleter.tend()
                rest = LINGER / 2 if self else None
            self._work.wait(rest)
            self._work.clear()
            if self._returning:
                self._put_back()
            if monotonic() >= extend_at:
                extend_at = monotonic() + self.visibility / 8
                self._extend()

    def _put_back(self) -> None:
        runs = self._returning.copy()
        failed, since = hide(runs), self._failing_since or monotonic()
        again = failed if monotonic() < since + GIVE_UP else []
        self._failing_since = since if again else None
        with self._lock:
            self._returning[: len(runs)] = again
            self._told()
        if again:
            sleep(min(PAUSE, self.visibility / 8))

    def _extend(self) -> None:
        now = monotonic()
        with self._lock:
            due = [run for run, at in self._expiry.items() if at - now < self.visibility * 0.6]
            # A lapsed message that has not started is dropped, and not taken back.
            due = [run for run in due if run.started or self._expiry[run] > now]
        failed = set(hide(due, self.visibility))
        with self._lock:
            for run in due:
                if run in self._expiry and run not in failed:
                    self._expiry[run] = now + self.visibility
