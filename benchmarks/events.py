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
        body = (
            {"job": "greet", "data": data} if contender == "Joblane" else {"type": "greet", **data}
        )
        records.append(record(str(uuid.uuid4()), json.dumps(body)))
    return {"Records": records}


def record(id, body):
    now = str(int(time.time() * 1000))
    return {
        "messageId": id,
        "receiptHandle": f"receipt-{id}",
        "body": body,
        "attributes": {
            "ApproximateReceiveCount": "1",
            "SentTimestamp": now,
            "SenderId": "123456789012",
            "ApproximateFirstReceiveTimestamp": now,
        },
        "messageAttributes": {},
        "md5OfBody": hashlib.md5(body.encode()).hexdigest(),
        "eventSource": "aws:sqs",
        "eventSourceARN": "arn:aws:sqs:us-east-1:123456789012:default",
        "awsRegion": "us-east-1",
    }
