"""For features that hold something in the table while a run lasts."""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from time import monotonic

from joblane.core.feature import Feature
from joblane.core.outcome import Deferred, Outcome
from joblane.core.ports import Value
from joblane.core.table import Cell, Change
from joblane.core.witness import Claim
from joblane.model.message import new_id
from joblane.model.queue import REMEMBERED

#: Where no invocation bounds a job, its leases last this long and are renewed.
RENEWED = 30


class Lease(Feature):
    """Holds an item from `take` until the run has ended, or until a crash lets that expire."""

    owner = ""
    #: Whether the run may hold the lease. A write that failed may have been carried out.
    held = False
    cell: Cell

    def bid(self, cell: Cell) -> None:
        """Say which item the run is about to ask for."""
        self.cell, self.owner = cell, self.owner or new_id()
        if witness := self.system.witness:
            witness.claimed(self.run, Claim(cell.key, self.owner, self.prolonged))

    async def take(
        self, cell: Cell, claim: Callable[[Value], Value | None], expected: bool = False
    ) -> None:
        """Write what `claim` makes of the item. It sets `held` to say whether it got the lease."""
        self.bid(cell)
        await cell.update(claim, REMEMBERED, expected)

    @staticmethod
    def prolonged(value: Value, owner: str, until: float) -> Value | None:
        """Return the item with a lease lasting until `until`, if that is still `owner`'s."""
        return {**value, "until": until} if value.get("owner") == owner else None

    async def release(self, outcome: Outcome) -> None:
        raise NotImplementedError

    async def renew(self) -> None:
        def prolong(value: Value) -> Value | None:
            # A worker renews from another thread, which may come after the release.
            return self.prolonged(value, self.owner, self.until()) if self.held else None

        if self.held:
            await self.change(prolong)

    async def secure(self, outcome: Outcome) -> None:
        if self.run.watch.lingers:
            await self.renew()  # Its code may still run, so the lease must last.
            self.held = False
            return
        if self.owner and self.system.witness:
            self.system.witness.released(self.run)
        if self.held:
            self.held = False
            await self.release(outcome)

    async def change(self, change: Change) -> None:
        await self.cell.update(change, REMEMBERED)

    async def change_if_ours(self, change: Callable[[Value], Value]) -> None:
        await self.change(lambda value: change(value) if value.get("owner") == self.owner else None)

    def until(self) -> float:
        """Return when the lease should run out, by the system's clock."""
        watch, spec = self.run.watch, self.run.delivery.spec
        ceiling, grace, alone, *_ = watch.bounds
        # A thread cannot be stopped at its deadline, and may run until the invocation ends.
        stoppable = alone and not (spec and spec.is_async) and not watch.lingers
        end = watch.deadline if stoppable else ceiling
        left = RENEWED if ceiling == inf else max(end - monotonic(), 0) + 3 * grace
        return self.system.clock.now() + left

    def wait(self, reason: str, most: float) -> Deferred:
        """Come back soon at first, then less and less often."""
        return Deferred(reason, min(2.0 ** min(self.run.delivery.receives, 9), max(most, 1)))
