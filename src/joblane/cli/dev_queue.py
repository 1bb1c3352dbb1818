"""A child of `joblane dev`. It serves one queue or, given none, lists the queues."""

from __future__ import annotations

import json
import os
import signal
import sys
import time

from joblane.cli.terminal import clean, text_telemetry
from joblane.declarations.errors import JoblaneError
from joblane.execution.ports import Address
from joblane.execution.producing.ticker import Ticker
from joblane.execution.running.forks import handle_signal
from joblane.execution.runtime import Runtime
from joblane.handler import Handler
from joblane.infra.project import Project


def main(
    app: str, anchor: int, tracebacks: bool, queue: str | None = None, first: bool = False
) -> None:
    handle_signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the supervisor.
    runtime = Project(app).router.runtime
    runtime.telemetry = text_telemetry(tracebacks)
    if queue:
        _serve(runtime, Address(runtime.registry.queue(queue)), anchor)
        return
    for spec in runtime.registry.jobs.values():
        for table in spec.timetables:
            spec.tick(table, "")  # Bad data should stop the load, and not each tick.
    if first:
        # Unlike on AWS, each interval fires at the start, so that its author need not wait.
        specs = runtime.registry.jobs.values()
        Ticker(specs, runtime.stage, anchor - 0.0005, anchor).send_due(runtime)
    print("\n" + json.dumps({name: each.fifo for name, each in runtime.registry.queues.items()}))


def _serve(runtime: Runtime, source: Address, anchor: int) -> None:
    stopping: list[int] = []
    handle_signal(signal.SIGTERM, lambda number, _: stopping.append(number))
    supervisor, handler = os.getppid(), Handler(runtime)
    specs = [spec for spec in runtime.registry.jobs.values() if spec.queue == source.queue.name]
    ticker = Ticker(specs, runtime.stage, time.time(), anchor)
    while not stopping and os.getppid() == supervisor:
        ticker.send_due(runtime)
        if records := runtime.backend.receive(source, source.queue.batch_size, wait=0.1):
            handler.run_records(records, source=source).delete_acknowledged()
            sys.stdout.flush()


if __name__ == "__main__":
    try:
        main(sys.argv[1], **json.loads(sys.argv[2]))
    except JoblaneError as error:
        sys.exit(f"Error: {clean(error)}")
