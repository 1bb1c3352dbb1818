"""Holding a job's schedules against those that are deployed."""

from __future__ import annotations

import re

from joblane.declarations.schedule import Timetable
from joblane.declarations.spec import JobSpec
from joblane.infra.schedules import tick_body
from joblane.operations.deployment import Deployment, Sender
from joblane.operations.finding import Report


def check_schedules(
    spec: JobSpec, deployment: Deployment, queue: str | None, plain: bool
) -> Report:
    """`plain` says that the queue takes messages in other formats too."""
    report = Report(f"job {spec.name}")
    senders = _senders(spec, deployment, queue) if spec.timetables else []
    tables = [table for table in spec.timetables if table.is_on(deployment.stage)]
    wanted = sum(len(table.crons) for table in tables)
    known = [each for table in spec.timetables for each in (*table.expressions, *table.crons)]
    if len(senders) < wanted:
        found = [each.expression for each in senders]
        missing = [t for t in tables if not any(e in found for e in (*t.expressions, *t.crons))]
        advice = "; and ".join(_advice(spec, table) for table in missing or tables)
        problem = f"{len(senders)} of its {wanted} schedules exist and are on, so it misses runs."
        report.add(problem, f"Add a schedule for {advice}.")
    elif stray := [each for each in senders if each.expression not in known]:
        problem = f"It is scheduled as {stray[0].expression}, which the code does not say."
        report.add(problem, f"Use {' or '.join(known)}, or change the code.", "warning")
    for sender in senders:
        _check_timing(spec, sender, report)
        _check_delivery(spec, deployment, sender, plain, report)
    return report


def _senders(spec: JobSpec, deployment: Deployment, queue: str | None) -> list[Sender]:
    known = (spec.name, *spec.aliases)
    naming = re.compile(rf"""job\\*"\s*:\s*\\*"({"|".join(map(re.escape, known))})\\*\"""")
    other_queues = {name for name, _ in deployment.each("SQS::Queue")} - {queue}
    return [
        each
        for each in deployment.senders()
        if (naming.search(each.input) if each.input else each.name in known)
        and each.target not in other_queues
    ]


def _advice(spec: JobSpec, table: Timetable) -> str:
    when = f"{' and '.join(table.crons)} in {table.cron_timezone}"
    return f"{when} that sends {tick_body(spec, table)} to its queue"


def _check_timing(spec: JobSpec, sender: Sender, report: Report) -> None:
    tables = [table for table in spec.timetables if sender.expression in table.crons]
    zones = sorted({table.cron_timezone for table in tables or spec.timetables})
    if str(sender.expression).startswith("cron") and _plain_zone(sender.timezone) not in map(
        _plain_zone, zones
    ):
        problem = f"Its schedule's time zone is {sender.timezone}, so it runs at the wrong hour."
        report.add(problem, f"Set the time zone to {' or '.join(zones)}.")
    if tables and not any(table.is_exact for table in tables) and "every" not in sender.input:
        problem = f"{sender.expression} fires more often than {tables[0]}, and each tick would run."
        report.add(problem, f"Send {tick_body(spec, tables[0])}.")


def _plain_zone(name: object) -> str:
    return str(name).removeprefix("Etc/").replace("GMT", "UTC")


def _check_delivery(
    spec: JobSpec, deployment: Deployment, sender: Sender, plain: bool, report: Report
) -> None:
    function = deployment.functions.get(sender.target or "")
    if sender.input and "scheduled_at" not in sender.input:
        fix = f"Send {tick_body(spec, spec.timetables[0])}."
        if plain and function is None and "data" not in sender.input:
            report.add("Its schedule's input has no data, so it is read as plain JSON.", fix)
        else:
            problem = (
                "Its schedule's input has no scheduled_at, so a tick can run twice or overlap."
            )
            report.add(problem, fix, "warning")
    if function is not None and not _keeps_failures(deployment, function):
        problem = (
            "Its schedule invokes the function, and Lambda drops a run that fails three times."
        )
        report.add(problem, "Send the schedule to the queue.", "warning")


def _keeps_failures(deployment: Deployment, function: dict[str, object]) -> bool:
    settings = ("DeadLetterQueue", "DeadLetterConfig", "EventInvokeConfig")
    return any(map(function.get, settings)) or any(deployment.each("Lambda::EventInvokeConfig"))
