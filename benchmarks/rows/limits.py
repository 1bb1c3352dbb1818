"""How much of its allowance a backlog behind a limit uses, and at how many deliveries."""

import contextlib
import logging
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

from benchmarks.compare import Table
from benchmarks.probes import limited as app
from benchmarks.processes import verify
from joblane import Limit, Queue, Router
from joblane.backends import FromEnvironment
from joblane.testing import Sandbox
from tests.support.cloud import provision
from tests.support.emulators import ROOT, environment, eventually, ministack
from tests.support.events import json_lines

CAPTION = (
    f"A backlog behind `Limit(rate={app.RATE})`, or of {app.SECONDS} s jobs behind "
    f"`Limit(concurrent={app.CONCURRENT})`."
)
TARGETS = {"rate": 0.9, "concurrent": 0.75}
MOST_DELIVERIES = 3
#: What serves the queue, in how many processes, whether on ministack, and how many FIFO groups.
SETUPS = [
    ("handler", 4, False, 0),
    ("worker", 1, False, 0),
    ("handler", 4, True, 0),
    ("worker", 4, True, 0),
    ("handler", 4, True, 50),
    ("worker", 4, True, 50),
]


def cells(kind, through, groups, jobs, used, deliveries):
    met = used >= TARGETS[kind] and deliveries <= MOST_DELIVERIES * jobs
    return {
        "Limit": f"`{kind}`",
        "Through": through,
        "FIFO groups": f"{groups:,}" if groups else "-",
        "Jobs": f"{jobs:,}",
        "Allowance used": f"{used:.0%}",
        "Deliveries a job": f"{deliveries / jobs:.2f}",
        "Target": f"{TARGETS[kind]:.0%}, in {MOST_DELIVERIES}",
        "Met": "yes" if met else "**no**",
    }


def backlog(router, job, groups, jobs):
    for number in range(jobs):
        yield router.prepare(
            job, {"number": number}, group=str(number % groups) if groups else None
        )


def served(kind, route, processes, groups, jobs, variables, log):
    def lines(word):
        return [line.split() for line in log.read_text().splitlines() if line.startswith(word)]

    queue = "ordered" if groups else "default"
    command = [sys.executable, "-u", "-m", app.__name__, route, queue]
    with log.open("a") as output, contextlib.ExitStack() as stack:
        for _ in range(processes):
            child = subprocess.Popen(command, env=variables, stdout=output, cwd=ROOT)
            stack.enter_context(child)
            stack.callback(child.terminate)
        eventually(lambda: len(lines("ready")) == processes)
        with app.router.using(connect=FromEnvironment()):
            app.router.enqueue_many(backlog(app.router, f"{queue}-{kind}", groups, jobs))
        eventually(lambda: len(lines("started")) >= jobs, seconds=120, every=0.5)
    verify("runs", sorted(int(line[1]) for line in lines("started")), [*range(jobs)])
    starts = sorted(float(line[2]) for line in lines("started"))
    at_once, each = (app.RATE, 1) if kind == "rate" else (app.CONCURRENT, app.SECONDS)
    records = [line["job_ids"] for line in json_lines(log.read_text()) if "job_ids" in line]
    deliveries = sum(len(ids) for record in records for ids in record.values())
    return (jobs / at_once - 1) * each / (starts[-1] - starts[0]), deliveries


def in_real_time(kind, route, processes, on_ministack, groups, jobs):
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        endpoint = stack.enter_context(ministack()) if on_ministack else None
        stack.enter_context(mock.patch.dict(os.environ, environment(endpoint), clear=True))
        os.environ.update(provision(app.router) if endpoint else {"JOBLANE_LOCAL": f"{folder}/db"})
        measured = served(kind, route, processes, groups, jobs, os.environ, Path(folder, "log"))
    through = (
        f"{processes} {route}{'s' * (processes > 1)}, {'ministack' if endpoint else 'local file'}"
    )
    return cells(kind, through, groups, jobs, *measured)


def in_the_sandbox(jobs, groups, rate=100, per=3600):
    quiet, starts = logging.Logger("quiet", logging.CRITICAL), []
    router = Router([Queue("default", fifo=bool(groups))], logger=quiet)
    router.job("Job", limit=Limit(rate=rate, per=per))(lambda number: starts.append(box.now))
    with Sandbox(router) as box:
        router.enqueue_many(backlog(router, "Job", groups, jobs))
        box.advance(2 * jobs / rate * per)
    verify("runs", len(starts), jobs)
    used = (jobs / rate - 1) * per / (starts[-1] - starts[0]).total_seconds()
    return cells("rate", f"the sandbox, at {rate} an hour", groups, jobs, used, len(box.results))


def rows(quick):
    jobs = 100 if quick else 200
    timed = [in_real_time(kind, *setup, jobs) for kind in TARGETS for setup in SETUPS]
    sizes = [(3000, 0), (3000, 1), (3000, 3000), *[(30_000, 0), (30_000, 1000)] * (not quick)]
    yield Table(CAPTION, [*(in_the_sandbox(*size) for size in sizes), *timed])
