"""One turn of a schedule at a time."""

from __future__ import annotations

from math import inf

from joblane.core.leases import RENEWED, Lease
from joblane.core.outcome import Outcome, skipped
from joblane.core.ports import Value
from joblane.core.run import Run
from joblane.core.system import System
from joblane.features.once import Once
from joblane.model.message import digest


class Turn(Lease):
    """Held while a tick runs or snoozes. It also notes when the last run began."""

    def __init__(self, run: Run, first: bool) -> None:
        super().__init__(run, _turn(run.name, run.data), shared=True)
        self.owner = run.id  # `Once` already keeps two deliveries of this tick apart.
        self._first = first

    def claim(self, value: Value) -> Value | None:
        run, self.refusal = self.run, None
        assert run.spec and run.tick is not None
        now = run.system.clock.now()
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
            until = run.system.clock.now() + run.outcome.delay + patience
        self.change_if_held(lambda value: {**value, "until": until})

    def _superseded(self, now: float) -> bool:
        run = self.run
        assert run.spec and run.tick is not None
        later = [table.next_after(run.tick, run.tick) for table in run.spec.timetables]
        number = run.message.get("schedule") or 0
        own = later[number - 1 : number] if 0 < number <= len(later) else later
        return not own or any(tick is not None and tick <= now for tick in own)


def last_turn(system: System, job: str, data: object) -> Value:
    """Return when the last run of a job's schedule `began`, and its `tick`, or nothing."""
    store = system.optional_store
    item = store and store.get((_turn(job, data), "-"))
    return item.value if item else {}


def _turn(job: str, data: object) -> str:
    return f"turn#{job}#{digest(data or {})}"


def take_turn(run: Run) -> Outcome | None:
    if run.tick is None:
        return None
    once = run.leases[0]
    assert isinstance(once, Once)
    return Turn(run, once.first).take()
