"""Send jobs to the default queue, after one more that sets up the client."""

import itertools
import json
import os
import sys
from time import perf_counter

from benchmarks.events import BATCH, arguments


def with_joblane(url):
    from benchmarks.apps.joblane_plain import greet

    os.environ["JOBLANE_QUEUE_DEFAULT"] = url
    return greet.enqueue_many


def with_boto3(url):
    import boto3

    sqs = boto3.client("sqs")

    def send(calls):
        for batch in itertools.batched(calls, BATCH):
            entries = [
                {"Id": str(index), "MessageBody": json.dumps({"job": "greet", "data": call})}
                for index, call in enumerate(batch)
            ]
            sqs.send_message_batch(QueueUrl=url, Entries=entries)

    return send


def with_celery(url):
    from benchmarks.apps.celery_plain import greet_through

    greet = greet_through(url)
    return lambda calls: [greet.delay(**call) for call in calls]


PRODUCERS = {"Joblane": with_joblane, "boto3 batch loop": with_boto3, "Celery": with_celery}


def main(contender, jobs):
    send = PRODUCERS[contender](f"{os.environ['AWS_ENDPOINT_URL']}/123456789012/default")
    send([arguments(jobs)])
    start = perf_counter()
    send(map(arguments, range(jobs)))
    json.dump({"seconds": perf_counter() - start}, sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
