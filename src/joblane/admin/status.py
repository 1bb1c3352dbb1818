"""What the queues hold, what is wrong, and when schedules run."""

from __future__ import annotations

import contextlib
import time
from typing import Any

from joblane.admin.stack import LiveStack
from joblane.backends.aws import AwsBackend
from joblane.core.ports import Address
from joblane.core.system import System
from joblane.deploy import names
from joblane.deploy.schedules import logical_ids
from joblane.errors import JoblaneError
from joblane.features.schedules import last_turn
from joblane.model.message import format_time
from joblane.model.queue import Queue
from joblane.model.schedule import Timetable
from joblane.model.spec import JobSpec
from joblane.units import MINUTE

#: How far back a function's errors are counted.
RECENT = 15 * MINUTE


def status(system: System) -> dict[str, list[dict[str, Any]]]:
    """The counts matter most, so what CloudWatch or Scheduler will not say is left out."""
    registry, backend = system.registry, system.backend
    queues = [_queue(system, queue) for queue in registry.queues.values()]
    tables = [(spec, table) for spec in registry.jobs.values() for table in spec.timetables]
    alarms: list[dict[str, Any]] = []
    states: dict[str, bool] = {}
    if isinstance(backend, AwsBackend):
        with contextlib.suppress(JoblaneError):
            alarms = _alarms(backend)
        with contextlib.suppress(JoblaneError):
            states = _states(LiveStack(backend, registry)) if tables else states
    schedules = [_schedule(system, spec, table, states) for spec, table in tables]
    return {"queues": queues, "schedules": schedules, "alarms": alarms}


def _queue(system: System, queue: Queue) -> dict[str, Any]:
    backend = system.backend
    depth, age, errors = backend.depth(Address(queue)), None, None
    with contextlib.suppress(JoblaneError):
        age = backend.oldest_age(Address(queue)) if sum(depth) else None
        errors = _errors(backend, queue) if isinstance(backend, AwsBackend) else None
    return {
        "queue": queue.name,
        "waiting": depth.waiting,
        "running": depth.in_flight,
        "delayed": depth.delayed,
        "dead": sum(backend.depth(Address(queue, dead=True))),
        "oldest_age": age,
        "function_errors": errors,
    }


def _errors(backend: AwsBackend, queue: Queue) -> int | None:
    if not (function := backend.settings.outputs.get(names.of(queue, "Function"))):
        return None
    now = time.time()
    answer = backend.clients.call(
        "cloudwatch",
        "get_metric_statistics",
        Namespace="AWS/Lambda",
        MetricName="Errors",
        Dimensions=[{"Name": "FunctionName", "Value": function}],
        StartTime=format_time(now - RECENT),
        EndTime=format_time(now + MINUTE),
        Period=MINUTE,
        Statistics=["Sum"],
    )
    return int(sum(point["Sum"] for point in answer.get("Datapoints", ())))


def _alarms(backend: AwsBackend) -> list[dict[str, Any]]:
    if not (topic := backend.settings.outputs.get(names.ALARM_TOPIC)):
        return []
    listing = ("cloudwatch", "describe_alarms", "MetricAlarms")
    return [
        {"alarm": each["AlarmName"], "description": each.get("AlarmDescription", "")}
        for each in backend.clients.pages(*listing, StateValue="ALARM")
        if topic in each.get("AlarmActions", ())
    ]


def _states(stack: LiveStack) -> dict[str, bool]:
    """Return whether a schedule is on, by logical id."""
    off = {each["Name"] for each in stack.schedules(State="DISABLED")}
    return {id: name not in off for id, name in stack.resources.items()}


def _schedule(
    system: System, spec: JobSpec, table: Timetable, states: dict[str, bool]
) -> dict[str, Any]:
    last = last_turn(system, spec.name, spec.tick(table, "")["data"])
    live = [states[name] for name, _ in logical_ids(spec, table) if name in states]
    on = all(live) if live else table.is_on(system.stage)
    upcoming = table.next_after(int(system.clock.now())) if on else None
    return {
        "job": spec.name,
        "when": str(table),
        "last_run": format_time(int(last["began"])) if last else None,
        "next_run": upcoming and format_time(upcoming),
        "on": on,
    }
