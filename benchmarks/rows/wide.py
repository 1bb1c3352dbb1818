"""Inputs that nobody tuned to. fastsqs logs only failures, and does not meter."""

import sys
from functools import partial
from time import perf_counter

from benchmarks.compare import Row, interleave
from benchmarks.processes import probe, run, verify, verify_ran
from benchmarks.routes import through_handler, through_sandbox, through_worker
from benchmarks.shapes import Shape

# Room for the id that `enqueue` adds, and five to a batch, since an event is at most 6 MiB.
LARGE = Shape(jobs=50, batch=5, size=2**20 - 100)
EVERYWHERE = {
    "bodies of 1 MiB": LARGE,
    "nested models": Shape("nested", jobs=2000),
    "async jobs": Shape("awaited", jobs=2000),
    "1,000 FIFO groups": Shape("ordered", jobs=2000, groups=1000),
}
WITH_PEERS = {
    "batches of 1": Shape(jobs=2000, batch=1),
    "batches of 10,000": Shape(jobs=10_000, batch=10_000),
    "bodies of 100 bytes": Shape(size=100),
    **EVERYWHERE,
    "half failing, each with a traceback; Joblane also counts the attempt and sets the backoff, "
    "through boto3 to a stand-in that answers at once": Shape("failing", jobs=500),
}
STORED = {"`once`": Shape("once", jobs=2000), "tracked": Shape("tracked", jobs=2000)}
AGAINST_PLAIN = {
    "Handler, local file": (through_handler, STORED),
    "Worker, local file": (through_worker, EVERYWHERE | STORED),
    "Sandbox": (through_sandbox, EVERYWHERE | STORED),
}
COMMANDS = {"`joblane --help`": ["-m", "joblane", "--help"], "`python -c pass`": ["-c", "pass"]}
TICKS = 30 * 24 * 12


def per_job(route, shape, *more):
    return route(shape, *more)["seconds"] * 1e6 / shape.jobs


def against_peers(repeats):
    for label, shape in WITH_PEERS.items():
        measure = partial(per_job, through_handler, shape)
        ours, *peers = interleave(measure, ["Joblane", "Powertools", "fastsqs"], repeats).values()
        for peer in peers:
            yield Row(f"Handler, {label}", peer, ours, "µs a job", None)


def against_plain(work, route, shapes, repeats):
    shapes = {"plain": Shape(), **shapes}
    plain, *rest = interleave(lambda name: per_job(route, shapes[name]), shapes, repeats).values()
    return [Row(work, other, plain, "µs a job", None) for other in rest]


def start_up(name):
    start = perf_counter()
    printed = run(sys.executable, *COMMANDS[name])
    verify(f"{name}, usage", "Usage:" in printed, "--help" in name)
    return (perf_counter() - start) * 1e3


def month(kind):
    result, _ = probe("month", kind, TICKS)
    verify_ran(kind, result, TICKS)
    return result["seconds"] * 1e3


def rows(quick):
    repeats = 1 if quick else 3
    yield from against_peers(repeats)
    for work, (route, shapes) in AGAINST_PLAIN.items():
        yield from against_plain(work, route, shapes, repeats)
    yield Row("Command line start-up", *interleave(start_up, COMMANDS, 7).values(), "ms", None)
    work = f"Sandbox, a month of {TICKS:,} jobs five minutes apart"
    yield Row(work, *interleave(month, ["scheduled", "delayed"], repeats).values(), "ms", None)
