"""Enqueue the jobs of the shape on stdin, and time a worker or the sandbox as it drains them."""

import contextlib
import itertools
import json
import sys
from time import perf_counter

from benchmarks.apps import work
from benchmarks.apps.joblane_wide import router
from benchmarks.probes.invoke import peak_memory_mib
from benchmarks.shapes import Shape
from joblane.testing import Sandbox
from joblane.worker import SqsSource, Worker


@contextlib.contextmanager
def in_worker(queue):
    def drain():
        # A short poll, so that the first worker's last poll cannot take the next one's jobs.
        with Worker(router, [SqsSource(queue, poll_wait=0)], concurrency=10):
            work.wait_for_all()

    yield drain


@contextlib.contextmanager
def in_sandbox(queue):
    with Sandbox(router) as sandbox:
        yield sandbox.drain


def main(route, shape):
    def job(number):
        return router.prepare(shape.job, shape.data(number), group=shape.group(number))

    def run(jobs):
        work.expect(jobs)
        # In slices, or the handles would be the peak of memory.
        for numbers in itertools.batched(range(jobs), 100):
            router.enqueue_many(map(job, numbers))
        start = perf_counter()
        drain()
        return {"seconds": perf_counter() - start, "runs": work.runs}

    queue = "ordered" if shape.groups else "default"
    with {"worker": in_worker, "sandbox": in_sandbox}[route](queue) as drain:
        run(1)  # Imports stay out of the time.
        json.dump(run(shape.jobs) | {"memory_mib": peak_memory_mib()}, sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1], Shape(*json.load(sys.stdin)))
