"""How often a batch waits for AWS. The delay dwarfs the noise, so one run is enough."""

import sys

from benchmarks.compare import Table
from benchmarks.functions import VARIABLES
from benchmarks.probes.big_batch import CASES, JOBS, TIMEOUT
from benchmarks.processes import probe, verify
from benchmarks.slow_proxy import slow_proxy
from benchmarks.slow_sqs import ROUND_TRIP, slow_sqs
from tests.support.emulators import ministack

MOST_TRIPS_AT_TEN = 5
MOST_REQUESTS = 0.25
MOST_SECONDS = 3


def run(name, argument, endpoint, **variables):
    # The project's own interpreter, since these probes use the tests' helpers.
    variables |= VARIABLES
    return probe(name, argument, endpoint=endpoint, python=sys.executable, **variables)[0]


def measure(concurrency, round_trip):
    with ministack() as near, slow_proxy(near, round_trip) as (far, switch):
        return run("trips", switch, far, CONCURRENCY_OF_QUEUES=str(concurrency))


def verdict(target, met):
    return {"Target": target, "Met": "yes" if met else "**no**"}


def trips(one, ten):
    def cells(name):
        target = one["kinds"][name]["target"]
        alone, together = (result["kinds"][name]["trips"] for result in (one, ten))
        figures = {"`concurrency=1`": f"{alone:.1f}", "`concurrency=10`": f"{together:.1f}"}
        if target is None:
            return {"Ten jobs that are": name, **figures, "Target": "none", "Met": "-"}
        met = round(alone) <= target and round(together) <= MOST_TRIPS_AT_TEN
        targets = f"{target} and {MOST_TRIPS_AT_TEN}"
        return {"Ten jobs that are": name, **figures, **verdict(targets, met)}

    caption = (
        f"The warm handler's time, in round trips of {one['round_trip'] * 1e3:.0f} ms. "
        "A figure is held to its target as a whole number, since the rest is processor time. "
        "Powertools runs one job at a time in both columns."
    )
    return Table(caption, [cells(name) for name in one["kinds"]])


def requests(results):
    caption = (
        "SQS requests that send messages, for each job of a worker's backlog. "
        "The `cost` benchmark counts the handler's."
    )
    cells = [
        {
            "Job with a": name,
            "`concurrency`": str(concurrency),
            "Worker": f"{worker:.2f}",
            "With `enqueue_many`": f"{producer + worker:.2f}",
            **verdict(f"at most {MOST_REQUESTS}", producer + worker <= MOST_REQUESTS),
        }
        for concurrency, result in results.items()
        for name, (producer, worker) in result["sends"].items()
    ]
    return Table(caption, cells)


def big_batch(case):
    with slow_sqs() as (endpoint, received):
        urls = {f"JOBLANE_{kind}_DEFAULT": f"{endpoint}/0/{kind}" for kind in ("QUEUE", "DEAD")}
        result = run("big_batch", case, endpoint, JOBLANE_TABLE="jobs", **urls)
        sent = received()
    seconds, back = result["seconds"], set(result["back"])
    ran = {number for number, runs in enumerate(result["runs"]) if runs}
    verify(f"{case}, jobs that were lost", max(JOBS - len(ran | back) - sent, 0), 0)
    target = verdict(f"before {TIMEOUT} s", seconds < TIMEOUT)
    if case == "one is redelivered":
        met = len(ran) == JOBS and seconds <= MOST_SECONDS
        target = verdict(f"all run, within {MOST_SECONDS} s", met)
    counts = {"Ran": f"{len(ran):,}", "Sent on": f"{sent:,}", "Handed back": f"{len(back):,}"}
    return {"Batch in which": case, "Seconds": f"{seconds:.1f}", **counts, **target}


def rows(quick):
    results = {n: measure(n, 0.050 if quick else 0.100) for n in (1, 10)}
    yield trips(*results.values())
    yield requests(results)
    caption = (
        f"{JOBS:,} jobs in one batch, with {TIMEOUT} s to live and AWS "
        f"{ROUND_TRIP * 1e3:.0f} ms away."
    )
    yield Table(caption, [big_batch(case) for case in list(CASES)[: 1 if quick else None]])
