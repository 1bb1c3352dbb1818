"""Fill a queue, and time a worker from its first receive until the queue is empty."""

import asyncio
import os
import sys
import threading

import boto3

from benchmarks import supervised
from benchmarks.apps import work
from benchmarks.draining import watch_draining
from benchmarks.events import arguments

THREADS = 10
QUEUE = "default"


def with_joblane(url, calls):
    from benchmarks.apps.joblane_plain import greet

    os.environ["JOBLANE_QUEUE_DEFAULT"] = url
    greet.enqueue_many(calls)
    supervised.run("benchmarks.apps.joblane_watched", "--concurrency", THREADS, JOBS=len(work.runs))


def with_celery(url, calls):
    from benchmarks.apps.celery_plain import greet_through

    greet = greet_through(url)
    for call in calls:
        greet.delay(**call)
    greet.app.Worker(pool="threads", concurrency=THREADS, redirect_stdouts=False).start()


def with_dramatiq(url, calls):
    import dramatiq
    from dramatiq_sqs import SQSBroker

    broker = SQSBroker()
    greet = dramatiq.actor(work.greet, broker=broker, queue_name=QUEUE)
    for call in calls:
        greet.send(**call)
    broker.emit_after("process_boot")
    dramatiq.Worker(broker, worker_threads=THREADS).start()
    threading.Event().wait()


def with_taskiq(url, calls):
    from taskiq.api import run_receiver_task
    from taskiq_aio_sqs import SQSBroker

    # Its default is one message to a receive.
    broker = SQSBroker(
        QUEUE, endpoint_url=os.environ["AWS_ENDPOINT_URL"], max_number_of_messages=10
    )
    greet = broker.task(work.greet)

    async def serve():
        await broker.startup()
        for call in calls:
            await greet.kiq(**call)
        await run_receiver_task(broker, sync_workers=THREADS)

    asyncio.run(serve())


WORKERS = {
    "Joblane": with_joblane,
    "Celery": with_celery,
    "Dramatiq": with_dramatiq,
    "Taskiq": with_taskiq,
}


def main(contender, jobs):
    url = boto3.client("sqs").create_queue(QueueName=QUEUE)["QueueUrl"]
    work.expect(jobs)
    if contender != "Joblane":  # Its jobs run in another process, which is watched there.
        watch_draining(url, lambda: os._exit(0))  # An orderly stop would wait for long polls.
    WORKERS[contender](url, map(arguments, range(jobs)))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
