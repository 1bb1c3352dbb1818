"""`joblane dev`: one process for each queue, as each has one function, restarted on change."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import time

import click
from watchfiles import PythonFilter, watch

from joblane.backends.sqlite import SqliteBackend
from joblane.cli import dev_queue, options
from joblane.cli.terminal import text_telemetry
from joblane.core.ports import Address
from joblane.deploy.project import Project
from joblane.model.queue import Queue
from joblane.supervision.supervisor import TICK, Supervisor

DEFAULT_FILE = ".joblane/local.db"
#: How long jobs may take to finish when their process must end.
_PATIENCE = 3
_NOT_LOADED = "The app did not load. Jobs stay queued until the code changes."


@click.command()
@click.option("--until-idle", is_flag=True, help="Exit once every queue is empty.")
@click.option("--tracebacks/--no-tracebacks", default=True, help="Show where jobs fail.")
@options.with_project
def dev(project: Project, until_idle: bool, tracebacks: bool) -> None:
    """Run queues, schedules and retries on this machine, reloading changed code."""
    queues = _Queues(project, tracebacks)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        queues.load()
        idle = 0
        for changes in watch(
            project.root, watch_filter=PythonFilter(), rust_timeout=100, yield_on_timeout=True
        ):
            if changes:
                click.echo("Code changed; reloading.")
                queues.load()
            if not queues.tend() and until_idle:
                raise SystemExit(1)
            # Twice, since a job may move work to a queue that was counted before its own.
            idle = idle + 1 if until_idle and queues.are_idle() else 0
            if idle == 2:
                break
    except KeyboardInterrupt:
        pass
    finally:
        queues.stop()


class _Queues:
    def __init__(self, project: Project, tracebacks: bool) -> None:
        path = os.path.abspath(os.environ.get("JOBLANE_LOCAL") or project.root / DEFAULT_FILE)
        self._settings = {"app": project.app, "anchor": int(time.time()), "tracebacks": tracebacks}
        self._backend = SqliteBackend(path)
        # Bytecode is keyed by whole seconds, which would hide a quick second edit.
        self._environment = {**os.environ, "JOBLANE_LOCAL": path, "PYTHONDONTWRITEBYTECODE": "1"}
        self._queues: list[Queue] = []
        self._supervisor: Supervisor | None = None
        self._first = True
        click.echo(f"Enqueue from other processes with: export JOBLANE_LOCAL={path}")

    def load(self) -> None:
        """Start again on the code as it is now. If that does not import, wait for a change."""
        self.stop()
        settings = json.dumps(self._settings | {"first": self._first})
        command = [sys.executable, "-m", dev_queue.__name__, "scout", settings]
        scout = subprocess.run(command, env=self._environment, stdout=subprocess.PIPE)
        if scout.returncode:
            click.echo(_NOT_LOADED)
            return
        self._first = False
        found = json.loads(scout.stdout.splitlines()[-1])
        self._queues = [Queue(name, fifo=fifo) for name, fifo in found.items()]
        click.echo(f"Running queues: {', '.join(found)}.")
        places = [self._settings | {"queue": name} for name in found]
        self._supervisor = Supervisor(
            dev_queue.__name__, places, _PATIENCE, text_telemetry(True), self._environment
        )

    def tend(self) -> bool:
        """Return whether the queues are being served."""
        supervisor = self._supervisor
        for child in supervisor.tend() if supervisor else ():
            self._backend.reclaim(child.pid)
        if supervisor and supervisor.problem and not supervisor.is_stopping:
            click.echo(f"{supervisor.problem}\n{_NOT_LOADED}")
            self.stop()
        return self._supervisor is not None

    def are_idle(self) -> bool:
        return not any(sum(self._backend.depth(Address(queue))) for queue in self._queues)

    def stop(self) -> None:
        if supervisor := self._supervisor:
            supervisor.stop()
            while supervisor.children:
                time.sleep(TICK)
                self.tend()
        self._supervisor = None
