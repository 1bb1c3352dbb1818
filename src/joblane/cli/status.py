"""`joblane status` and `joblane check`."""

from __future__ import annotations

import contextlib
import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from joblane.cli import options
from joblane.cli.target import default_to_samconfig, with_target
from joblane.cli.terminal import clean, console, print_json, span, table
from joblane.declarations.errors import DeclarationError

if TYPE_CHECKING:
    from joblane.infra.project import Project


@click.command()
@click.option("--watch", is_flag=True, help="Refresh until interrupted.")
@options.as_json
@with_target
def status(project: Project, watch: bool, as_json: bool) -> None:
    """Show what each queue holds, and when each schedule runs."""
    from joblane.operations.status import status as read

    default_to_samconfig(project)
    screen = console()
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            found = read(project.router.runtime)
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
    columns = ("Queue", "Waiting", "Running", "Delayed", "Dead", "Oldest")
    rows = [[*each.values()] for each in found["queues"]]
    screen.print(table(columns, [(*row, "-" if age is None else span(age)) for *row, age in rows]))
    if found["schedules"]:
        rows = [[value or "-" for value in each.values()] for each in found["schedules"]]
        screen.print("", table(("Job", "Schedule", "Last run", "Next run"), rows))


@click.command()
@click.argument(
    "template", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.option(
    "--template",
    "-t",
    "named",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The same as TEMPLATE.",
)
@options.as_json
@with_target
def check(project: Project, template: Path | None, named: Path | None, as_json: bool) -> None:
    """Hold the code against a TEMPLATE, or against live resources. Exits 1 on an error.

    With no template, stack or variable, it checks template.yaml.
    """
    from joblane.backends.aws import AwsBackend
    from joblane.infra import documents
    from joblane.operations.check import check as find
    from joblane.operations.deployment import Deployment
    from joblane.operations.live import Survey

    runtime, path, own = project.router.runtime, template or named, project.root / "template.yaml"
    if not path and not isinstance(runtime.connect(), AwsBackend) and own.exists():
        path = own
    if not path:
        default_to_samconfig(project)
    if path:
        document = documents.read(path)
    elif isinstance(backend := runtime.backend, AwsBackend):
        document = Survey(backend, runtime.registry).template
    else:
        raise click.UsageError("Local queues have nothing to check; name a template or a --stack.")
    try:
        findings = find(runtime.registry, Deployment(document))
    except (AttributeError, TypeError, json.JSONDecodeError) as error:
        raise DeclarationError(f"The template has a value of the wrong shape: {error}.") from None
    if as_json:
        print_json([finding._asdict() for finding in findings])
    else:
        for level, subject, problem, fix in findings:
            click.echo(clean(f"{level}: {subject}: {problem}\n  Fix: {fix}", lines=True))
        if not findings:
            click.echo(clean(f"No findings in {path.name if path else 'the live resources'}."))
    raise SystemExit(any(finding.level == "error" for finding in findings))
