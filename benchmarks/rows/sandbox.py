"""The same router and jobs, tested in the sandbox and through moto's SQS."""

from benchmarks.compare import Row, at_least, interleave
from benchmarks.processes import probe, verify_ran

JOBS = 1000


def measure(contender):
    result, _ = probe("sandbox", contender, JOBS)
    verify_ran(contender, result, JOBS + 1)
    return result["seconds"] * 1e3


def rows(quick):
    moto, ours = interleave(measure, ["moto", "Sandbox"], 1 if quick else 3).values()
    yield Row(f"Enqueue and drain {JOBS:,} jobs in a test", moto, ours, "ms", at_least(100))
