"""SQS events as Lambda delivers them."""

import hashlib
import json
import time
import uuid

BATCH = 10
KINDS = {"plain": "plain parameters", "model": "pydantic model"}


def arguments(number):
    return {"to": f"user{number}@example.com", "count": number}


def batch(contender, kind):
    """Return a batch of jobs, in the contender's own message format."""
    records = []
    for number in range(BATCH):
        data = {"order": arguments(number)} if kind == "model" else arguments(number)
        records.append(record(str(uuid.uuid4()), body(contender, "greet", data)))
    return {"Records": records}


def body(contender, job, data):
    return json.dumps(
        {"job": job, "data": data} if contender == "Joblane" else {"type": job, **data}
    )


def record(id, body, group=None, receives=1):
    queue = "ordered.fifo" if group else "default"
    now = str(int(time.time() * 1000))
    return {
        "messageId": id,
        "receiptHandle": f"receipt-{id}",
        "body": body,
        "attributes": {
            "ApproximateReceiveCount": str(receives),
            "SentTimestamp": now,
            "SenderId": "123456789012",
            "ApproximateFirstReceiveTimestamp": now,
            **({"MessageGroupId": group} if group else {}),
        },
        "messageAttributes": {},
        "md5OfBody": hashlib.md5(body.encode()).hexdigest(),
        "eventSource": "aws:sqs",
        "eventSourceARN": f"arn:aws:sqs:us-east-1:123456789012:{queue}",
        "awsRegion": "us-east-1",
    }
