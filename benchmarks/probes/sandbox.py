"""Enqueue jobs one by one and run them all, as a user's test would."""

import contextlib
import json
import os
import sys
from time import perf_counter

from benchmarks.apps import work
from benchmarks.apps.joblane_plain import greet, router
from benchmarks.events import BATCH, arguments, record


@contextlib.contextmanager
def in_sandbox():
    from joblane.testing import Sandbox

    with Sandbox(router) as sandbox:
        yield sandbox.drain


@contextlib.contextmanager
def in_moto():
    import boto3
    from moto import mock_aws

    def drain():
        while got := sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=BATCH).get("Messages"):
            router.handler({"Records": [record(each["MessageId"], each["Body"]) for each in got]})
            entries = [
                {"Id": each["MessageId"], "ReceiptHandle": each["ReceiptHandle"]} for each in got
            ]
            sqs.delete_message_batch(QueueUrl=url, Entries=entries)

    with mock_aws():
        # moto answers in this process, but only calls that name AWS's own endpoints.
        del os.environ["AWS_ENDPOINT_URL"]
        sqs = boto3.client("sqs")
        url = sqs.create_queue(QueueName="default")["QueueUrl"]
        os.environ["JOBLANE_QUEUE_DEFAULT"] = url
        yield drain


def main(contender, jobs):
    with {"Sandbox": in_sandbox, "moto": in_moto}[contender]() as drain:

        def run(numbers):
            for number in numbers:
                greet.enqueue(**arguments(number))
            drain()

        work.expect(jobs + 1)
        run([jobs])  # One more, to keep imports out of the time.
        start = perf_counter()
        run(range(jobs))
        json.dump({"seconds": perf_counter() - start, "runs": work.runs}, sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
