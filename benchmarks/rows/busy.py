"""How near `joblane worker` comes to never leaving a thread idle, a round trip from its queue."""

import sys

from benchmarks.compare import Row, Samples, interleave
from benchmarks.processes import probe, verify_ran
from benchmarks.slow_sqs import slow_sqs

#: Threads, and the seconds that a job waits.
LOADS = [(1, 0.002), (10, 0.02), (10, 0.2), (500, 0.2)]
SECONDS = 2


def rate(job, amount, jobs, *flags):
    with slow_sqs() as (endpoint, _):
        # The project's own interpreter, which has the `cli` extra.
        arguments = (job, amount, jobs, *flags)
        result, _ = probe("busy", *arguments, endpoint=endpoint, python=sys.executable)
    verify_ran(" ".join(map(str, arguments)), result, jobs)
    return jobs / result["seconds"]


def measure(load):
    threads, seconds = load
    return rate("wait", seconds, round(SECONDS * threads / seconds), "--concurrency", threads)


def rows(quick):
    for (threads, seconds), found in interleave(measure, LOADS, 1 if quick else 3).items():
        work = f"`joblane worker --concurrency {threads}`, jobs that wait {seconds * 1e3:.0f} ms"
        ideal = Samples("never idle", [threads / seconds] * len(found.values))
        yield Row(work, Samples("Joblane", found.values), ideal, "jobs/s", None)
