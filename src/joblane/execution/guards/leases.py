"""Leases: one run of an id at a time, and one turn of a schedule at a time."""

from __future__ import annotations

import threading
from collections.abc import Callable
from math import inf

from joblane.declarations.message import digest, new_id
from joblane.declarations.queue import REMEMBERED
from joblane.execution.items import Cell
from joblane.execution.outcome import CANCELLED, Outcome, deferred, skipped
from joblane.execution.ports import Value
from joblane.execution.run import Run
from joblane.execution.runtime import Runtime

#: Where no invocation bounds a job, its leases last this long and are renewed.
RENEWED = 30


class Lease:
    """Something that a run holds until it is settled, or until a crash lets it expire."""

    def __init__(self, run: Run, name: str, shared: bool = False) -> None:
        self.run = run
        self.owner = new_id()
        self.cell = Cell(run.runtime, (name, "-"), REMEMBERED, expected=shared)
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
        left = RENEWED if run.ceiling == inf else run.remaining + 3 * run.grace
        return run.runtime.clock.now() + left

    def change_if_held(self, change: Callable[[Value], Value]) -> None:
        self.cell.update(lambda value: change(value) if value.get("owner") == self.owner else None)

    def wait(self, reason: str, most: float) -> Outcome:
        """Come back soon at first, then less and less often."""
        return deferred(reason, min(2.0 ** min(self.run.receives, 9), max(most, 1)))


class Once(Lease):
    """Held while an id runs, and replaced by a completion record when it finishes."""

    #: Whether no delivery of this id came before.
    first = True

    def claim(self, value: Value) -> Value | None:
        self.first, self.refusal = not value, None
        held_for = value.get("until", 0) - self.run.runtime.clock.now()
        if value.get("done") or value.get("step", 0) > self.run.step:
            self.refusal = skipped("duplicate")
            self.run.member_of_twin = value.get("member")
        elif held_for > 0 and value["owner"] != (self.run.history or {}).get("token"):
            self.refusal = self.wait("a duplicate is running", held_for)
        lease = {"owner": self.owner, "until": self.until(), "step": self.run.step}
        return None if self.refusal else lease

    def give_up(self) -> None:
        run = self.run
        assert run.outcome
        kind, member = run.outcome.kind, run.message.get("member")
        if kind in ("finished", "skipped") and run.outcome.reason != CANCELLED:
            self.cell.update(lambda _: {"done": True, "member": member})
        elif kind == "snoozed" and run.acknowledged:
            self.change_if_held(lambda _: {"step": run.step + 1, "member": member})
        elif run.token:
            self.change_if_held(lambda v: {**v, "owner": run.token, "until": run.token_until})
        else:
            step = 0 if kind == "dead" else run.step
            self.change_if_held(lambda _: {"step": step})


class Turn(Lease):
    """Held while a tick runs or snoozes. It also notes when the last run began."""

    def __init__(self, run: Run, first: bool) -> None:
        super().__init__(run, _turn(run.name, run.data), shared=True)
        self.owner = run.id  # `Once` already keeps two deliveries of this tick apart.
        self._first = first

    def claim(self, value: Value) -> Value | None:
        run, self.refusal = self.run, None
        assert run.spec and run.tick is not None
        now = run.runtime.clock.now()
        busy = value.get("until", 0) > now and value["owner"] != self.owner
        if busy and run.spec.overlap == "skip":
            reason = "the last run has not ended"
            self.refusal = (
                skipped(reason) if self._first else self.wait(reason, value["until"] - now)
            )
        elif self._first and value.get("began", -inf) >= run.tick and self._superseded(now):
            self.refusal = skipped("a run since this tick has covered it, and a later tick is due")
        return (
            None
            if self.refusal
            else {"owner": self.owner, "until": self.until(), "began": now, "tick": run.tick}
        )

    def give_up(self) -> None:
        run = self.run
        assert run.outcome
        until = 0.0
        if run.outcome.kind == "snoozed" or run.token:
            patience = run.source.queue.visibility if run.source else RENEWED
            until = run.runtime.clock.now() + run.outcome.delay + patience
        self.change_if_held(lambda value: {**value, "until": until})

    def _superseded(self, now: float) -> bool:
        run = self.run
        assert run.spec and run.tick is not None
        later = [table.next_after(run.tick, run.tick) for table in run.spec.timetables]
        number = run.message.get("schedule") or 0
        own = later[number - 1 : number] if 0 < number <= len(later) else later
        return not own or any(tick is not None and tick <= now for tick in own)


def last_turn(runtime: Runtime, job: str, data: object) -> Value:
    """Return when the last run of a job's schedule `began`, and its `tick`, or nothing."""
    store = runtime.optional_store
    item = store and store.get((_turn(job, data), "-"))
    return item.value if item else {}


def _turn(job: str, data: object) -> str:
    return f"turn#{job}#{digest(data or {})}"


def take_once(run: Run) -> Outcome | None:
    assert run.spec
    wanted = run.spec.once or run.message.get("once") or run.tick is not None
    return Once(run, f"once#{run.name}#{run.id}").take() if wanted else None


def take_turn(run: Run) -> Outcome | None:
    if run.tick is None:
        return None
    once = run.leases[0]
    assert isinstance(once, Once)
    return Turn(run, once.first).take()
