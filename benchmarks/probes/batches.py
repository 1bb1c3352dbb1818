"""Hand a warm function the jobs of the shape on stdin, batch by batch."""

import importlib
import itertools
import json
import sys
import uuid
from time import perf_counter

from benchmarks.apps import work
from benchmarks.events import body, record
from benchmarks.probes.invoke import Context
from benchmarks.shapes import Shape


def main(contender, shape):
    app = importlib.import_module(f"benchmarks.apps.{contender.lower()}_wide")
    handler, context = app.handler_of(shape.job), Context()

    def job(number):
        text = body(contender, shape.job, shape.data(number))
        return record(str(uuid.uuid4()), text, shape.group(number))

    def run(jobs):
        work.expect(jobs)
        seconds = failures = 0
        for records in itertools.batched(map(job, range(jobs)), shape.batch):
            event, start = {"Records": list(records)}, perf_counter()
            failures += len(handler(event, context)["batchItemFailures"])
            seconds += perf_counter() - start
        return {"seconds": seconds, "failures": failures, "runs": work.runs}

    run(2)  # One success and, where jobs fail, one failure: imports stay out of the time.
    print("measured from here")
    json.dump(run(shape.jobs), sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1], Shape(*json.load(sys.stdin)))
