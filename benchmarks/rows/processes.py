"""What a second process gives `joblane worker`, on jobs that compute."""

from functools import partial

from benchmarks.compare import Row, at_least, interleave
from benchmarks.rows.busy import rate

#: How many squares a job sums, how many such jobs there are, and the threads of a process.
LOADS = [(100_000, 1000, 1), (1_000_000, 100, 1), (1_000_000, 100, 4)]
PROCESSES = {"two processes": 2, "one process": 1}


def measure(squares, jobs, threads, name):
    flags = ("--processes", PROCESSES[name], "--concurrency", threads)
    return rate("compute", squares, jobs, *flags)


def rows(quick):
    for load in LOADS:
        two, one = interleave(partial(measure, *load), PROCESSES, 1 if quick else 3).values()
        work = f"`joblane worker --concurrency {load[2]}`, jobs that sum {load[0]:,} squares"
        yield Row(work, two, one, "jobs/s", at_least(1.8))
