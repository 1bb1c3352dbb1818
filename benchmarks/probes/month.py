"""Advance the sandbox through thirty days of a five-minute schedule, or of as many delayed jobs."""

import json
import sys
from time import perf_counter

from benchmarks.apps import work
from joblane import Router, Schedule
from joblane.testing import Sandbox

EVERY = 300


def main(kind, ticks):
    router, numbers = Router(), iter(range(ticks))

    @router.job(schedule=Schedule(every=EVERY) if kind == "scheduled" else None)
    def tick() -> None:
        work.greet("", next(numbers))

    work.expect(ticks)
    with Sandbox(router) as sandbox:
        start = perf_counter()
        for number in range(ticks) if kind == "delayed" else ():
            tick.options(delay=EVERY * (number + 1)).enqueue()
        sandbox.advance(EVERY * ticks)
        json.dump({"seconds": perf_counter() - start, "runs": work.runs}, sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
