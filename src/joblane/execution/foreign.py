"""Bodies and events that are not in Joblane's format."""

from __future__ import annotations

from typing import Any

from pydantic_core import from_json

from joblane.declarations.message import Message, format_time
from joblane.declarations.queue import MAX_BYTES
from joblane.execution.run import Run
from joblane.execution.runtime import Runtime


def read_foreign(run: Run, body: str) -> Message | None:
    try:
        event = from_json(body) if len(body) <= MAX_BYTES else None
    except ValueError:
        return None
    return read_scheduled(run.runtime, event)


def read_scheduled(runtime: Runtime, event: Any) -> Message | None:
    """Route Scheduler's or a rule's own envelope by the schedule's or rule's name."""
    match event:
        case {
            "detail-type": "Scheduled Event",
            "source": "aws.scheduler" | "aws.events",
            "resources": [str(arn), *_],
        }:
            name = arn.rpartition("/")[2]
        case _:
            return None
    time = str(event.get("time") or format_time(runtime.clock.now()))
    spec = runtime.registry.names.get(name)
    if spec and spec.timetables:
        return spec.tick(spec.timetables[0], time)
    return {"job": name, "scheduled_at": time}
