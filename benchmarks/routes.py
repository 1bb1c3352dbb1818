"""Putting a shape through the handler, the worker or the sandbox, and checking the work."""

import contextlib
import json
import tempfile
from pathlib import Path

from benchmarks.functions import VARIABLES
from benchmarks.processes import probe, verify, verify_ran
from benchmarks.slow_sqs import slow_sqs


@contextlib.contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="joblane-benchmark-") as folder:
        yield Path(folder)


def through_handler(shape, contender="Joblane"):
    failures = shape.jobs // 2 if shape.job == "failing" else 0
    with (_on_stand_in if failures else _local)() as backend:
        result, logs = probe("batches", contender, stdin=json.dumps(shape), **backend, **VARIABLES)
    logs, what = logs.partition("measured from here")[2], f"{contender}, {shape}"
    verify_ran(what, result, shape.jobs)
    verify(f"{what}, failures", result["failures"], failures)
    verify(f"{what}, tracebacks", logs.count("RuntimeError: an odd job"), failures)
    verify(f"{what}, metered", "CloudWatchMetrics" in logs, contender != "fastsqs")
    return result


def through_worker(shape, database=None):
    with _local(database) as backend:
        return _drain("worker", shape, **backend)


def through_sandbox(shape):
    return _drain("sandbox", shape)


def _drain(route, shape, **backend):
    result, _ = probe("backlog", route, stdin=json.dumps(shape), **backend)
    verify_ran(f"{route}, {shape}", result, shape.jobs)
    return result


@contextlib.contextmanager
def _local(database=None):
    with scratch() as folder:
        yield {"JOBLANE_LOCAL": str(database or folder / "jobs.db")}


@contextlib.contextmanager
def _on_stand_in():
    # The local queues would refuse the receipts of a made-up event.
    with slow_sqs(round_trip=0) as (endpoint, _):
        yield {"endpoint": endpoint, "JOBLANE_TABLE": "jobs"}
