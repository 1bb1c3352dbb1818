"""A FIFO group that waits for a limit in the table, and not in its queue.

When a group's head must wait, the group goes into a siding: that job, and each that arrives behind
it, is kept in the table and acknowledged. They come out one at a time, as stand-ins, and each sends
on the next when it ends. Once none is left, the group's jobs run as they arrive again.
"""

from __future__ import annotations

from collections import deque
from functools import cached_property, partial

from joblane.core import receipts
from joblane.core.outcome import Deferred, Outcome, Waiting, delay_of
from joblane.core.ports import KEPT, Address, Key, Value
from joblane.core.system import System
from joblane.core.table import Cell, Change
from joblane.features.limits import entries
from joblane.features.limits.line import Line, next_number
from joblane.features.standins import Proxy
from joblane.model.message import digest, new_id
from joblane.model.queue import MAX_ENTRIES, REMEMBERED
from joblane.model.spec import JobSpec
from joblane.units import MINUTE

#: A stand-in that is this much overdue may have been deleted, and is sent again.
_MISSING = 15 * MINUTE


class Siding(Proxy):
    """The item numbers the kept jobs from `first` to `last`, and knows the `recent` by message id.

    The first has the `token`, since it was `called`. Once it has been sent, it is `due` to be heard
    of, or has a `place`. If it was sent twice, only the `copy` that first had to wait goes on.
    """

    _has_looked = _is_duplicate = False
    #: The group's messages that this process has acknowledged, which may not be deleted yet.
    _ended: deque[str] | None = None

    @classmethod
    def applies(cls, system: System, spec: JobSpec, source: Address | None) -> bool:
        """Any job may be behind a limited one, so all those of the queue must ask."""
        if not (source and source.queue.fifo):
            return False
        jobs = system.registry.jobs.values()
        return any(job.queue == source.queue.name and job.options["limit"] for job in jobs)

    async def prepare(self) -> None:
        if self._name:
            self._ended = self.system.shared(("ended", self._name), partial(deque, (), MAX_ENTRIES))
            await self._cell.look()
        self._has_looked = True

    async def admit(self) -> Outcome | None:
        if not self._name:
            return None
        # While its message is in flight, only this batch can open the siding or change its token.
        if not self._has_looked:
            await self.prepare()
        value = await self._cell.seen()
        if own := self._stands_for("siding"):
            self.kept_since = own.get("since")
            has_ended = bool(value) and value.get("token") != own["token"]
            self._is_duplicate = not has_ended and value.get("copy") not in (None, own["copy"])
            return self._skip("duplicate") if has_ended or self._is_duplicate else None
        index = value.get("recent", {}).get(self._message)
        if index is not None and _has_left(value, index):
            return self._skip("duplicate")  # Running it now would undo those that came after it.
        return self._hide("it waits for its FIFO group") if "token" in value else None

    def holds(self, outcome: Outcome) -> bool:
        """Whether a wait is for the jobs that are in the siding already."""
        return outcome is self._wait

    async def keep(self, outcome: Waiting, line: str | None, number: str = "") -> bool:
        """Take the run's job in, if it can leave its queue.

        It will wait in `line`, where a head that has been refused has its `number` already.
        """
        if not (self.run.delivery.is_ordered and (entry := entries.make(self.run, outcome))):
            return False

        def join(value: Value) -> Value | None:
            if self._message in (recent := value.get("recent", {})):
                return None
            last = value.get("last", 0) + 1
            recent = recent | {each: 0 for each in self._ended or () if each not in recent}
            recent = dict([*recent.items(), (self._message, last)][-2 * MAX_ENTRIES :])
            token = number or next_number(self.system.clock)
            head = {} if "token" in value else {"first": last, "token": token}
            return value | head | {"last": last, "recent": recent}

        value = await self._change(join)
        index = value["recent"][self._message]
        if not _has_left(value, index):
            entry |= {"line": line, "refused": bool(number), "since": self.system.clock.now()}
            await self.system.table.put(self._key(index), entry, entries.LIFETIME)
            if value["first"] < index:  # Its turn may have come while it was not there.
                await self._cell.look()
        value = await self._cell.seen()
        # The job before is sending any other that has only just been called.
        if value["first"] == index or value.get("called", 0) + MINUTE < self.system.clock.now():
            await self._go_on(value)
        return True

    async def postpone(self, outcome: Waiting) -> Waiting | None:
        if not self.holds(outcome):
            return outcome
        if await self.keep(outcome, None):
            return None
        await self._go_on(await self._cell.seen())
        return outcome

    async def commit(self, outcome: Outcome) -> None:
        own = self._stands_for("siding")
        if own and not (self._is_duplicate or self._goes_on(outcome)):
            value = await self._pass(own["token"])
            await self._go_on(value)
            if own["index"] < value.get("first", 0):
                await self.system.table.delete(self._key(own["index"]))

    async def observe(self, outcome: Outcome) -> None:
        if self.run.acknowledged and self._ended is not None:
            self._ended.append(self._message)
        if (own := self._stands_for("siding")) and isinstance(outcome, Waiting):
            in_line = self.run.acknowledged and isinstance(outcome, Deferred) and outcome.wakeable
            place = self.run.attempts.notes.get("place") if in_line else None
            await self._expect(own["token"], 0 if place else delay_of(outcome), place, own["copy"])

    async def _go_on(self, value: Value) -> None:
        """See to it that the first job is on its way, or else let the queue's own go on."""
        while "token" in value and value.get("due", 0) + _MISSING < self.system.clock.now():
            token, place = value["token"], value.get("place")
            line = place and Line.named(self.system, place["line"])
            if place and line and await line.has(place["number"]):
                await line.confirm(None)
                return await self._expect(token, 0, place)
            if entry := await self.system.table.get(self._key(value["first"])):
                if "copy" in value:
                    await self._change(lambda new: _without(new, "copy"))
                return await self._expect(token, 0, await self._send(entry, value))
            if value["first"] == value["last"]:
                return None  # Its message is still joining, and sends it.
            value = await self._pass(token)  # Its message was lost while it joined.
        if self._is_over(value) and "where" in value:
            await receipts.wake(self.system, value["where"], 0)
            await self._change(lambda new: _without(new, "where") if new == value else None)
        return None

    async def _send(self, entry: Value, value: Value) -> Value | None:
        """Send a stand-in to its line, or to the queue if nobody waits. Return its place."""
        token, line = value["token"], entry["line"] and Line.named(self.system, entry["line"])
        waits = line and (entry["refused"] or await line.is_open())
        place = {"line": line.name, "number": token} if waits else None
        own = {"siding": self._name, "index": value["first"], "token": token, "copy": new_id()}
        more = {"stands_for": own | {"since": entry["since"]}, "home": entry["group"]}
        fields = _without(entry["fields"], "place") | more | ({"place": place} if place else {})
        stand_in = entries.changed(entry, fields, group=token)
        if place:
            await line.put(token, stand_in)
            await line.confirm(None)
        else:
            await entries.send(self.system, stand_in)
        return place

    async def _pass(self, token: str) -> Value:
        def advance(value: Value) -> Value | None:
            if value.get("token") != token:
                return None
            rest = _without(value, "token", "called", "due", "place", "copy")
            rest["first"] += 1
            called = {"token": next_number(self.system.clock), "called": self.system.clock.now()}
            return rest | called if value["first"] < value["last"] else rest

        return await self._change(advance)

    async def _expect(
        self, token: str, delay: float, place: Value | None, copy: str | None = None
    ) -> None:
        def note(value: Value) -> Value | None:
            other = copy and value.get("copy") not in (None, copy)
            if value.get("token") != token or other:
                return None
            news = {"due": self.system.clock.now() + delay, "place": place}
            return value | news | ({"copy": copy} if copy else {})

        await self._change(note)

    def _is_over(self, value: Value) -> bool:
        return "token" not in value

    async def _change(self, change: Change) -> Value:
        def lifetime(value: Value) -> float:
            return REMEMBERED if self._is_over(value) else entries.LIFETIME

        return await self._cell.update(change, lifetime, expected=True)

    def _key(self, index: int) -> Key:
        return f"{KEPT}siding#{self._name}", f"{index:012d}"

    @cached_property
    def _cell(self) -> Cell:
        return self.system.cell((f"siding#{self._name}", "-"))

    @cached_property
    def _name(self) -> str | None:
        delivery = self.run.delivery
        if delivery.source and delivery.is_ordered:
            return f"{delivery.source.queue.name}#{digest(delivery.lane)}"
        return (self._stands_for("siding") or {}).get("siding")

    @property
    def _message(self) -> str:
        return str(self.run.delivery.record["messageId"])


def _has_left(value: Value, index: int) -> bool:
    return bool(index < value["first"] or (index == value["first"] and "due" in value))


def _without(value: Value, *names: str) -> Value:
    return {name: part for name, part in value.items() if name not in names}
