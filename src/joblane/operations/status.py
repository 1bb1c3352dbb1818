"""What the queues hold, and when schedules ran."""

from __future__ import annotations

import contextlib
from typing import Any

from joblane.declarations.errors import BackendError
from joblane.declarations.message import format_time
from joblane.declarations.queue import Queue
from joblane.declarations.schedule import Timetable
from joblane.declarations.spec import JobSpec
from joblane.execution.guards.leases import last_turn
from joblane.execution.ports import Address
from joblane.execution.runtime import Runtime


def status(runtime: Runtime) -> dict[str, list[dict[str, Any]]]:
    registry = runtime.registry
    return {
        "queues": [_queue(runtime, queue) for queue in registry.queues.values()],
        "schedules": [
            _schedule(runtime, spec, table)
            for spec in registry.jobs.values()
            for table in spec.timetables
        ],
    }


def _queue(runtime: Runtime, queue: Queue) -> dict[str, Any]:
    backend = runtime.backend
    depth, age = backend.depth(Address(queue)), None
    with contextlib.suppress(BackendError):  # The counts matter more, and need no CloudWatch.
        age = backend.oldest_age(Address(queue)) if sum(depth) else None
    return {
        "queue": queue.name,
        "waiting": depth.waiting,
        "running": depth.in_flight,
        "delayed": depth.delayed,
        "dead": sum(backend.depth(Address(queue, dead=True))),
        "oldest_age": age,
    }


def _schedule(runtime: Runtime, spec: JobSpec, table: Timetable) -> dict[str, Any]:
    now = int(runtime.clock.now())
    last = last_turn(runtime, spec.name, spec.tick(table, "")["data"])
    upcoming = table.next_after(now, anchor=last.get("tick", now))
    return {
        "job": spec.name,
        "when": str(table),
        "last_run": format_time(int(last["began"])) if last else None,
        "next_run": upcoming and format_time(upcoming),
    }
