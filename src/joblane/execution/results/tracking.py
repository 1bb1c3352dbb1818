"""A tracked job's record: its status and, in the end, its result."""

from __future__ import annotations

from typing import TYPE_CHECKING

from joblane.declarations.errors import UnknownJobError
from joblane.declarations.queue import DEDUP_WINDOW, LONGEST_DELAY, REMEMBERED
from joblane.execution.items import Cell
from joblane.execution.ports import Key, Value
from joblane.execution.runtime import Runtime

if TYPE_CHECKING:
    from joblane.execution.producing.producer import Prepared
    from joblane.execution.run import Run


def announce(runtime: Runtime, job: Prepared) -> None:
    """Write the record before the job is sent, so that it cannot overwrite a result."""
    message, now = job.message, runtime.clock.now()
    spec = runtime.registry.names.get(message["job"])
    once = message.get("once") or (spec and spec.once)

    def change(value: Value) -> Value | None:
        swallowed = job.to.queue.fifo and now < value.get("at", 0) + DEDUP_WINDOW
        repeated = once and value.get("status") not in (None, "dead", "cancelled")
        return None if swallowed or repeated else {"status": "queued", "at": now}

    wait = max((message.get("due") or 0) - now, 0)
    Cell(runtime, _key(message["job"], message["id"]), REMEMBERED + wait).update(change)


def begin(run: Run) -> bool:
    """Return False if the job was cancelled."""
    return note(run, "running", {}).get("status") != "cancelled"


def note(run: Run, status: str, result: Value) -> Value:
    def change(value: Value) -> Value | None:
        # A duplicate must not hide a result, though a job that ends well again may replace it.
        was = value.get("status")
        if was == "cancelled" or (was == "finished" and status != "finished"):
            return None
        return {"status": status, "at": value.get("at", 0), **result}

    key, wait = _key(run.message["job"], run.id), run.outcome.delay if run.outcome else 0
    return Cell(run.runtime, key, REMEMBERED + wait, expected=True).update(change)


def read(runtime: Runtime, job: str, id: str) -> Value:
    if item := runtime.store.get(_key(job, id)):
        return item.value
    raise _unknown(id)


def cancel(runtime: Runtime, job: str, id: str) -> bool:
    def change(value: Value) -> Value | None:
        return {**value, "status": "cancelled"} if value.get("status") == "queued" else None

    # It must outlast the longest delay, or the job would run after all.
    value = Cell(runtime, _key(job, id), REMEMBERED + LONGEST_DELAY).update(change)
    if not value:
        raise _unknown(id)
    return bool(value["status"] == "cancelled")


def job_with(runtime: Runtime, id: str) -> str:
    jobs = [job for job, _ in runtime.store.scan(_key("", id)[0], "", 10)]
    if len(jobs) > 1:
        raise UnknownJobError(f"Jobs {', '.join(jobs)} share the id {id!r}; name one with job=.")
    if not jobs:
        raise _unknown(id)
    return jobs[0]


def _key(job: str, id: str) -> Key:
    return f"track#{id}", job


def _unknown(id: str) -> UnknownJobError:
    return UnknownJobError(f"No record of job id {id!r}: it lacks track=True, or has expired.")
