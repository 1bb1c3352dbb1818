"""Lambda's side of an invocation, written without Joblane's help."""

import json
import time
import uuid

from joblane.core.ports import Address


class Remaining:
    """A Lambda context with this many seconds to live."""

    def __init__(self, seconds):
        self.end = time.monotonic() + seconds

    def get_remaining_time_in_millis(self):
        return max(int((self.end - time.monotonic()) * 1000), 0)


def record(job, data=None, *, id=None, group=None, receives=1, queue="default", body=None, **more):
    attributes = {"ApproximateReceiveCount": str(receives), "SentTimestamp": "1700000000000"}
    return {
        "messageId": id or str(uuid.uuid4()),
        "receiptHandle": "receipt",
        "body": json.dumps({"job": job, "data": data or {}, **more}) if body is None else body,
        "attributes": attributes | ({"MessageGroupId": group} if group else {}),
        "messageAttributes": {},
        "eventSource": "aws:sqs",
        "eventSourceARN": f"arn:aws:sqs:us-east-1:123456789012:{queue}",
    }


def failures(router, *records, seconds=None):
    """Invoke the handler, and return the ids that it reports."""
    answer = router.handler({"Records": list(records)}, seconds and Remaining(seconds))
    return [failure["itemIdentifier"] for failure in answer["batchItemFailures"]]


def poll(router, queue="default", seconds=None):
    """Do what a mapping does once. Return how many messages came, and how many were reported."""
    backend, source = router.system.backend, Address(router.registry.queues[queue])
    name = queue + ".fifo" * source.queue.fifo
    records = [record("", queue=name) | each for each in backend.receive(source, 10)]
    reported = failures(router, *records, seconds=seconds) if records else []
    backend.delete(source, [r["receiptHandle"] for r in records if r["messageId"] not in reported])
    return len(records), len(reported)


def json_lines(text):
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]
