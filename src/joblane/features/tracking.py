"""A tracked job's record: its status and, in the end, its result."""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from joblane.core.feature import Feature, Needs, for_producers
from joblane.core.outcome import (
    Dead,
    Deferred,
    Failed,
    Finished,
    Outcome,
    Skipped,
    delay_of,
    error_of,
)
from joblane.core.ports import Key, Prepared, Value
from joblane.core.results import result_of, storable
from joblane.core.run import Run
from joblane.core.system import System
from joblane.core.table import Cell, Change
from joblane.errors import JoblaneError, UnknownJobError
from joblane.model.message import FLAG, NAME, Fields, new_id
from joblane.model.queue import DEDUP_WINDOW, LONGEST_DELAY, REMEMBERED

_MAX_TICKETS = 500
_MAY_RUN_AGAIN = (None, "dead", "cancelled", "failed", "unsent")
_OWN = ("at", "tickets", "void")


class Tracking(Feature):
    """A key can be used again, so each enqueue with one has a ticket, which `cancel` makes void."""

    needs = Needs("track=", for_producers("track#*"))
    options = {"track": False}
    fields = {"track": FLAG, "ticket": NAME}

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._cell: Cell | None = None
        #: The status that this run wrote last.
        self._status: str | None = None

    @classmethod
    def outgoing(cls, system: System, fields: Fields, options: Mapping[str, Any]) -> Fields:
        spec = system.registry.names.get(fields["job"])
        if not (spec and spec.options["track"]):
            return {}
        return {"track": True, "ticket": new_id()} if options.get("key") else {"track": True}

    @classmethod
    async def sending(
        cls, system: System, job: Prepared, send: Callable[[], Awaitable[None]]
    ) -> None:
        """The record comes before the job is sent, so that it cannot overwrite a result."""
        fields, now = job.envelope.fields, system.clock.now()
        spec = system.registry.names.get(fields["job"])
        once = fields.get("once") or (spec and spec.options.get("once"))
        cell, wait = (
            system.cell(_key(fields["job"], fields["id"])),
            (fields.get("due") or now) - now,
        )
        before: Value = {}

        def announce(value: Value) -> Value:
            nonlocal before
            before = value
            swallowed = job.to.queue.fifo and now < value.get("at", 0) + DEDUP_WINDOW
            repeated = once and value.get("status") not in _MAY_RUN_AGAIN
            tickets = [*value.get("tickets", []), fields.get("ticket")][-_MAX_TICKETS:]
            fresh = {"status": "queued", "at": now, "void": value.get("void", [])}
            return {**(value if swallowed or repeated else fresh), "tickets": tickets}

        written = await _update(cell, announce, wait, expected=False)
        try:
            await send()
        except Exception:
            # Should the job have got in after all, its run writes over this. A successor is sent
            # again. The caller hears of the send, which matters more.
            if not fields.get("once"):
                earlier = before or {"status": "unsent"}
                with contextlib.suppress(JoblaneError):
                    await _update(cell, lambda value: earlier if value == written else None, wait)
            raise

    async def prepare(self) -> None:
        await self._record.look()

    async def admit(self) -> Outcome | None:
        cancelled = self._is_cancelled(await self._note("running", {}))
        return Skipped("it was cancelled", cancelled=True) if cancelled else None

    def review(self, outcome: Outcome) -> Outcome:
        spec = self.run.delivery.spec
        if not isinstance(outcome, Finished):
            return outcome
        if spec and self.run.started and outcome.error is None:
            result = storable(spec.name, spec.signature.output.dump(outcome.output))
            return outcome._replace(result=result)
        return outcome._replace(handled=True)

    async def secure(self, outcome: Outcome) -> None:
        if isinstance(outcome, Finished):
            # Whoever has the result may ask after the successor next, so that goes first.
            self.urgent = True
            if outcome.next is None:
                await self._note_end(outcome)
                self.urgent = False
        elif not isinstance(outcome, Skipped | Dead):
            await self._note_interruption(outcome)

    async def commit(self, outcome: Outcome) -> None:
        if isinstance(outcome, Skipped):
            await self._inherit()
        elif self._status != outcome.kind:
            await self._note_end(outcome)

    async def observe(self, outcome: Outcome) -> None:
        if isinstance(outcome, Deferred | Failed) and self._status != "finished":
            await self._note_interruption(outcome)

    async def _note_end(self, outcome: Outcome) -> None:
        await self._note(outcome.kind, result_of(outcome))

    async def _note_interruption(self, outcome: Outcome) -> None:
        status, result = "retrying" if isinstance(outcome, Deferred) else outcome.kind, {}
        delivery = self.run.delivery
        if isinstance(outcome, Failed):
            result = result_of(outcome)
        elif isinstance(outcome, Deferred) and not (delivery.source or delivery.kept):
            # Only the caller of a direct run can try it again.
            status, result = "failed", {"error": "JobFailedError", "message": outcome.reason}
        began = self._status or self.run.started or error_of(outcome) is not None
        if began and status != self._status:
            await self._note(status, result, delay_of(outcome))

    async def _note(self, status: str, result: Value, wait: float = 0) -> Value:
        def change(value: Value) -> Value | None:
            # A duplicate must not hide how the job ended, since it may never end itself.
            ended = value.get("status") in ("finished", "dead")
            if self._is_cancelled(value) or (ended and status != "finished"):
                return None
            kept: Value = {key: value[key] for key in _OWN if key in value}
            return {"status": status, **kept, **result}

        value = await _update(self._record, change, wait)
        self._status = status
        return value

    async def _inherit(self) -> None:
        """Give a duplicate the record of its twin, which ran under another of the job's names."""
        spec = self.run.delivery.spec
        for name in {spec.name, *spec.aliases} - {self.run.fields["job"]} if spec else ():
            twin = await self.system.table.get(_key(name, self.run.id))
            if twin and twin["status"] == "finished":
                await self._note("finished", {k: v for k, v in twin.items() if k not in _OWN})

    def _is_cancelled(self, value: Value) -> bool:
        ticket = self.run.fields.get("ticket")
        void = bool(ticket and ticket in value.get("void", ()))
        return value.get("status") == "cancelled" or void

    @property
    def _record(self) -> Cell:
        self._cell = self._cell or self.system.cell(_key(self.run.fields["job"], self.run.id))
        return self._cell


def read(system: System, job: str, id: str) -> Value:
    if item := system.store.get(_key(job, id)):
        return item.value
    raise _unknown(id)


def cancel(system: System, job: str, id: str) -> bool:
    def change(value: Value) -> Value | None:
        void = [*value.get("void", []), *value.get("tickets", [])][-_MAX_TICKETS:]
        cancelled = {**value, "status": "cancelled", "void": void, "tickets": []}
        return cancelled if value.get("status") in ("queued", "unsent") else None

    value = system.drive(_update(system.cell(_key(job, id)), change, 0))
    if not value:
        raise _unknown(id)
    return bool(value["status"] == "cancelled")


def job_with(system: System, id: str) -> str:
    jobs = [job for job, _ in system.store.scan(_key("", id)[0], "", 10)]
    names = system.registry.names
    jobs = [job for job in jobs if job not in names or names[job].name not in set(jobs) - {job}]
    if len(jobs) > 1:
        raise UnknownJobError(f"Jobs {', '.join(jobs)} share the id {id!r}; name one with job=.")
    if not jobs:
        raise _unknown(id)
    return jobs[0]


async def _update(cell: Cell, change: Change, wait: float, expected: bool = True) -> Value:
    def lifetime(value: Value) -> float:
        # A cancellation must outlast the longest delay, or the job would run after all.
        return REMEMBERED + (LONGEST_DELAY if value.get("void") else max(wait, 0))

    return await cell.update(change, lifetime, expected)


def _key(job: str, id: str) -> Key:
    return f"track#{id}", job


def _unknown(id: str) -> UnknownJobError:
    return UnknownJobError(f"No record of job id {id!r}: it lacks track=True, or has expired.")
