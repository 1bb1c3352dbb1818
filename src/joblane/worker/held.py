"""The messages that a worker has received: kept invisible, then deleted or put back."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from time import monotonic

from joblane.declarations.queue import MAX_ENTRIES
from joblane.execution.receipts import delete, hide
from joblane.execution.run import Run

#: How long a deletion waits for others to share its call.
_LINGER = 0.05
_PAUSE = 0.5
_GIVE_UP = 120


class Held:
    """One thread makes every call, so that an extension cannot land after a backoff."""

    def __init__(self, visibility: int, has_room: Callable[[], bool]) -> None:
        self._has_room = has_room
        self.visibility = visibility
        self.changed = threading.Condition()
        #: When each unsettled message becomes visible again.
        self._expiry: dict[Run, float] = {}
        self._settled: list[Run] = []
        self._telling = 0
        self._since = 0.0
        self._work = threading.Event()
        self._closed = False
        threading.Thread(target=self._serve, name="joblane-held", daemon=True).start()

    @property
    def unsettled(self) -> int:
        return len(self._expiry)

    def __len__(self) -> int:
        return len(self._expiry) + len(self._settled) + self._telling

    def add(self, runs: Sequence[Run]) -> None:
        with self.changed:
            self._expiry |= dict.fromkeys(runs, monotonic() + self.visibility)

    def lapsed(self, run: Run) -> bool:
        return self._expiry[run] <= monotonic()

    def settle(self, run: Run) -> None:
        with self.changed:
            # Once it has lapsed it may be another worker's, whose visibility is not ours to set.
            if self._expiry.pop(run) > monotonic() or run.acknowledged or run.duration is not None:
                self._settled.append(run)
            if len(self._settled) == 1:
                self._since = monotonic()
            if len(self._settled) in (1, MAX_ENTRIES) or not self._expiry:
                self._work.set()
            if self._has_room():
                self.changed.notify_all()

    def close(self, seconds: float) -> None:
        """Wait until the queue has heard of all that is settled."""
        with self.changed:
            self._closed = True
            self._work.set()
            self.changed.wait_for(lambda: not (self._settled or self._telling), seconds)

    def _serve(self) -> None:
        failing_since = None
        while not (self._closed and not self):
            self._work.wait(_LINGER if self._settled else self.visibility / 8)
            self._work.clear()
            again = self._tell(self._ready())
            failing_since = (failing_since or monotonic()) if again else None
            with self.changed:
                if failing_since and monotonic() < failing_since + _GIVE_UP:
                    self._settled += again
                self._telling = 0
                self.changed.notify_all()
            self._extend()
            if again:
                threading.Event().wait(min(_PAUSE, self.visibility / 8))

    def _ready(self) -> list[Run]:
        with self.changed:
            count = len(self._settled)
            if self._expiry and not self._closed and monotonic() < self._since + _LINGER:
                count -= count % MAX_ENTRIES
            ready, self._settled = self._settled[:count], self._settled[count:]
            self._telling = count
            if count:
                self._since = monotonic()
            return ready

    def _tell(self, runs: list[Run]) -> list[Run]:
        done = [run for run in runs if run.acknowledged]
        return delete(done) + hide([run for run in runs if not run.acknowledged])

    def _extend(self) -> None:
        now = monotonic()
        with self.changed:
            due = [run for run, at in self._expiry.items() if at - now < self.visibility * 0.6]
            # A lapsed message that has not started is dropped, and not taken back.
            due = [run for run in due if run.started or self._expiry[run] > now]
        failed = set(hide(due, self.visibility))
        with self.changed:
            for run in due:
                if run in self._expiry and run not in failed:
                    self._expiry[run] = now + self.visibility
