"""`joblane worker` and `joblane health`."""

from __future__ import annotations

import logging
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from joblane.cli import options
from joblane.cli.terminal import clean, text_telemetry

if TYPE_CHECKING:
    from joblane.deploy.project import Project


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
    from joblane.cli.worker_config import WorkerConfig

    system = project.router.system
    settings = WorkerConfig(project.router, config, flags)
    if settings.get("log_format", "text" if sys.stdout.isatty() else "json") == "text":
        system.telemetry = text_telemetry(tracebacks=True)
    if name := settings.get("name"):
        system.telemetry.logger.addFilter(partial(_name_worker, name))
    system.backend  # noqa: B018  With nowhere to poll, say so in one line.
    settings.worker(queues).run()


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
    from joblane.worker.health import is_fresh

    if not is_fresh(file, max_age):
        raise click.ClickException(clean(f"No heartbeat in {file} in the last {max_age:g} s."))
    click.echo("healthy")
