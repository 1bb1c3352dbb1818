"""What a run holds in the table while it lasts."""

from __future__ import annotations

import threading
from collections.abc import Callable
from math import inf
from time import monotonic

from joblane.core.outcome import Outcome, deferred
from joblane.core.ports import Value
from joblane.core.run import Run
from joblane.core.table import Cell
from joblane.model.message import new_id
from joblane.model.queue import REMEMBERED

#: Where no invocation bounds a job, its leases last this long and are renewed.
RENEWED = 30


class Lease:
    """Something that a run holds until it is settled, or until a crash lets it expire."""

    def __init__(self, run: Run, name: str, shared: bool = False) -> None:
        self.run = run
        self.owner = new_id()
        self.cell = Cell(run.system, (name, "-"), REMEMBERED, expected=shared)
        self.refusal: Outcome | None = None
        # A worker renews leases from another thread.
        self._lock = threading.Lock()
        self._held = False

    def take(self) -> Outcome | None:
        # Held before the write, since a call that fails may have been carried out.
        self.run.leases += (self,)
        self.cell.update(self.claim)
        self._held = not self.refusal
        if self.refusal:
            self.run.leases = self.run.leases[:-1]
        return self.refusal

    def claim(self, value: Value) -> Value | None:
        """Return the item's new value, and set `refusal` if the run may not have the lease."""
        raise NotImplementedError

    def renew(self) -> None:
        with self._lock:
            if self._held:
                self.prolong()

    def release(self) -> None:
        with self._lock:
            self._held = False
            self.give_up()

    def prolong(self) -> None:
        self.change_if_held(lambda value: {**value, "until": self.until()})

    def give_up(self) -> None:
        raise NotImplementedError

    def until(self) -> float:
        run = self.run
        # A thread cannot be stopped at its deadline, and may run until the invocation ends.
        end = run.deadline if run.alone and not (run.spec and run.spec.is_async) else run.ceiling
        left = RENEWED if run.ceiling == inf else max(end - monotonic(), 0) + 3 * run.grace
        return run.system.clock.now() + left

    def change_if_held(self, change: Callable[[Value], Value]) -> None:
        self.cell.update(lambda value: change(value) if value.get("owner") == self.owner else None)

    def wait(self, reason: str, most: float) -> Outcome:
        """Come back soon at first, then less and less often."""
        return deferred(reason, min(2.0 ** min(self.run.receives, 9), max(most, 1)))
