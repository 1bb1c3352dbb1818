"""`joblane status`."""

from __future__ import annotations

import contextlib
import json
import time
from typing import Any

import click

from joblane.admin.status import status as read
from joblane.cli import options
from joblane.cli.target import default_to_samconfig, with_target
from joblane.cli.terminal import clean, console, span, table
from joblane.deploy.project import Project


@click.command()
@click.option("--watch", is_flag=True, help="Refresh until interrupted.")
@options.as_json
@with_target
def status(project: Project, watch: bool, as_json: bool) -> None:
    """Show what each queue holds, what is wrong, and when each schedule runs."""
    default_to_samconfig(project)
    screen = console()
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            found = read(project.router.system)
            if as_json:
                click.echo(json.dumps(found, indent=None if watch else 2))
            else:
                if watch:
                    screen.clear()
                _print_status(screen, found)
            if not watch:
                return
            time.sleep(2)


def _print_status(screen: Any, found: dict[str, list[dict[str, Any]]]) -> None:
    columns = ("Queue", "Waiting", "In flight", "Delayed", "Dead", "Oldest")
    rows = [[*each.values()] for each in found["queues"]]
    ages = [(*row, "-" if age is None else span(age)) for *row, age, _ in rows]
    screen.print(table(columns, ages))
    if found["schedules"]:
        rows = [
            [each["job"], each["when"], each["last_run"] or "-", _next_run(each)]
            for each in found["schedules"]
        ]
        screen.print("", table(("Job", "Schedule", "Last run", "Next run"), rows))
    troubles = [
        f"Queue {each['queue']}: failed invocations in the last 15 minutes: {errors:,}. "
        "If its function cannot run, joblane check says why."
        for each in found["queues"]
        if (errors := each["function_errors"])
    ]
    troubles += [f"Alarm {each['alarm']}: {each['description']}" for each in found["alarms"]]
    for line in troubles:
        screen.out(f"\n{clean(line)}", style="red", highlight=False)


def _next_run(schedule: dict[str, Any]) -> str:
    return (schedule["next_run"] or "-") if schedule["on"] else "off"
