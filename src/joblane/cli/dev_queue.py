"""A child of `joblane dev`. It serves one queue or, given none, lists the queues."""

from __future__ import annotations

import json
import os
import signal
import sys
import time

from joblane.cli.terminal import clean, text_telemetry
from joblane.core.ports import Address
from joblane.core.system import System
from joblane.deploy.project import Project
from joblane.errors import JoblaneError
from joblane.process.forks import handle_signal
from joblane.runners.handler import Handler
from joblane.runners.ticker import Ticker


def main(
    app: str, anchor: int, tracebacks: bool, queue: str | None = None, first: bool = False
) -> None:
    handle_signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the supervisor.
    with Project(app).router.using(telemetry=text_telemetry(tracebacks)) as system:
        if queue:
            _serve(system, Address(system.registry.queue(queue)), anchor)
        else:
            _scout(system, anchor, first)


def _scout(system: System, anchor: int, first: bool) -> None:
    for spec in system.registry.jobs.values():
        for table in spec.timetables:
            spec.tick(table, "")  # Bad data should stop the load, and not each tick.
    if first:
        # Unlike on AWS, each interval fires at the start, so that its author need not wait.
        specs = system.registry.jobs.values()
        Ticker(specs, system.stage, anchor - 0.0005, anchor).send_due(system)
    print("\n" + json.dumps({name: each.fifo for name, each in system.registry.queues.items()}))


def _serve(system: System, source: Address, anchor: int) -> None:
    stopping: list[int] = []
    handle_signal(signal.SIGTERM, lambda number, _: stopping.append(number))
    supervisor, handler = os.getppid(), Handler(system)
    specs = [spec for spec in system.registry.jobs.values() if spec.queue == source.queue.name]
    ticker = Ticker(specs, system.stage, time.time(), anchor)
    while not stopping and os.getppid() == supervisor:
        ticker.send_due(system)
        if records := system.backend.receive(source, source.queue.batch_size, wait=0.1):
            handler.run_records(records, source=source).delete_acknowledged()
            sys.stdout.flush()


if __name__ == "__main__":
    try:
        main(sys.argv[1], **json.loads(sys.argv[2]))
    except JoblaneError as error:
        sys.exit(f"Error: {clean(error)}")
