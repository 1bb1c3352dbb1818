"""Time the handler on ten jobs of each kind, in round trips, and count what a worker sends."""

import json
import os
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import NamedTuple

from benchmarks.apps import joblane_kinds as app
from benchmarks.apps import work
from benchmarks.calls import recording
from benchmarks.events import BATCH, record
from benchmarks.probes.cost import CALLS, depth, many, sqs
from benchmarks.probes.invoke import Context
from benchmarks.processes import verify
from joblane.worker import SqsSource, Worker
from tests.support.cloud import provision
from tests.support.emulators import eventually

BACKLOG = 200
DEAD = "JOBLANE_DEAD_DEFAULT"


class Kind(NamedTuple):
    """`start` enqueues ten jobs. It may return a check, to call once they have run."""

    target: int | None
    start: Callable
    #: How many deliveries come before the one that is timed.
    earlier: int = 0
    #: Messages that are then reported as failed, new on the queue, and on the dead-letter queue.
    failed: int = 0
    sent: int = 0
    dead: int = 0
    #: Whether the same messages must not run again.
    once: bool = False
    queue: str = "JOBLANE_QUEUE_DEFAULT"
    handler: Callable = app.router.handler


def group():
    members = (app.plain.prepare(**call) for call in CALLS)
    started = app.router.group(members, then=app.callback)
    return lambda: verify("members done", started.progress().done, BATCH)


def verify_results(handles):
    verify("results", [handle.result(timeout=0) for handle in handles], CALLS)


def tracked():
    handles = app.tracked.enqueue_many(CALLS)
    return lambda: verify_results(handles)


def on_a_channel(job, emits):
    channel = app.router.channel(uuid.uuid4().hex)
    handles = job.options(channel=channel).enqueue_many(CALLS)

    def check():
        events = [update.data for update in channel.events(timeout=0)]
        verify("emitted", [events.count(call) for call in CALLS], [emits] * BATCH)
        verify("results on the channel", len(list(channel.results(timeout=0))), BATCH)
        if job is app.tracked:
            verify_results(handles)

    return check


def powertools(event, context):
    from benchmarks.apps.powertools_once import handler  # It needs the table to have a name.

    return handler(event, context)


two_links = app.plain.options(then=app.plain)
three_links = app.plain.options(then=two_links)
KINDS = {
    "plain": Kind(0, many(app.plain)),
    "failing for the first time": Kind(2, many(app.flaky), failed=BATCH),
    "dead-lettered": Kind(2, many(app.doomed), dead=BATCH),
    "snoozed": Kind(2, many(app.snoozing), sent=BATCH),
    "each followed by a successor": Kind(2, many(two_links), sent=BATCH),
    "members of a group with a callback": Kind(4, group, sent=1),
    "on a channel, with one `emit` each": Kind(4, lambda: on_a_channel(app.emitting, emits=1)),
    "`once`": Kind(12, many(app.once), once=True),
    "under Powertools' idempotency": Kind(None, many(app.plain), once=True, handler=powertools),
    "successors, the last link": Kind(12, many(two_links), earlier=1, once=True),
    "successors, a middle link": Kind(12, many(three_links), earlier=1, sent=BATCH, once=True),
    "limited, `concurrent=10`": Kind(12, many(app.limited)),
    "redelivered after a failure": Kind(13, many(app.flaky), earlier=1),
    "tracked": Kind(13, tracked),
    "tracked, on a channel": Kind(None, lambda: on_a_channel(app.tracked, emits=0)),
    "`once`, in one FIFO group": Kind(
        None,
        many(app.ordered_once.options(group="group")),
        once=True,
        queue="JOBLANE_QUEUE_ORDERED",
    ),
}
#: A job for the worker, how often each number then runs, and the dead letters that each leaves.
BACKLOGS = {
    "dead letter": (app.doomed, 1, 1),
    "snooze": (app.snoozing, 2, 0),
    "successor": (two_links, 2, 0),
}


def timed(switch, function, *arguments):
    """Return the seconds that a call takes while the proxy delays, and its result."""
    if switch:
        switch.touch()
    start = perf_counter()
    result = function(*arguments)
    seconds = perf_counter() - start
    if switch:
        switch.unlink()
    return seconds, result


def receive(queue):
    """Return an event with the queue's ten messages, once they are all visible."""
    url, visible = os.environ[queue], "ApproximateNumberOfMessages"

    def ready():
        found = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=[visible])
        return int(found["Attributes"][visible]) == BATCH

    eventually(ready)
    found = sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=BATCH, AttributeNames=["All"])
    return {
        "Records": [
            record(each["MessageId"], each["Body"], each["Attributes"].get("MessageGroupId"))
            | {"receiptHandle": each["ReceiptHandle"], "attributes": each["Attributes"]}
            for each in found["Messages"]
        ]
    }


def deliver(kind, switch=None):
    """Do what a mapping does once. Return the event, the seconds and how many failed."""
    event = receive(kind.queue)
    seconds, answer = timed(switch, kind.handler, event, Context())
    failed = {each["itemIdentifier"] for each in answer["batchItemFailures"]}
    if done := [
        {"Id": each["messageId"], "ReceiptHandle": each["receiptHandle"]}
        for each in event["Records"]
        if each["messageId"] not in failed
    ]:
        sqs.delete_message_batch(QueueUrl=os.environ[kind.queue], Entries=done)
    return event, seconds, len(failed)


def handler_seconds(name, kind, switch=None):
    work.expect(BATCH)
    check = kind.start()
    for _ in range(kind.earlier):
        deliver(kind)
    event, seconds, failed = deliver(kind, switch)
    verify(f"{name}, failed", failed, kind.failed)
    verify(f"{name}, sent", depth(kind.queue) - failed, kind.sent)
    verify(f"{name}, dead", depth(DEAD), kind.dead)
    if callable(check):
        check()
    if kind.once:
        kind.handler(event, Context())
    verify(f"{name}, runs", work.runs, [1 + kind.earlier] * BATCH)
    purge(kind.queue, DEAD)
    return seconds


def sends(name, job, times, letters):
    """Return the requests a job with which `enqueue_many`, and then a worker, send messages."""
    work.expect(BACKLOG)
    with recording([]) as producer:
        job.enqueue_many({"count": number} for number in range(BACKLOG))
    source = SqsSource(poll_wait=0)  # A long poll would outlast the worker.
    with recording([]) as worker, Worker(app.router, [source], concurrency=app.CONCURRENCY):
        eventually(lambda: min(work.runs) >= times and not depth("JOBLANE_QUEUE_DEFAULT"))
    verify(f"{name}, runs", work.runs, [times] * BACKLOG)
    verify(f"{name}, dead", depth(DEAD), letters * BACKLOG)
    purge(DEAD)
    return [
        sum(call.operation.startswith("SendMessage") for call in calls) / BACKLOG
        for calls in (producer, worker)
    ]


def purge(*queues):
    for queue in queues:
        sqs.purge_queue(QueueUrl=os.environ[queue])


def main(switch):
    os.environ |= provision(app.router)
    round_trip = median(timed(switch, depth, DEAD)[0] for _ in range(5))
    kinds = {}
    for name, kind in KINDS.items():
        handler_seconds(name, kind)  # This warms the process up, without the delay.
        trips = handler_seconds(name, kind, switch) / round_trip
        kinds[name] = {"trips": trips, "target": kind.target}
    backlogs = {name: sends(name, *details) for name, details in BACKLOGS.items()}
    json.dump({"round_trip": round_trip, "kinds": kinds, "sends": backlogs}, sys.stderr)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
