"""Lambda events, as AWS sends them."""

from __future__ import annotations

import hashlib
import json
import time
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from joblane.core.ports import Prepared
from joblane.model.message import format_time
from joblane.producer.options import Named

_ACCOUNT = "123456789012"
_REGION = "us-east-1"

Body = Prepared | str | Mapping[str, Any]


def sqs_event(
    *bodies: Body,
    queue: str = "default",
    group: str | None = None,
    attributes: Mapping[str, str] | None = None,
    receives: int = 1,
) -> dict[str, Any]:
    """Return a batch. A prepared job brings its own queue and group; other bodies are sent raw."""
    records = []
    for number, given in enumerate(bodies, 1):
        if isinstance(given, list):
            raise TypeError("Pass each job or body as its own argument: sqs_event(*jobs).")
        name, own_group = queue, group
        if isinstance(given, Prepared):
            body, own_group = given.outgoing.body, group or given.outgoing.group
            name = given.to.queue.name + ".fifo" * (given.to.queue.fifo or queue.endswith(".fifo"))
        else:
            body = given if isinstance(given, str) else json.dumps(given)
        now, id = str(int(time.time() * 1000)), str(uuid.uuid4())
        known = {
            "ApproximateReceiveCount": str(receives),
            "SentTimestamp": now,
            "SenderId": _ACCOUNT,
            "ApproximateFirstReceiveTimestamp": now,
        }
        if own_group:
            known["MessageGroupId"] = own_group
        if name.endswith(".fifo"):
            known |= {"MessageDeduplicationId": id, "SequenceNumber": str(number)}
        records.append(
            {
                "messageId": id,
                "receiptHandle": f"sample-{number}",
                "body": body,
                "attributes": known,
                "messageAttributes": {
                    key: {"dataType": "String", "stringValue": value}
                    for key, value in (attributes or {}).items()
                },
                "md5OfBody": hashlib.md5(body.encode(), usedforsecurity=False).hexdigest(),
                "eventSource": "aws:sqs",
                "eventSourceARN": f"arn:aws:sqs:{_REGION}:{_ACCOUNT}:{name}",
                "awsRegion": _REGION,
            }
        )
    return {"Records": records}


def fifo_event(*bodies: Body, queue: str = "default", group: str | None = None) -> dict[str, Any]:
    """Return a batch from a FIFO queue."""
    event = sqs_event(*bodies, queue=f"{queue}.fifo", group=group)
    for record in event["Records"]:
        record["attributes"].setdefault("MessageGroupId", "default")
    return event


def scheduled_event(job: Named | str, at: datetime | None = None) -> dict[str, Any]:
    """Return what Scheduler sends for a schedule that has the job's name and no input."""
    name = getattr(job, "name", job)
    return {
        "version": "0",
        "id": str(uuid.uuid4()),
        "detail-type": "Scheduled Event",
        "source": "aws.scheduler",
        "account": _ACCOUNT,
        "time": format_time((at or datetime.now(UTC)).timestamp()),
        "region": _REGION,
        "resources": [f"arn:aws:scheduler:{_REGION}:{_ACCOUNT}:schedule/default/{name}"],
        "detail": "{}",
    }
