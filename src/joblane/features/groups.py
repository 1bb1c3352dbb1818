"""Groups: many jobs, and one callback when all have ended.

Each member marks its own field of a leaf item, which counts it once however often it is done,
and contends with nobody. Whoever finds a node full marks its totals in the node above.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from joblane.core import produce as producer
from joblane.core.ports import Value
from joblane.core.produce import Prepared
from joblane.core.run import current
from joblane.core.system import System
from joblane.errors import InvalidDataError, UnknownJobError
from joblane.features import chains, channels
from joblane.model.message import Link, Member, digest, new_id
from joblane.model.queue import LONGEST_DELAY, REMEMBERED
from joblane.producer.bulk import send_many
from joblane.producer.options import Successor

if TYPE_CHECKING:
    from joblane.core.run import Run

_FAN = 64  # so that a node is one write unit
_LIFETIME = LONGEST_DELAY + REMEMBERED
_PAGE = 1000


class Progress(NamedTuple):
    size: int
    done: int
    dead: int


class Group:
    """A group whose members the queue has accepted."""

    def __init__(self, system: System, id: str) -> None:
        self._system = system
        self.id = id

    def progress(self) -> Progress:
        store, pk = self._system.store, f"group#{self.id}"
        if not (record := store.get((pk, "record"))):
            raise UnknownJobError(f"No group has the id {self.id!r}.")
        done = dead = 0
        after = "0"
        while leaves := [row for row in store.scan(pk, after, _PAGE) if row[0].startswith("0/")]:
            done += sum(mark[0] for _, leaf in leaves for mark in leaf.values())
            dead += sum(mark[1] for _, leaf in leaves for mark in leaf.values())
            after = leaves[-1][0]
        return Progress(record.value["size"], done, dead)


def start(
    system: System,
    jobs: Iterable[Prepared],
    then: Successor | str | None,
    data: Mapping[str, Any],
    key: str | None,
) -> Group:
    if not isinstance(data, Mapping):
        raise InvalidDataError(f"A group's data is a dict of arguments, not {type(data).__name__}.")
    members = list(map(producer.as_prepared, jobs))
    id, parent = digest(key) if key else new_id(), current.get()
    record: dict[str, Any] = {"size": len(members)}
    if then:
        record |= _callback_fields(system, then, data)
    # An empty group calls back at once, so the callback's data need never be stored.
    stored = record if members else _spent(record)
    _, kept = system.store.swap((f"group#{id}", "record"), None, stored, _expiry(system))
    assert kept
    if kept.value["size"] != len(members):
        raise InvalidDataError(f"The group with key {key!r} has {kept.value['size']} members.")

    def enrol(numbered: tuple[int, Prepared]) -> Prepared:
        index, (to, message, outgoing) = numbered
        member: Member = {"group": id, "index": index, "size": len(members)}
        return producer.pack(
            system, to, {**message, "member": member}, outgoing.delay, outgoing.group
        )

    callback = kept.value.get("then", {}).get("id") or kept.value.get("called")
    if parent:
        channels.publish(parent, "group", {"group": id, "size": len(members), "next": callback})
    send_many(system, enumerate(members), enrol)
    if then and callback and not members:
        _send(system, record | {"then": record["then"] | {"id": callback}}, [0, 0])
    return Group(system, id)


def count(run: Run, done: bool) -> None:
    if not (member := run.message.get("member")):
        return None
    store, index, width = run.system.store, member["index"], member["size"]
    totals, level = [int(done), int(not done)], 0
    while True:
        index, field = divmod(index, _FAN)
        key = (f"group#{member['group']}", f"{level}/{index:08}")
        marks = store.mark(key, str(field), totals, _expiry(run.system))
        if len(marks) < min(_FAN, width - index * _FAN):
            return None
        totals = [sum(mark[column] for mark in marks.values()) for column in (0, 1)]
        width, level = -(-width // _FAN), level + 1
        if width == 1:
            return _call_back(run.system, member["group"], totals)


def _callback_fields(system: System, then: Successor | str, data: Mapping[str, Any]) -> Value:
    signature = system.registry.find(then if isinstance(then, str) else then.name).signature
    link, parent = chains.link(system, then), current.get()
    headers = {**(parent.headers if parent else {}), **link.get("headers", {})}
    content = signature.carry({**data, "done": 0, "dead": 0}, headers)
    signature.read({**content, "headers": headers})
    inherited = {k: parent.message.get(k) for k in ("channel", "headers", "hops")} if parent else {}
    inherited["unset"] = content.get("unset")
    return {"then": link, "data": content["data"], "inherited": inherited}


def _call_back(system: System, id: str, totals: list[int]) -> None:
    key = (f"group#{id}", "record")
    if (record := system.store.get(key)) and "then" in record.value:
        _send(system, record.value, totals)
        system.store.put(key, _spent(record.value), _expiry(system))


def _send(system: System, record: Value, totals: list[int]) -> None:
    data = record["data"] | {"done": totals[0], "dead": totals[1]}
    chains.send(system, record["then"], data, record.get("inherited", {}))


def _spent(record: Value) -> Value:
    """Return a record without the callback's data and headers."""
    return {"size": record["size"], "called": record.get("then", {}).get("id")}


def _expiry(system: System) -> float:
    return system.clock.now() + _LIFETIME


def callback(system: System, id: str) -> Link | None:
    """Return the job that is to run when a group has ended, unless it has been sent."""
    record = system.store.get((f"group#{id}", "record"))
    return record.value.get("then") if record else None
