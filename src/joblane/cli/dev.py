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
from joblane.cli import options
from joblane.core.ports import Address
from joblane.deploy.project import Project
from joblane.model.queue import Queue

DEFAULT_FILE = ".joblane/local.db"


@click.command()
@click.option("--until-idle", is_flag=True, help="Exit once every queue is empty.")
@click.option("--tracebacks/--no-tracebacks", default=True, help="Show where jobs fail.")
@options.with_project
def dev(project: Project, until_idle: bool, tracebacks: bool) -> None:
    """Run queues, schedules and retries on this machine, reloading changed code."""
    supervisor = _Supervisor(project, tracebacks)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if not supervisor.load() and until_idle:
            raise SystemExit(1)
        idle = 0
        for changes in watch(
            project.root, watch_filter=PythonFilter(), rust_timeout=100, yield_on_timeout=True
        ):
            if changes:
                click.echo("Code changed; reloading.")
                supervisor.load()
            supervisor.replace_ended()
            # Twice, since a job may move work to a queue that was counted before its own.
            idle = idle + 1 if until_idle and supervisor.idle() else 0
            if idle == 2:
                break
    except KeyboardInterrupt:
        pass
    finally:
        supervisor.stop()


class _Supervisor:
    def __init__(self, project: Project, tracebacks: bool) -> None:
        path = os.path.abspath(os.environ.get("JOBLANE_LOCAL") or project.root / DEFAULT_FILE)
        self._command = [sys.executable, "-m", "joblane.cli.dev_queue", project.app]
        self._settings = {"anchor": int(time.time()), "tracebacks": tracebacks}
        self._backend = SqliteBackend(path)
        # Bytecode is keyed by whole seconds, which would hide a quick second edit.
        self._environment = {**os.environ, "JOBLANE_LOCAL": path, "PYTHONDONTWRITEBYTECODE": "1"}
        self._queues: list[Queue] = []
        self._children: dict[str, tuple[subprocess.Popen[bytes], float]] = {}
        self._first = True
        click.echo(f"Enqueue from other processes with: export JOBLANE_LOCAL={path}")

    def load(self) -> bool:
        """Start again on the code as it is now. If that does not import, wait for a change."""
        self.stop()
        scout = self._spawn(stdout=subprocess.PIPE, first=self._first)
        listing = scout.communicate()[0]
        if scout.returncode:
            click.echo("The app did not load. Jobs stay queued until the code changes.")
            return False
        self._first = False
        found = json.loads(listing.splitlines()[-1])
        self._queues = [Queue(name, fifo=fifo) for name, fifo in found.items()]
        click.echo(f"Running queues: {', '.join(found)}.")
        self._children = {name: (self._spawn(queue=name), time.monotonic()) for name in found}
        return True

    def replace_ended(self) -> None:
        for name, (child, born) in self._children.items():
            if child.poll() is not None and time.monotonic() > born + 1:
                click.echo(
                    f"The process of queue {name!r} ended ({child.returncode}); replacing it."
                )
                self._backend.reclaim(child.pid)
                self._children[name] = (self._spawn(queue=name), time.monotonic())

    def idle(self) -> bool:
        return not any(sum(self._backend.depth(Address(queue))) for queue in self._queues)

    def stop(self) -> None:
        children = [child for child, _ in self._children.values()]
        self._children = {}
        for child in children:
            child.terminate()
        for child in children:
            try:
                child.wait(3)
            except subprocess.TimeoutExpired:
                child.kill()
                child.wait()
            self._backend.reclaim(child.pid)

    def _spawn(self, stdout: int | None = None, **settings: object) -> subprocess.Popen[bytes]:
        command = [*self._command, json.dumps(self._settings | settings)]
        return subprocess.Popen(command, env=self._environment, stdout=stdout)
