"""A child of `joblane dev`. It serves one queue or, as the scout, lists the queues."""

from __future__ import annotations

import json
import signal
import sys
import time

from joblane.cli.terminal import clean, text_telemetry
from joblane.core.ports import Address
from joblane.deploy.project import Project
from joblane.errors import JoblaneError
from joblane.process.forks import handle_signal
from joblane.runners.handler import Handler
from joblane.runners.ticker import Ticker
from joblane.supervision.link import Link


def scout(app: str, anchor: int, tracebacks: bool, first: bool) -> None:
    handle_signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the supervisor.
    with Project(app).router.using(telemetry=text_telemetry(tracebacks)) as system:
        specs = system.registry.jobs.values()
        for spec in specs:
            for table in spec.timetables:
                spec.tick(table, "")  # Bad data should stop the load, and not each tick.
        if first:
            # Unlike on AWS, each interval fires at the start, so that its author need not wait.
            Ticker(specs, system.stage, anchor - 0.0005, anchor).send_due(system)
    print("\n" + json.dumps({name: each.fifo for name, each in system.registry.queues.items()}))


def serve(link: Link, app: str, anchor: int, tracebacks: bool, queue: str) -> None:
    with Project(app).router.using(telemetry=text_telemetry(tracebacks), witness=link) as system:
        stopping: list[int] = []
        handle_signal(signal.SIGTERM, lambda number, _: stopping.append(number))
        link.open(system)
        source, handler = Address(system.registry.queue(queue)), Handler(system)
        specs = [spec for spec in system.registry.jobs.values() if spec.queue == queue]
        ticker = Ticker(specs, system.stage, link.orders.since or time.time(), anchor)
        while not (stopping or link.orders.only_settles):
            now = time.time()
            ticker.send_due(system)
            link.ticked(now)
            if records := system.backend.receive(source, source.queue.batch_size, wait=0.1):
                handler.run_records(records, source=source).delete_acknowledged()
    link.tell("leaving")


if __name__ == "__main__":
    try:
        if sys.argv[1] == "scout":
            scout(**json.loads(sys.argv[2]))
        else:
            link = Link(sys.argv[1:])
            serve(link, **link.orders.settings)
    except JoblaneError as error:
        sys.exit(f"Error: {clean(error)}")
