"""One process with ten threads drains a queue. Joblane also logs, meters and supervises."""

from statistics import median

from benchmarks.compare import Row, Target, at_least, interleave, pick
from benchmarks.processes import probe, verify_ran
from tests.support.emulators import ministack

JOBS = 2000
PEERS = ["Celery", "Dramatiq", "Taskiq"]
FRUGAL = Target("Joblane at most 0.25", lambda row: median(row.under.values) <= 0.25)


def measure(contender):
    with ministack() as endpoint:
        result, _ = probe("worker", contender, JOBS, endpoint=endpoint)
    verify_ran(contender, result, JOBS)
    return {"rate": JOBS / result["seconds"], "requests": result["requests"] / JOBS}


def rows(quick):
    ours, *peers = interleave(measure, ["Joblane", *PEERS], 1 if quick else 7).values()
    for peer in peers:
        work = f"Worker draining {JOBS:,} jobs from ministack"
        yield Row(work, pick(ours, "rate"), pick(peer, "rate"), "jobs/s", at_least(4))
    for peer in peers:
        work = "Worker's SQS requests"
        yield Row(work, pick(peer, "requests"), pick(ours, "requests"), "a job", FRUGAL)
