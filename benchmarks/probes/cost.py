"""Take a batch of each kind of job from enqueue to settlement, and count what Joblane spends."""

import contextlib
import io
import json
import os
import sys
import time
from collections import Counter
from datetime import UTC, datetime
from types import SimpleNamespace

import boto3

from benchmarks.apps import joblane_kinds as app
from benchmarks.apps import work
from benchmarks.calls import recording
from benchmarks.events import BATCH
from benchmarks.processes import verify
from tests.support.cloud import provision
from tests.support.emulators import eventually
from tests.support.events import json_lines, poll

CALLS = [{"count": number} for number in range(BATCH)]
sqs, scheduler = boto3.client("sqs"), boto3.client("scheduler")


def many(job):
    return lambda: job.enqueue_many(CALLS)


def fifo_groups():
    app.router.enqueue_many(app.ordered.options(group=str(n)).prepare(n) for n in range(BATCH))


def group():
    app.router.group(app.plain.prepare(**call) for call in CALLS)


def send_ticks():
    # Their data differs, or they would be turns of one schedule and all but one would be skipped.
    now = datetime.now(UTC).isoformat()
    send({"job": "tick", "data": call, "schedule": 1, "scheduled_at": now} for call in CALLS)


def fire_schedules():
    for each in scheduler.list_schedules()["Schedules"]:
        message = json.loads(scheduler.get_schedule(Name=each["Name"])["Target"]["Input"])
        send([message | {"due": time.time()}])
        scheduler.delete_schedule(Name=each["Name"])


def send(messages):
    for message in messages:
        url = os.environ["JOBLANE_QUEUE_DEFAULT"]
        sqs.send_message(QueueUrl=url, MessageBody=json.dumps(message))


#: What the producer does, what Scheduler does, and how often each number then runs.
KINDS = {
    "plain": (many(app.plain), None, 1),
    "FIFO, ten groups": (fifo_groups, None, 1),
    "FIFO, one group": (many(app.ordered.options(group="group")), None, 1),
    "failing once, then succeeding": (many(app.flaky), None, 2),
    "dead letter": (many(app.doomed), None, 1),
    "`once`": (many(app.once), None, 1),
    "scheduled tick": (None, send_ticks, 1),
    "limited, `concurrent`": (many(app.limited), None, 1),
    "limited, `rate`": (many(app.rated), None, 1),
    "tracked": (many(app.tracked), None, 1),
    "with a channel and one emit": (many(app.emitting.options(channel="channel")), None, 1),
    "a plain job and one chain link": (many(app.plain.options(then=app.plain)), None, 2),
    "member of a group of ten": (group, None, 1),
    "snoozed once": (many(app.snoozing), None, 2),
    "delayed over 15 minutes": (many(app.plain.options(delay=3600)), fire_schedules, 1),
}


def measure(kind, enqueue, schedule, times):
    calls, logs, queue = [], io.StringIO(), "ordered" if "FIFO" in kind else "default"

    def counted(function, *arguments):
        with recording(calls), contextlib.redirect_stdout(logs):
            return function(*arguments)

    function = SimpleNamespace(
        system=app.router.system,
        registry=app.router.registry,
        handler=lambda *arguments: counted(app.router.handler, *arguments),
    )

    def settled():
        poll(function, queue)
        return not depth(f"JOBLANE_QUEUE_{queue.upper()}")

    work.expect(BATCH)
    dead = depth("JOBLANE_DEAD_DEFAULT")
    if enqueue:
        counted(enqueue)
    if schedule:
        schedule()
    # Longer than a backoff or a snooze, so that the ten come back as one batch.
    eventually(settled, every=1.2)
    verify(f"{kind}, runs", work.runs, [times] * BATCH)
    verify(f"{kind}, dead", depth("JOBLANE_DEAD_DEFAULT") - dead, BATCH * (kind == "dead letter"))
    records = [line["_aws"] for line in json_lines(logs.getvalue()) if "_aws" in line]
    metrics = {m["Name"] for each in records for m in each["CloudWatchMetrics"][0]["Metrics"]}
    return {
        "calls": Counter(f"{call.service}:{call.operation}" for call in calls),
        "log_bytes": len(logs.getvalue().encode()),
        "metrics": sorted(metrics),
    }


def depth(variable):
    names = [f"ApproximateNumberOfMessages{state}" for state in ("", "NotVisible", "Delayed")]
    found = sqs.get_queue_attributes(QueueUrl=os.environ[variable], AttributeNames=names)
    return sum(int(found["Attributes"][name]) for name in names)


def main():
    os.environ |= provision(app.router)
    os.environ["JOBLANE_SCHEDULER_ROLE"] = "arn:aws:iam::000000000000:role/scheduler"
    result = {}
    for kind, details in KINDS.items():
        measure(kind, *details)  # What a process asks only once is not a job's cost.
        result[kind] = measure(kind, *details)
    json.dump(result, sys.stderr)


if __name__ == "__main__":
    main()
