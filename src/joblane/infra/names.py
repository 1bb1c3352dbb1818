"""Logical ids and references. Ids depend only on a queue's or job's own name, so they last."""

from __future__ import annotations

import re
from typing import Any

from joblane.declarations.queue import Queue

TABLE = "JobTable"
ALARM_TOPIC = "AlarmTopic"
SCHEDULE_GROUP = "ScheduleGroup"
SCHEDULER_ROLE = "SchedulerRole"
UNDELIVERED = "UndeliveredEvents"


def pascal(name: str) -> str:
    return "".join(part[:1].upper() + part[1:] for part in re.split(r"[^A-Za-z0-9]+", name))


def of(queue: Queue, part: str = "Queue") -> str:
    return pascal(queue.name) + part


def ref(name: str) -> dict[str, Any]:
    return {"Ref": name}


def arn(name: str) -> dict[str, Any]:
    return {"Fn::GetAtt": [name, "Arn"]}


def sub(text: str) -> dict[str, Any]:
    return {"Fn::Sub": text}
