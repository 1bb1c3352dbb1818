"""`joblane worker` and `joblane health`."""

from __future__ import annotations

import os
import signal
import sys
from pathlib import Path
from time import sleep
from typing import Any

import click

from joblane.cli import options, worker_process
from joblane.cli.terminal import clean
from joblane.cli.worker_config import MAX_PROCESSES, Settings, read_settings
from joblane.core.telemetry import Telemetry
from joblane.deploy.project import Project
from joblane.errors import ConfigurationError
from joblane.supervision.aside import LoggerAside
from joblane.supervision.supervisor import TICK, Supervisor
from joblane.worker.health import Health, is_fresh
from joblane.worker.worker import SIGNALS


@click.command()
@click.argument("queues", nargs=-1, metavar="[QUEUE]...")
@click.option("--concurrency", type=click.IntRange(1, 1000), help="Jobs at once in a process.")
@click.option("--processes", type=click.IntRange(1, MAX_PROCESSES), help="[default: 1]")
@click.option("--max-jobs", type=click.IntRange(0), help="Replace a process after so many jobs.")
@click.option(
    "--max-memory",
    type=options.parse_memory,
    metavar="SIZE",
    help="Replace a process that has used this much.",
)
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
    """Run jobs in child processes, from the named queues or from all."""
    top = read_settings(config, flags)
    top.log_format = top.log_format or ("text" if sys.stdout.isatty() else "json")
    signals: list[int] = []
    for number in SIGNALS:
        signal.signal(number, lambda number, _: signals.append(number))
    shared = {"app": project.app, "queues": queues, "file": config.name if config else ""}
    places = [shared | {"top": top, "is_first": place == 0} for place in range(top.processes)]
    logger = LoggerAside(worker_process.telemetry_for(top, Telemetry()).logger)
    health = Health(
        top.health_file, port=top.health_port, host=top.health_host, stuck_after=top.stuck_after
    )
    supervisor = Supervisor(
        worker_process.__name__, places, top.shutdown_timeout, Telemetry(logger), os.environ
    )
    try:
        _supervise(supervisor, health, top, signals, logger)
    except OSError as error:
        raise ConfigurationError(f"The worker cannot go on: {error}.") from None
    finally:
        supervisor.kill()
    code = 128 + signals[1] if len(signals) > 1 else int(supervisor.has_failed)
    if not logger.has_caught_up(1):
        os._exit(code)  # An orderly exit would wait to flush the output.
    if supervisor.problem:
        raise ConfigurationError(supervisor.problem)
    raise SystemExit(code)


def _supervise(
    supervisor: Supervisor, health: Health, top: Settings, signals: list[int], logger: Any
) -> None:
    has_started = False

    def healthy() -> bool:
        able = (child.can_work(health.stuck_after) for child in supervisor.children)
        return has_started and not supervisor.has_failed and any(able)

    health.start(healthy)
    while supervisor.children and len(signals) < 2:
        supervisor.tend()
        children = supervisor.children
        if not has_started and children and all(child.is_working for child in children):
            has_started = True
            health.beat(healthy())
            logger.info("worker started", extra={"processes": top.processes})
        if (signals or supervisor.has_failed) and not supervisor.is_stopping:
            running = sum(len(child.holdings.running) for child in children)
            supervisor.stop()
            logger.info("worker stopping", extra={"running": running})
        health.beat(healthy())
        sleep(TICK)
    health.stop()
    logger.info("worker stopped")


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
