"""A schedule's ticks: each runs once, and one turn at a time."""

from __future__ import annotations

from math import inf
from typing import Any

from pydantic_core import core_schema

from joblane.core.feature import Needs
from joblane.core.leases import RENEWED, Lease
from joblane.core.outcome import Outcome, Skipped, Snoozed, delay_of, is_wakeable
from joblane.core.ports import Address, Key, Record, Value
from joblane.core.system import System
from joblane.errors import InvalidMessageError
from joblane.features.once import Once
from joblane.model.message import (
    COUNT,
    NAME,
    SCHEDULED_TIME,
    Fields,
    digest,
    format_time,
    tick_id,
    tick_of,
)
from joblane.model.spec import JobSpec
from joblane.units import MINUTE


class Turn(Lease):
    """Held while a tick runs, snoozes or waits in a line. It also notes when the last run began."""

    needs = Needs("schedule=")
    options = {"overlap": "skip"}
    fields = {"scheduled_at": NAME, "schedule": COUNT, "every": core_schema.int_schema(ge=1)}
    newer = ("every",)

    _refusal: Outcome | None = None

    @classmethod
    def declare(cls, spec: JobSpec) -> None:
        if spec.options["overlap"] not in ("skip", "allow"):
            raise ValueError(f"overlap is 'skip' or 'allow', not {spec.options['overlap']!r}")

    @classmethod
    def is_declared(cls, spec: JobSpec) -> bool:
        return bool(spec.timetables)

    @classmethod
    def applies(cls, system: System, spec: JobSpec, source: Address | None) -> bool:
        return False  # A scheduled job can be enqueued like any other.

    @classmethod
    def receive(
        cls, system: System, spec: JobSpec | None, record: Record, fields: Fields
    ) -> Fields | Outcome:
        added: dict[str, Any] = {}
        if fields.get("scheduled_at") == SCHEDULED_TIME:
            # Emulators leave the placeholder in; the time of sending is the next best thing.
            sent = record.get("attributes", {}).get("SentTimestamp")
            added["scheduled_at"] = format_time(
                int(sent) // 1000 if sent else int(system.clock.now())
            )
        try:
            tick = tick_of(added or fields)
        except (ValueError, OverflowError):
            raise InvalidMessageError("'scheduled_at' is not an ISO 8601 time.") from None
        if tick is None:
            return {}
        if (every := fields.get("every")) and tick % every >= MINUTE:
            return Skipped("this tick falls between two of the interval's")
        id = tick_id(fields["job"], fields.get("data"), tick)
        return added | {"id": fields.get("id") or id, "once": True}

    def can_do_without_table(self) -> bool:
        return True

    async def prepare(self) -> None:
        self.cell = self.system.cell(_key(self.run.name, self.run.fields.get("data")))
        await self.cell.look()

    async def admit(self) -> Outcome | None:
        run, tick = self.run, tick_of(self.run.fields)
        if tick is not None:
            self.owner = run.id  # `Once` already keeps two deliveries of this tick apart.
            cell = self.system.cell(_key(run.name, run.fields.get("data")))
            first = run.feature(Once).first
            await self.take(cell, lambda value: self._claim(value, tick, first), expected=True)
        return self._refusal

    async def release(self, outcome: Outcome) -> None:
        until, source = 0.0, self.run.delivery.source
        if isinstance(outcome, Snoozed) or is_wakeable(outcome):
            patience = source.queue.visibility if source else RENEWED
            until = self.system.clock.now() + delay_of(outcome) + patience
        await self.change_if_ours(lambda value: {**value, "until": until})

    def _claim(self, value: Value, tick: float, first: bool) -> Value | None:
        spec, now, self._refusal = self.run.delivery.spec, self.system.clock.now(), None
        assert spec
        busy = value.get("until", 0) > now and value["owner"] != self.owner
        if busy and spec.options["overlap"] == "skip":
            reason = "the last run has not ended"
            self._refusal = Skipped(reason) if first else self.wait(reason, value["until"] - now)
        elif first and value.get("began", -inf) >= tick and self._is_superseded(spec, tick, now):
            self._refusal = Skipped("a run since this tick has covered it, and a later tick is due")
        self.held = not self._refusal
        lease = {"owner": self.owner, "until": self.until(), "began": now, "tick": tick}
        return lease if self.held else None

    def _is_superseded(self, spec: JobSpec, tick: float, now: float) -> bool:
        later = [table.next_after(tick, tick) for table in spec.timetables]
        number = self.run.fields.get("schedule") or 0
        own = later[number - 1 : number] if 0 < number <= len(later) else later
        return not own or any(each is not None and each <= now for each in own)


def last_turn(system: System, job: str, data: object) -> Value:
    """Return when the last run of a job's schedule `began`, and its `tick`, or nothing."""
    store = system.optional_store
    item = store and store.get(_key(job, data))
    return item.value if item else {}


def _key(job: str, data: object) -> Key:
    return f"turn#{job}#{digest(data or {})}", "-"
