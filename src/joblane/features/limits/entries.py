"""A waiting job's whole message, as the table keeps it."""

from __future__ import annotations

from joblane.core import postpone, produce
from joblane.core.outcome import Waiting
from joblane.core.ports import MAX_VALUE, Address, Value, as_stored
from joblane.core.run import Run
from joblane.core.system import System
from joblane.model.message import Envelope, new_id
from joblane.model.queue import LONGEST_DELAY

#: A wait can be longer than any delay.
LIFETIME = 10 * LONGEST_DELAY


def make(run: Run, outcome: Waiting) -> Value | None:
    """Return a run's entry, unless its message must wait in place."""
    delivery, attempts = run.delivery, run.attempts
    # A copy would forget that the job has crashed its process.
    if not delivery.source or attempts.is_bound or attempts.has_crashed:
        return None
    fields, attributes, group, _ = postpone.copy_of(run, outcome)
    entry = {"id": delivery.id, "queue": delivery.source.queue.name, "attributes": attributes}
    entry = changed(entry, dict(fields), delivery.lane or group)
    return entry if len(as_stored(entry)) <= MAX_VALUE else None


def changed(entry: Value, fields: Value, group: str | None) -> Value:
    """Return an entry that FIFO's deduplication does not take for any earlier one."""
    return entry | {"fields": fields, "group": group, "dedup": new_id()}


async def send(system: System, entry: Value, delay: float = 0) -> None:
    registry, name = system.registry, entry["queue"]
    spec = registry.names.get(entry["fields"]["job"])
    to = Address(registry.queue(name if name in registry.queues or not spec else spec.queue))
    envelope = Envelope(entry["fields"], entry["attributes"], entry["group"])
    job = produce.pack(system, to, envelope, delay, entry.get("dedup"))
    await produce.send(system, job, new=False)
