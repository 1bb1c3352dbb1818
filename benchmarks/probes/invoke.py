"""Import an app and hand it the event on stdin: once cold, then some more times."""

import importlib
import json
import logging  # noqa: F401 (Lambda's runtime has loaded this before it imports an app.)
import sys
from time import perf_counter

from benchmarks.apps import work


class Context:
    function_name = "benchmark"
    memory_limit_in_mb = 512
    invoked_function_arn = "arn:aws:lambda:us-east-1:123456789012:function:benchmark"
    aws_request_id = "request"

    def get_remaining_time_in_millis(self):
        return 60_000


def peak_memory_mib():
    # getrusage would count the parent's memory from before the exec.
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def main(name, warm_batches):
    event, context = json.load(sys.stdin), Context()
    work.expect(len(event["Records"]))
    start = perf_counter()
    app = importlib.import_module(f"benchmarks.apps.{name}")
    answers = [app.handler(event, context)]
    result = {"cold_ms": (perf_counter() - start) * 1e3, "memory_mib": peak_memory_mib()}
    if warm_batches:
        start = perf_counter()
        answers += [app.handler(event, context) for _ in range(warm_batches)]
        result["warm_ms"] = (perf_counter() - start) * 1e3 / warm_batches
    result["runs"] = work.runs
    result["failures"] = sum(len(answer["batchItemFailures"]) for answer in answers)
    result["declared"] = len(app.router.registry.jobs) if hasattr(app, "router") else None
    json.dump(result, sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
