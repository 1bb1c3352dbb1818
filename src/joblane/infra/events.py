"""Lambda events, as AWS sends them."""

from __future__ import annotations

import hashlib
import time
import uuid
from collections.abc import Iterable
from typing import Any

from joblane.execution.producer import Prepared

ACCOUNT = "123456789012"
REGION = "us-east-1"


def sqs_event(jobs: Iterable[Prepared], *, receives: int = 1) -> dict[str, Any]:
    """Return the batch that a standard or FIFO queue would deliver for prepared jobs."""
    records = []
    for number, (to, _, outgoing) in enumerate(jobs, 1):
        now = str(int(time.time() * 1000))
        attributes = {
            "ApproximateReceiveCount": str(receives),
            "SentTimestamp": now,
            "SenderId": ACCOUNT,
            "ApproximateFirstReceiveTimestamp": now,
        }
        if outgoing.group:
            attributes["MessageGroupId"] = outgoing.group
        if outgoing.dedup:
            attributes |= {"MessageDeduplicationId": outgoing.dedup, "SequenceNumber": str(number)}
        name = to.queue.name + ".fifo" * to.queue.fifo
        records.append(
            {
                "messageId": str(uuid.uuid4()),
                "receiptHandle": f"sample-{number}",
                "body": outgoing.body,
                "attributes": attributes,
                "messageAttributes": {},
                "md5OfBody": hashlib.md5(outgoing.body.encode(), usedforsecurity=False).hexdigest(),
                "eventSource": "aws:sqs",
                "eventSourceARN": f"arn:aws:sqs:{REGION}:{ACCOUNT}:{name}",
                "awsRegion": REGION,
            }
        )
    return {"Records": records}
