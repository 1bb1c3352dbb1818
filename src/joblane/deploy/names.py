"""Logical ids and references. Ids depend only on a queue's or job's own name, so they last."""

from __future__ import annotations

import re
from typing import Any

from joblane.model.queue import Queue

TABLE = "JobTable"
ALARM_TOPIC = "AlarmTopic"
SCHEDULE_GROUP = "ScheduleGroup"
SCHEDULER_ROLE = "SchedulerRole"
UNDELIVERED = "UndeliveredEvents"
UNDELIVERED_FIFO = "UndeliveredFifoEvents"
STAGE = "Stage"
SAM = "AWS::Serverless-2016-10-31"
#: Tags by which a queue can be known after it has left its stack.
STACK_TAG, HOLDS_TAG = "joblane:stack", "joblane:holds"


def pascal(name: str) -> str:
    return "".join(part[:1].upper() + part[1:] for part in re.split(r"[^A-Za-z0-9]+", name))


def numbered(job: str, part: str, number: int) -> str:
    return f"{pascal(job)}{part}{number if number > 1 else ''}"


def of(queue: Queue, part: str = "Queue") -> str:
    return pascal(queue.name) + part


def queue_arn(queue: Queue) -> Any:
    return queue.arn or arn(of(queue))


def queue_url(queue: Queue) -> Any:
    if not queue.arn:
        return ref(of(queue))
    *_, region, account, name = queue.arn.split(":")
    return sub(f"https://sqs.{region}.${{AWS::URLSuffix}}/{account}/{name}")


def queue_name(queue: Queue, dead: bool = False) -> Any:
    if queue.arn and not dead:
        return queue.arn.rpartition(":")[2]
    return name_of(of(queue, "DeadQueue" if dead else "Queue"))


def name_of(queue: str) -> dict[str, Any]:
    return {"Fn::GetAtt": [queue, "QueueName"]}


def ref(name: str) -> dict[str, Any]:
    return {"Ref": name}


def arn(name: str) -> dict[str, Any]:
    return {"Fn::GetAtt": [name, "Arn"]}


def sub(text: str) -> dict[str, Any]:
    return {"Fn::Sub": text}


def given(text: str) -> Any:
    """Return what a user names by its ARN, or by a logical id."""
    return text if text.startswith("arn:") else ref(text)


def inline(value: Any) -> str:
    """Return a string or a reference as part of an `Fn::Sub` text."""
    match value:
        case {"Ref": name}:
            return f"${{{name}}}"
        case {"Fn::GetAtt": [name, attribute]}:
            return f"${{{name}.{attribute}}}"
        case {"Fn::Sub": str(text)}:
            return text
        case {"Fn::Join": [str(between), list(parts)]}:
            return between.join(map(inline, parts))
    return str(value).replace("${", "${!")
