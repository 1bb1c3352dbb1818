"""Scheduler's part of the template."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

from joblane.deploy import names
from joblane.deploy.draft import Draft
from joblane.deploy.names import arn, ref
from joblane.errors import InvalidDataError, suggest
from joblane.model.message import MAX_SCHEDULER_INPUT, SCHEDULED_TIME, encode, for_scheduler
from joblane.model.queue import Queue
from joblane.model.schedule import Timetable
from joblane.model.spec import JobSpec
from joblane.units import DAY

_MAX_ALTERNATIVES = 10  # of one Fn::Or


def logical_ids(spec: JobSpec, table: Timetable) -> Iterator[tuple[str, str]]:
    """Yield the id and the expression of each resource that a schedule needs."""
    for expression, suffix in zip(table.crons, ("", "Weekdays"), strict=False):
        yield names.numbered(spec.name, "Schedule", table.number) + suffix, expression


def add_schedules(draft: Draft, spec: JobSpec, queue: Queue) -> None:
    for table in spec.timetables:
        if not table.crons:
            raise spec.error(f"Scheduler counts in whole minutes, and cannot run it {table}")
        for name, expression in logical_ids(spec, table):
            schedule: dict[str, Any] = {
                "Description": f"Runs {spec.name}",
                "GroupName": ref(names.SCHEDULE_GROUP),
                "ScheduleExpression": expression,
                "ScheduleExpressionTimezone": table.cron_timezone,
                "FlexibleTimeWindow": {"Mode": "OFF"},
                "Target": _target(spec, table, queue),
            }
            if table.stages:
                condition = draft.add_condition(f"{name}IsOn", in_stages(table.stages))
                schedule["State"] = {"Fn::If": [condition, "ENABLED", "DISABLED"]}
            draft.add(name, "Scheduler::Schedule", schedule)


def in_stages(stages: Sequence[str]) -> dict[str, Any]:
    tests: list[dict[str, Any]] = [{"Fn::Equals": [ref(names.STAGE), stage]} for stage in stages]
    while len(tests) > 1:
        tests[:_MAX_ALTERNATIVES] = [{"Fn::Or": tests[:_MAX_ALTERNATIVES]}]
    return tests[0]


def stage_parameter(specs: Sequence[JobSpec], own: dict[str, Any]) -> dict[str, Any]:
    """Return the `Stage` parameter, and hold the schedules against the user's `own`."""
    staged = [(spec, stage) for spec in specs for each in spec.timetables for stage in each.stages]
    allowed = [*map(str, own.get("AllowedValues", ()))]
    for spec, stage in staged:
        if allowed and stage not in allowed:
            raise spec.error(f"the Stage parameter cannot be {stage!r}. {suggest(stage, allowed)}")
    # With no default, a forgotten stage can neither run production's schedules nor stop them.
    needed = {"MinLength": 1} if staged else {"Default": ""}
    return {"Type": "String", "Description": "Which stage this is, such as prod", **needed}


def tick_body(spec: JobSpec, table: Timetable) -> str:
    """Return what Scheduler is to send."""
    tick = spec.tick(table, "") if table.is_exact else _sifted(spec, table)
    # The time is the last field, and goes in after the escaping.
    return for_scheduler(encode(tick)[0]).removesuffix('""}') + json.dumps(SCHEDULED_TIME) + "}"


def _sifted(spec: JobSpec, table: Timetable) -> Any:
    # Version 2, since a consumer that does not know `every` would run every tick.
    return {"v": 2, "every": int(table.every or 0), **spec.tick(table, "")}


def _target(spec: JobSpec, table: Timetable, queue: Queue) -> dict[str, Any]:
    try:
        body = tick_body(spec, table)
    except InvalidDataError as error:
        raise spec.error(f"its Schedule's data does not fit. {error}") from None
    if len(body.encode()) > MAX_SCHEDULER_INPUT:
        raise spec.error("its Schedule's data is over Scheduler's limit of 256 KB")
    return {
        "Arn": names.queue_arn(queue),
        "RoleArn": arn(names.SCHEDULER_ROLE),
        "Input": body,
        "RetryPolicy": {"MaximumEventAgeInSeconds": DAY, "MaximumRetryAttempts": 185},
        "DeadLetterConfig": {"Arn": arn(names.UNDELIVERED)},
        **({"SqsParameters": {"MessageGroupId": spec.name}} if queue.fifo else {}),
    }
