"""Holding a job's schedules against those that are deployed."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterator

from joblane.admin.deployment import Deployment, Sender
from joblane.admin.finding import Report
from joblane.deploy.schedules import tick_body
from joblane.errors import JoblaneError
from joblane.features import FEATURES
from joblane.model.message import encode
from joblane.model.schedule import Schedule, Timetable
from joblane.model.spec import JobSpec

_COMPARED = 200  # firings, to tell whether two expressions mean the same


def check_schedules(
    spec: JobSpec, deployment: Deployment, queue: str | None, plain: bool
) -> Report:
    """`plain` says that the queue takes messages in other formats too."""
    report = Report(f"job {spec.name}")
    left = _senders(spec, deployment, queue) if spec.timetables else []
    if any(each.conditional or isinstance(each.expression, dict) for each in left):
        report.add("Its schedule rests on a parameter.", "Check the live resources.", "unchecked")
        return report
    for table in sorted(spec.timetables, key=lambda table: not table.is_on(deployment.stage)):
        for cron in table.crons:
            timely = [each for each in left if _fires_as(each, table, cron)]
            timely.sort(key=lambda each: not _has_data(spec, table, each))
            if not timely and table.is_on(deployment.stage):
                other = f" One is {left[0].expression} in {left[0].timezone}." if left else ""
                body = tick_body(spec, table)
                report.add(
                    f"No schedule that is on fires as {table}, so it misses runs.{other}",
                    f"Add a schedule for {cron} in {table.cron_timezone} that sends {body} to its "
                    "queue.",
                )
            for sender in timely[:1]:
                left.remove(sender)
                if deployment.stage and not table.is_on(deployment.stage):
                    problem = f"Its schedule is on in stage {deployment.stage}, against the code."
                    report.add(problem, "Disable it.")
                _check_body(spec, table, sender, plain, report)
                _check_target(deployment, sender, report)
    if left and not report:
        problem = f"It is also scheduled as {left[0].expression}, which the code does not say."
        report.add(problem, "Remove that schedule, or change the code.", "warning")
    return report


def _senders(spec: JobSpec, deployment: Deployment, queue: str | None) -> list[Sender]:
    known = (spec.name, *spec.aliases)
    naming = re.compile(rf"""job\\*"\s*:\s*\\*"({"|".join(map(re.escape, known))})\\*\"""")
    other_queues = {name for name, _ in deployment.each("SQS::Queue")} - {queue}
    return [
        each
        for each in deployment.senders()
        if (naming.search(str(each.input)) if each.input else each.name in known)
        and each.target not in other_queues
    ]


def _fires_as(sender: Sender, table: Timetable, cron: str) -> bool:
    zone = sender.timezone if isinstance(sender.timezone, str) else table.cron_timezone
    if (sender.expression, zone) == (cron, table.cron_timezone):
        return True
    try:
        found = Timetable(Schedule(cron=sender.expression, timezone=zone), 1)
    except ValueError:
        return False
    if found.every:
        return found.every == table.every
    wanted = Timetable(Schedule(cron=cron, timezone=table.cron_timezone), 1)
    now = time.time()
    return [*_firings(found, now)] == [*_firings(wanted, now)]


def _firings(table: Timetable, moment: float) -> Iterator[float]:
    for _ in range(_COMPARED):
        if not (upcoming := table.next_after(moment)):
            return
        yield (moment := upcoming)


def _has_data(spec: JobSpec, table: Timetable, sender: Sender) -> bool:
    """An input that is empty takes the code's data, and one that is computed cannot be read."""
    if not (sender.input and isinstance(sender.input, str)):
        return True
    try:
        found = FEATURES.format.decode(sender.input).get("data") or {}
    except JoblaneError:
        return False
    return found in (table.data, json.loads(encode(spec.tick(table, ""))[0])["data"])


def _check_body(
    spec: JobSpec, table: Timetable, sender: Sender, plain: bool, report: Report
) -> None:
    text, fix = str(sender.input), f"Send {tick_body(spec, table)}."
    if not _has_data(spec, table, sender):
        report.add("Its schedule's input is not a message with the code's data.", fix)
    elif sender.expression.startswith("cron") and not table.is_exact and "every" not in text:
        report.add(f"{sender.expression} fires more often than {table}, and each would run.", fix)
    elif text and "scheduled_at" not in text and "data" not in text and plain:
        report.add("Its schedule's input has no data, so it is read as plain JSON.", fix)
    elif text and "scheduled_at" not in text:
        problem = "Its schedule's input has no scheduled_at, so a tick can run twice or overlap."
        report.add(problem, fix, "warning")


def _check_target(deployment: Deployment, sender: Sender, report: Report) -> None:
    function = deployment.functions.get(sender.target or "")
    if function is None or any(deployment.each("Lambda::EventInvokeConfig")):
        return
    if not any(map(function.get, ("DeadLetterQueue", "DeadLetterConfig", "EventInvokeConfig"))):
        problem = (
            "Its schedule invokes the function, and Lambda drops a run that fails three times."
        )
        report.add(problem, "Send the schedule to the queue.", "warning")
