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
router = Router([Queue("default")])


def started(number):
    os.write(1, f"started {number} {time.time()}\n".encode())


@router.job(limit=Limit(rate=RATE))
def rate(number: int) -> None:
    started(number)


@router.job(limit=Limit(concurrent=CONCURRENT))
def concurrent(number: int) -> None:
    started(number)
    time.sleep(SECONDS)


def as_a_mapping():
    stopping = []
    signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))
    backend, source = router.system.backend, Address(router.registry.queues["default"])
    while not stopping:
        if records := [record("") | each for each in backend.receive(source, 10, 1)]:
            answer = router.handler({"Records": records}, Context())
            failed = {each["itemIdentifier"] for each in answer["batchItemFailures"]}
            done = [each["receiptHandle"] for each in records if each["messageId"] not in failed]
            backend.delete(source, done)


def main(route):
    router.system.store.get(("warm", "-"))
    os.write(1, b"ready\n")
    if route == "handler":
        as_a_mapping()
    else:
        Worker(router, [SqsSource(poll_wait=1)], concurrency=10).run()


if __name__ == "__main__":
    main(sys.argv[1])
