"""Groups: many jobs, and one callback when all have ended.

Each member marks its own field of a leaf item, which counts it once however often it is done,
and contends with nobody. Whoever finds a node full marks its totals in the node above.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pydantic_core import core_schema

from joblane.core import produce
from joblane.core.calls import Merged, gather
from joblane.core.feature import Feature, Needs, for_producers
from joblane.core.outcome import Finished, Outcome, Skipped
from joblane.core.ports import Key, Prepared, Value
from joblane.core.run import current
from joblane.core.system import System
from joblane.errors import InvalidDataError, UnknownJobError
from joblane.features import chains
from joblane.model.message import COUNT, NAME, Envelope, digest, new_id, object_of
from joblane.model.queue import LONGEST_DELAY, REMEMBERED

_FAN = 64  # so that a node is one write unit
_LIFETIME = LONGEST_DELAY + REMEMBERED
_PAGE = 1000
_SIZE = core_schema.int_schema(ge=1, le=10**9)


class Progress(NamedTuple):
    """How many members a group has, and how many of them have ended each way."""

    size: int
    done: int
    dead: int


class Group:
    """A group whose members the queue has accepted."""

    def __init__(self, system: System, id: str) -> None:
        self._system = system
        self.id = id

    def progress(self) -> Progress:
        """Count the members that have ended."""
        store, key = self._system.store, _record_key(self.id)
        if not (record := store.get(key)):
            raise UnknownJobError(f"No group has the id {self.id!r}.")
        done = dead = 0
        after = "0"
        while leaves := [row for row in store.scan(key[0], after, _PAGE) if row[0][:2] == "0/"]:
            done += sum(mark[0] for _, leaf in leaves for mark in leaf.values())
            dead += sum(mark[1] for _, leaf in leaves for mark in leaf.values())
            after = leaves[-1][0]
        return Progress(record.value["size"], done, dead)


class Member(Feature):
    needs = Needs("a group", for_producers("group#*"))
    fields = {"member": object_of({"group": NAME, "index": COUNT, "size": _SIZE}, {})}
    inherited = identifying = ("member",)

    async def commit(self, outcome: Outcome) -> None:
        if isinstance(outcome, Skipped):
            # A group must not wait for a member that will never run.
            if (outcome.twin or {}).get("member") != self.run.fields["member"]:
                await self._count(done=not outcome.cancelled)
        elif not isinstance(outcome, Finished):
            await self._count(done=False)
        elif outcome.next is None:
            await self._count(done=True)

    async def _count(self, done: bool) -> None:
        member = self.run.fields["member"]
        id, index, width = member["group"], member["index"], member["size"]
        totals, level = [int(done), int(not done)], 0
        while True:
            index, field = divmod(index, _FAN)
            key = (f"group#{id}", f"{level}/{index:08}")
            # Read beside the top node's mark, in case that is the last.
            reads = [self.system.table.get(_record_key(id))] if width <= _FAN else []
            marks, *records = await gather([self._mark(key, str(field), totals), *reads])
            assert marks
            if len(marks) < min(_FAN, width - index * _FAN):
                return
            totals = [sum(mark[column] for mark in marks.values()) for column in (0, 1)]
            width, level = -(-width // _FAN), level + 1
            if width == 1:
                if records[0] and "then" in records[0]:
                    await Merged(_call_back, self.system, id, item=(records[0], totals))
                return

    async def _mark(self, key: Key, field: str, totals: list[int]) -> Value:
        return await Merged(_mark, self.system, key, item=(field, totals))


def start(
    system: System,
    members: Sequence[Prepared],
    then: chains.Successor | str | None,
    data: Mapping[str, Any],
    key: str | None,
) -> tuple[Group, Iterable[Prepared]]:
    """Write a group's record. Return the group, and the jobs that are then to be sent."""
    if not isinstance(data, Mapping):
        raise InvalidDataError(f"A group's data is a dict of arguments, not {type(data).__name__}.")
    id, size = digest(key) if key else new_id(), len(members)
    record: Value = {"size": size} | (_callback_fields(system, then, data) if then else {})
    # An empty group calls back at once, so the callback's data need never be stored.
    stored = record if members else _spent(record)
    _, kept = system.store.swap(_record_key(id), None, stored, system.clock.now() + _LIFETIME)
    assert kept
    if kept.value["size"] != size:
        raise InvalidDataError(f"The group with key {key!r} has {kept.value['size']} members.")
    called = kept.value.get("then", {}).get("id") or kept.value.get("called")
    if parent := current.get():
        parent.announce("group", {"group": id, "size": size, "next": called})
    if then and called and not members:
        record["then"] = {**record["then"], "id": called}
        return Group(system, id), [_callback(system, record, [0, 0])]
    return Group(system, id), _enrolled(system, id, members)


def callback(system: System, id: str) -> chains.Link | None:
    """Return the job that is to run when a group has ended, unless it has been sent."""
    record = system.store.get(_record_key(id))
    return record.value.get("then") if record else None


def _enrolled(system: System, id: str, members: Sequence[Prepared]) -> Iterator[Prepared]:
    for index, (to, envelope, outgoing) in enumerate(members):
        member = {"group": id, "index": index, "size": len(members)}
        yield produce.pack(system, to, envelope.changed(member=member), outgoing.delay)


def _callback_fields(
    system: System, then: chains.Successor | str, data: Mapping[str, Any]
) -> Value:
    link, parent = chains.link(system, then), current.get()
    signature = system.registry.find(link["job"]).signature
    inherited = chains.heritage(system, parent.delivery.envelope if parent else Envelope({}))
    headers = {**(inherited.fields.get("headers") or {}), **link.get("headers", {})}
    content = signature.carry({**data, "done": 0, "dead": 0}, headers)
    signature.read({**content, "headers": headers})
    kept = inherited.changed(member=None, unset=content.get("unset")).fields
    return {"then": link, "data": content["data"], "inherited": kept}


def _mark(system: System, key: Key, marks: list[tuple[str, list[int]]]) -> list[Value]:
    node = system.store.mark(key, dict(reversed(marks)), system.clock.now() + _LIFETIME)
    return [node] * len(marks)


def _call_back(system: System, id: str, ends: list[tuple[Value, list[int]]]) -> list[None]:
    record, totals = ends[0]
    system.drive(produce.send(system, _callback(system, record, totals)))
    system.store.put(_record_key(id), _spent(record), system.clock.now() + _LIFETIME)
    return [None] * len(ends)


def _callback(system: System, record: Value, totals: list[int]) -> Prepared:
    data = record["data"] | {"done": totals[0], "dead": totals[1]}
    return chains.follow(
        system, record["then"], {"data": data}, Envelope(record.get("inherited", {}))
    )


def _spent(record: Value) -> Value:
    """Return a record without the callback's data and headers."""
    return {"size": record["size"], "called": record.get("then", {}).get("id")}


def _record_key(id: str) -> Key:
    return f"group#{id}", "record"
