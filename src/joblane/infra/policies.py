"""The IAM statements that each part needs, and no more."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from joblane.declarations.queue import Queue
from joblane.infra import names
from joblane.infra.names import arn, ref, sub

Statement = dict[str, Any]

CONSUME = [
    "sqs:ReceiveMessage",
    "sqs:DeleteMessage",
    "sqs:ChangeMessageVisibility",
    "sqs:GetQueueAttributes",
]
STORE = [
    "dynamodb:GetItem",
    "dynamodb:PutItem",
    "dynamodb:DeleteItem",
    "dynamodb:UpdateItem",
    "dynamodb:Query",
]


def document(*statements: Statement) -> dict[str, Any]:
    return {"Version": "2012-10-17", "Statement": list(statements)}


def allow(actions: list[str], resource: Any, **more: Any) -> Statement:
    return {"Effect": "Allow", "Action": list(actions), "Resource": resource, **more}


def producing(queues: Iterable[Queue]) -> list[Statement]:
    schedules = "arn:${AWS::Partition}:scheduler:${AWS::Region}:${AWS::AccountId}:schedule"
    return [
        allow(["sqs:SendMessage", "sqs:GetQueueAttributes"], [names.queue_arn(q) for q in queues]),
        allow(
            ["scheduler:CreateSchedule"], sub(f"{schedules}/${{{names.SCHEDULE_GROUP}}}/delay-*")
        ),
        allow(
            ["iam:PassRole"],
            arn(names.SCHEDULER_ROLE),
            Condition={"StringEquals": {"iam:PassedToService": "scheduler.amazonaws.com"}},
        ),
    ]


def consuming(queues: Iterable[Queue]) -> list[Statement]:
    return [
        allow(CONSUME, [names.queue_arn(queue) for queue in queues]),
        allow(["sqs:SendMessage"], [arn(names.of(queue, "DeadQueue")) for queue in queues]),
        allow(STORE, arn(names.TABLE)),
    ]


def following() -> Statement:
    return _items(["track#*", "channel#*", "group#*"])


def answering(queues: Iterable[Queue]) -> list[Statement]:
    waking = allow(["sqs:ChangeMessageVisibility"], [names.queue_arn(queue) for queue in queues])
    return [waking, _items(["handoff#*"]), reading_outputs()]


def _items(keys: list[str]) -> Statement:
    return allow(
        ["dynamodb:GetItem", "dynamodb:PutItem", "dynamodb:Query"],
        arn(names.TABLE),
        Condition={"ForAllValues:StringLike": {"dynamodb:LeadingKeys": keys}},
    )


def reading_outputs() -> Statement:
    return allow(["cloudformation:DescribeStacks"], ref("AWS::StackId"))


def scheduler_trust() -> Statement:
    return {
        "Effect": "Allow",
        "Principal": {"Service": "scheduler.amazonaws.com"},
        "Action": "sts:AssumeRole",
        "Condition": {
            "StringEquals": {
                "aws:SourceAccount": ref("AWS::AccountId"),
                "aws:SourceArn": arn(names.SCHEDULE_GROUP),
            }
        },
    }
