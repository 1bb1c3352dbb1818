"""Sending many jobs to a queue that is a round trip away."""

from benchmarks.compare import Row, at_least, interleave
from benchmarks.processes import probe, verify
from benchmarks.slow_sqs import slow_sqs

# Celery makes one call for each job, so its rate shows long before 10,000.
JOBS = {"Joblane": 10_000, "boto3 batch loop": 10_000, "Celery": 200}
TARGETS = {"boto3 batch loop": at_least(10), "Celery": at_least(80)}


def measure(contender):
    jobs = JOBS[contender]
    with slow_sqs() as (endpoint, received):
        result, _ = probe("enqueue", contender, jobs, endpoint=endpoint)
        verify(f"{contender}, messages received", received(), jobs + 1)
    return jobs / result["seconds"]


def rows(quick):
    samples = interleave(measure, JOBS, 1 if quick else 3)
    for peer, target in TARGETS.items():
        work = "`enqueue_many` of 10,000, 10 ms round trip"
        yield Row(work, samples["Joblane"], samples[peer], "jobs/s", target)
