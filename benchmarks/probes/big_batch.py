"""Hand a warm function one very large batch, and time its answer."""

import json
import sys
import time

from benchmarks import events
from benchmarks.apps import work
from joblane import Queue, Router
from tests.support.events import Remaining

JOBS, TIMEOUT = 5000, 12
router = Router(queues=[Queue("default", batch_size=JOBS, timeout=TIMEOUT)])


@router.job
def greet(count: int, fail: bool = False, wait: float = 0) -> None:
    work.greet("", count)
    if wait:
        time.sleep(wait)
    if fail:
        raise ConnectionError("the mail server is down")


def message(number, receives=1, **data):
    body = events.body("Joblane", "greet", {"count": number, **data})
    return events.record(str(number), body, receives=receives)


CASES = {
    "one is redelivered": lambda number: message(number, receives=1 + (number == 0)),
    "all fail": lambda number: message(number, fail=True),
    "all are invalid": lambda number: events.record(str(number), f"not JSON {number}"),
    "all are redelivered": lambda number: message(number, receives=2),
    "time runs out, at 50 ms a job": lambda number: message(number, wait=0.050),
}


def main(case):
    work.expect(JOBS)
    # A redelivery that fails makes the clients of both services.
    router.handler({"Records": [message(0, receives=2, fail=True)]}, Remaining(TIMEOUT))
    work.expect(JOBS)
    event = {"Records": [CASES[case](number) for number in range(JOBS)]}
    start = time.perf_counter()
    answer = router.handler(event, Remaining(TIMEOUT))
    seconds = time.perf_counter() - start
    back = [int(each["itemIdentifier"]) for each in answer["batchItemFailures"]]
    json.dump({"seconds": seconds, "runs": work.runs, "back": back}, sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1])
