"""A tracked job's record: its status and, in the end, its result."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from joblane.core.ports import Key, Value
from joblane.core.system import System
from joblane.core.table import Cell
from joblane.errors import UnknownJobError
from joblane.model.queue import DEDUP_WINDOW, LONGEST_DELAY, REMEMBERED

if TYPE_CHECKING:
    from joblane.core.produce import Prepared
    from joblane.core.run import Run

_MAX_TICKETS = 500
_MAY_RUN_AGAIN = (None, "dead", "cancelled", "failed", "unsent")
_OWN = ("at", "tickets", "void")


def announce(system: System, job: Prepared) -> Callable[[], None]:
    """Write the record before the job is sent, so that it cannot overwrite a result. Return what
    to call if the queue does not accept it.

    A key can be used again, so each enqueue with one has a ticket, which `cancel` makes void.
    """
    message, now = job.message, system.clock.now()
    spec = system.registry.names.get(message["job"])
    once = message.get("once") or (spec and spec.once)
    key = _key(message["job"], message["id"])
    before: Value = {}

    def change(value: Value) -> Value:
        nonlocal before
        before = value
        swallowed = job.to.queue.fifo and now < value.get("at", 0) + DEDUP_WINDOW
        repeated = once and value.get("status") not in _MAY_RUN_AGAIN
        tickets = [*value.get("tickets", []), message.get("ticket")][-_MAX_TICKETS:]
        fresh = {"status": "queued", "at": now, "void": value.get("void", [])}
        return {**(value if swallowed or repeated else fresh), "tickets": tickets}

    wait = (message.get("due") or now) - now
    written = _update(system, key, change, wait)

    def retract() -> None:
        # Should the job have got in after all, its run writes over this. A successor is sent again.
        if not message.get("once"):
            earlier = before or {"status": "unsent"}
            _update(system, key, lambda v: earlier if v == written else None, wait, expected=True)

    return retract


def begin(run: Run) -> bool:
    """Return False if the job was cancelled."""
    return not _is_cancelled(run, note(run, "running", {}))


def note(run: Run, status: str, result: Value) -> Value:
    def change(value: Value) -> Value | None:
        # A duplicate must not hide how the job ended, since it may never end itself.
        was = value.get("status")
        if _is_cancelled(run, value) or (was in ("finished", "dead") and status != "finished"):
            return None
        kept: Value = {key: value[key] for key in _OWN if key in value}
        return {"status": status, **kept, **result}

    wait = run.outcome.delay if run.outcome else 0
    return _update(run.system, _key(run.message["job"], run.id), change, wait, expected=True)


def inherit(run: Run) -> None:
    """Give a duplicate the record of its twin, which ran under another of the job's names."""
    assert run.spec
    for name in {run.spec.name, *run.spec.aliases} - {run.message["job"]}:
        twin = run.system.store.get(_key(name, run.id))
        if twin and twin.value["status"] == "finished":
            note(run, "finished", {k: v for k, v in twin.value.items() if k not in _OWN})


def read(system: System, job: str, id: str) -> Value:
    if item := system.store.get(_key(job, id)):
        return item.value
    raise _unknown(id)


def cancel(system: System, job: str, id: str) -> bool:
    def change(value: Value) -> Value | None:
        void = [*value.get("void", []), *value.get("tickets", [])][-_MAX_TICKETS:]
        cancelled = {**value, "status": "cancelled", "void": void, "tickets": []}
        return cancelled if value.get("status") in ("queued", "unsent") else None

    value = _update(system, _key(job, id), change, 0, expected=True)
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


def _is_cancelled(run: Run, value: Value) -> bool:
    ticket = run.message.get("ticket")
    return value.get("status") == "cancelled" or bool(ticket and ticket in value.get("void", ()))


def _update(
    system: System,
    key: Key,
    change: Callable[[Value], Value | None],
    wait: float,
    expected: bool = False,
) -> Value:
    def lifetime(value: Value) -> float:
        # A cancellation must outlast the longest delay, or the job would run after all.
        return REMEMBERED + (LONGEST_DELAY if value.get("void") else max(wait, 0))

    return Cell(system, key, lifetime, expected).update(change)


def _key(job: str, id: str) -> Key:
    return f"track#{id}", job


def _unknown(id: str) -> UnknownJobError:
    return UnknownJobError(f"No record of job id {id!r}: it lacks track=True, or has expired.")
