"""Timing a worker, from inside it, from its first receive until its queue is empty."""

import json
import sys
import threading
import time

import boto3

from benchmarks.apps import work
from benchmarks.calls import recording

DEPTHS = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]


def watch_draining(url, then):
    sqs, is_recording = boto3.client("sqs"), threading.Event()

    def depth():
        found = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=DEPTHS)["Attributes"]
        return sum(int(found[name]) for name in DEPTHS)

    def watch():
        with recording([]) as calls:
            is_recording.set()
            work.wait_for_all()
            while depth():
                time.sleep(0.002)
        end = time.perf_counter()
        start = next(call.time for call in calls if call.operation == "ReceiveMessage")
        made = [c for c in calls if c.time >= start and c.operation != "GetQueueAttributes"]
        result = {"seconds": end - start, "requests": len(made), "runs": work.runs}
        print(json.dumps(result), file=sys.stderr)
        then()

    threading.Thread(target=watch, daemon=True).start()
    is_recording.wait()
