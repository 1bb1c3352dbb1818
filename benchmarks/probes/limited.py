"""Serve a limited backlog until told to stop, and print a line when each job starts."""

import os
import signal
import sys
import time

from benchmarks.probes.invoke import Context
from joblane import Limit, Queue, Router
from joblane.core.ports import Address
from joblane.worker import SqsSource, Worker
from tests.support.events import record

RATE, CONCURRENT, SECONDS = 10, 2, 0.1
router = Router([Queue("default"), Queue("ordered", fifo=True)])


def started(number):
    os.write(1, f"started {number} {time.time()}\n".encode())


def rate(number: int) -> None:
    started(number)


def concurrent(number: int) -> None:
    started(number)
    time.sleep(SECONDS)


for queue in router.registry.queues:
    router.job(f"{queue}-rate", queue=queue, limit=Limit(rate=RATE))(rate)
    router.job(f"{queue}-concurrent", queue=queue, limit=Limit(concurrent=CONCURRENT))(concurrent)


def as_a_mapping(queue):
    stopping = []
    signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))
    backend, source = router.system.backend, Address(router.registry.queues[queue])
    sample = record("", queue=queue + ".fifo" * source.queue.fifo)
    while not stopping:
        if records := [sample | each for each in backend.receive(source, 10, 1)]:
            answer = router.handler({"Records": records}, Context())
            failed = {each["itemIdentifier"] for each in answer["batchItemFailures"]}
            done = [each["receiptHandle"] for each in records if each["messageId"] not in failed]
            backend.delete(source, done)


def main(route, queue):
    router.system.store.get(("warm", "-"))
    os.write(1, b"ready\n")
    if route == "handler":
        as_a_mapping(queue)
    else:
        Worker(router, [SqsSource(queue, poll_wait=1)], concurrency=10).run()


if __name__ == "__main__":
    main(*sys.argv[1:])
