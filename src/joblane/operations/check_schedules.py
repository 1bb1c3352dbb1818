"""Holding a job's schedules against those that are deployed."""

from __future__ import annotations

import re
from collections.abc import Iterator

from joblane.declarations.spec import JobSpec
from joblane.operations.deployment import Deployment
from joblane.operations.finding import Finding


def check_schedules(spec: JobSpec, deployment: Deployment, queue: str | None) -> Iterator[Finding]:
    known = (spec.name, *spec.aliases)
    naming = re.compile(rf"""job\\*"\s*:\s*\\*"({"|".join(map(re.escape, known))})\\*\"""")
    other_queues = {name for name, _ in deployment.each("SQS::Queue")} - {queue}
    senders = [
        each
        for each in (deployment.senders() if spec.timetables else ())
        if (naming.search(each.input) if each.input else each.name in known)
        and each.target not in other_queues
    ]
    subject, wanted = (
        f"job {spec.name}",
        [e for table in spec.timetables for e in table.expressions],
    )
    if len(senders) < len(wanted):
        tick = f'{{"job": "{spec.name}", "scheduled_at": "<aws.scheduler.scheduled-time>"}}'
        problem = f"{len(senders)} of its {len(wanted)} schedules exist, so it misses runs."
        yield Finding(
            "error",
            subject,
            problem,
            f"Add a schedule for {', '.join(wanted)} that sends {tick} to its queue.",
        )
    elif stray := [each for each in senders if each.expression not in wanted]:
        problem = f"It is scheduled as {stray[0].expression}, which the code does not say."
        yield Finding("warning", subject, problem, f"Use {', '.join(wanted)}, or change the code.")
    zones = sorted({table.timezone for table in spec.timetables})
    for sender in senders:
        if str(sender.expression).startswith("cron") and sender.timezone not in zones:
            problem = (
                f"Its schedule's time zone is {sender.timezone}, so it runs at the wrong hour."
            )
            yield Finding("error", subject, problem, f"Set the time zone to {' or '.join(zones)}.")
        if sender.input and "scheduled_at" not in sender.input:
            problem = (
                "Its schedule's input has no scheduled_at, so a tick can run twice or overlap."
            )
            yield Finding(
                "warning", subject, problem, 'Add "scheduled_at": "<aws.scheduler.scheduled-time>".'
            )
        function = deployment.functions.get(sender.target or "")
        if function is not None and not _keeps_failures(deployment, function):
            problem = (
                "Its schedule invokes the function, and Lambda drops a run that fails three times."
            )
            yield Finding("warning", subject, problem, "Send the schedule to the queue.")


def _keeps_failures(deployment: Deployment, function: dict[str, object]) -> bool:
    settings = ("DeadLetterQueue", "DeadLetterConfig", "EventInvokeConfig")
    return any(map(function.get, settings)) or any(deployment.each("Lambda::EventInvokeConfig"))
