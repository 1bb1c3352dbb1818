"""Commands about single jobs: list, invoke, write an event, enqueue."""

from __future__ import annotations

import json
import re
import time
from datetime import datetime
from pathlib import Path
from typing import Any, get_args

import click
from pydantic_core import to_jsonable_python

from joblane.backends.rehearsal import RehearsalBackend
from joblane.cli import options
from joblane.cli.follow import Follower
from joblane.cli.target import with_target
from joblane.cli.terminal import clean, print_json, print_table, span, text_telemetry
from joblane.deploy.project import Project
from joblane.features import FEATURES
from joblane.model.message import format_time, new_id
from joblane.model.schedule import Timetable
from joblane.model.spec import JobSpec
from joblane.runners.handler import Handler, answer
from joblane.testing.events import sqs_event

Headers = tuple[tuple[str, str], ...]


@click.command()
@options.as_json
@options.with_project
def jobs(project: Project, as_json: bool) -> None:
    """List jobs with their parameters, policies and next runs."""
    specs = sorted(project.router.registry.jobs.values(), key=lambda spec: spec.name)
    if as_json:
        print_json([_describe(spec) for spec in specs])
    else:
        print_table(("Job", "Queue", "Parameters", "Policy", "Schedule"), map(_row, specs))


@click.command()
@click.argument("job")
@options.data
@options.headers
@options.with_project
def invoke(project: Project, job: str, data: Any, headers: Headers) -> None:
    """Run one job here, once, and print its result. Exits 1 if it fails."""
    fields = project.router.prepare(job, data, headers=dict(headers)).envelope.fields
    backend = project.router.system.connect() or RehearsalBackend()
    telemetry = text_telemetry(tracebacks=True, stderr=True)
    system = options.use(project, connect=lambda: backend, telemetry=telemetry)
    run = Handler(system).run_direct(fields)
    if not run.acknowledged:
        raise SystemExit(1)
    print_json(answer(run))


@click.command()
@click.argument("job")
@options.data
@options.headers
@click.option(
    "--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="A file to write."
)
@options.with_project
def event(project: Project, job: str, data: Any, headers: Headers, output: Path | None) -> None:
    """Print a job's SQS event, for `sam local invoke -e`."""
    made = sqs_event(project.router.prepare(job, data, headers=dict(headers)))
    if output is None:
        print_json(made)
        return
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(json.dumps(made, indent=2) + "\n")
    click.echo(f"Wrote {output}.", err=True)


@click.command()
@click.argument("job")
@options.data
@options.headers
@click.option("--delay", type=options.parse_duration, metavar="DURATION", help="Such as 90 or 2h.")
@click.option("--at", type=datetime.fromisoformat, metavar="TIME", help="ISO 8601, with an offset.")
@click.option("--key", help="The job's id.")
@click.option("--group", help="The FIFO or fair-queue group.")
@click.option("--follow", is_flag=True, help="Show its progress until it and its successors end.")
@options.as_json
@with_target
def enqueue(
    project: Project,
    job: str,
    data: Any,
    headers: Headers,
    as_json: bool,
    follow: bool,
    **delivery: Any,
) -> None:
    """Enqueue one job, and print its id."""
    channel = project.router.channel(f"follow-{new_id()}") if follow else None
    if channel:
        project.router.system.store  # noqa: B018  Without a table there is nothing to follow.
    handle = project.router.enqueue(job, data, headers=dict(headers), channel=channel, **delivery)
    if channel:
        raise SystemExit(not Follower(project.router.system, channel, as_json).follow(handle.id))
    if as_json:
        print_json({"job": handle.job, "id": handle.id})
    else:
        click.echo(clean(handle.id))


def _describe(spec: JobSpec) -> dict[str, Any]:
    inputs, output = spec.signature.json_schemas
    retry = spec.retry._asdict()
    for field in ("on", "never"):
        retry[field] = [each.__name__ for each in retry[field]]
    return {
        "name": spec.name,
        "description": spec.description,
        "aliases": spec.aliases,
        "queue": spec.queue,
        "input_schema": inputs,
        "output_schema": output,
        "retry": retry,
        "timeout": spec.timeout,
        **{name: _as_json(value) for name, value in spec.options.items()},
        "schedules": [
            {
                "when": str(table),
                "timezone": table.timezone,
                "stages": table.stages or None,
                "next_run": next_run(table),
            }
            for table in spec.timetables
        ],
    }


def _as_json(option: Any) -> Any:
    return to_jsonable_python(
        option._asdict() if hasattr(option, "_asdict") else option, fallback=repr
    )


def next_run(table: Timetable) -> str | None:
    moment = table.next_after(int(time.time()))
    return format_time(moment) if moment else None


def _row(spec: JobSpec) -> tuple[str, ...]:
    signature = spec.signature
    parameters = [
        f"{name}{'?' * (name in signature.defaults)}: {_type_name(annotation)}"
        for name, annotation in signature.types.items()
    ]
    policy = [f"{spec.retry.attempts} attempts", f"backoff {span(spec.retry.wait(1))}"]
    policy += [f"timeout {span(spec.timeout)}"] if spec.timeout else []
    policy += [name for name, value in spec.options.items() if value != FEATURES.options[name]]
    schedules = [
        f"{table}, next {next_run(table) or 'never'}"
        + (f", off except in {' and '.join(table.stages)}" if table.stages else "")
        for table in spec.timetables
    ]
    return spec.name, spec.queue, ", ".join(parameters), ", ".join(policy), "; ".join(schedules)


def _type_name(annotation: Any) -> str:
    plain = get_args(annotation)[0] if hasattr(annotation, "__metadata__") else annotation
    text = plain.__name__ if isinstance(plain, type) else str(plain)
    return re.sub(r"(?:\w+\.)+(?=[A-Za-z_])", "", text)
