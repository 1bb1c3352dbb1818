"""`joblane worker` and `joblane health`."""

from __future__ import annotations

import logging
import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from joblane.cli import options
from joblane.cli.terminal import clean, text_telemetry
from joblane.cli.worker_config import WorkerConfig
from joblane.deploy.project import Project
from joblane.worker.health import is_fresh


@click.command()
@click.argument("queues", nargs=-1, metavar="[QUEUE]...")
@click.option("--concurrency", type=click.IntRange(1, 1000), help="Jobs at once.")
@click.option(
    "--config", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="A YAML file."
)
@click.option(
    "--log-format", type=click.Choice(["text", "json"]), help="[default: text on a terminal]"
)
@click.option("--name", help="This worker's name in the logs.")
@click.option("--schedules/--no-schedules", default=None, help="Run the router's schedules too.")
@click.option("--health-file", help="A heartbeat file, for `joblane health`.")
@click.option("--health-port", type=click.IntRange(0, 65535), help="A port for HTTP probes.")
@options.with_project
def worker(project: Project, queues: tuple[str, ...], config: Path | None, **flags: Any) -> None:
    """Run jobs in this process, from the named queues or from all."""
    settings = WorkerConfig(project.router.registry, config, flags)
    telemetry = project.router.system.telemetry
    if (settings.top.log_format or ("text" if sys.stdout.isatty() else "json")) == "text":
        telemetry = text_telemetry(tracebacks=True)
    if settings.top.name:
        telemetry.logger.addFilter(partial(_name_worker, settings.top.name))
    system = options.use(project, overrides=settings.overrides, telemetry=telemetry)
    system.backend  # noqa: B018  With nowhere to poll, say so in one line.
    settings.worker(project.router, queues).run()


def _name_worker(name: str, record: logging.LogRecord) -> bool:
    record.worker = name
    return True


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--max-age", type=options.parse_duration, default="15s", metavar="DURATION", show_default=True
)
def health(file: Path, max_age: float) -> None:
    """Exit 0 if a worker's heartbeat file is fresh, and otherwise 1."""
    if not is_fresh(file, max_age):
        raise click.ClickException(clean(f"No heartbeat in {file} in the last {max_age:g} s."))
    click.echo("healthy")
