"""The IAM statements that each part needs, and no more."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from joblane.deploy import names
from joblane.deploy.names import arn, ref, sub
from joblane.model.queue import Queue

Statement = dict[str, Any]

CONSUME = [
    "sqs:ReceiveMessage",
    "sqs:DeleteMessage",
    "sqs:ChangeMessageVisibility",
    "sqs:GetQueueAttributes",
]
_PRODUCE = ["sqs:SendMessage", "sqs:GetQueueAttributes"]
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


def for_function(own: Queue, queues: Sequence[Queue]) -> list[Statement]:
    """A function may wake any queue's message, to answer its hand-off."""
    return [
        allow(CONSUME, [names.queue_arn(own)]),
        allow(["sqs:SendMessage"], [arn(names.of(own, "DeadQueue"))]),
        allow(STORE, arn(names.TABLE)),
        allow([*_PRODUCE, "sqs:ChangeMessageVisibility"], [*map(names.queue_arn, queues)]),
        *_delaying(),
    ]


def for_producer(queues: Sequence[Queue]) -> list[Statement]:
    sending = allow(_PRODUCE, [*map(names.queue_arn, queues)])
    return [sending, *_delaying(), reading_outputs(), _items(["track#*", "channel#*", "group#*"])]


def for_worker(queues: Sequence[Queue], by_tag: bool = False) -> list[Statement]:
    """`by_tag` is for when a policy has no room to name the dead-letter queues too."""
    burying = allow(["sqs:SendMessage"], [arn(names.of(queue, "DeadQueue")) for queue in queues])
    if by_tag:
        tagged = {f"aws:ResourceTag/{names.STACK_TAG}": ref("AWS::StackName")}
        burying |= {"Resource": sub(_arn("sqs", "*")), "Condition": {"StringEquals": tagged}}
    serving = allow([*CONSUME, "sqs:SendMessage"], [*map(names.queue_arn, queues)])
    return [serving, burying, allow(STORE, arn(names.TABLE)), *_delaying(), reading_outputs()]


def _delaying() -> list[Statement]:
    delays = sub(_arn("scheduler", f"schedule/${{{names.SCHEDULE_GROUP}}}/delay-*"))
    to_scheduler = {"StringEquals": {"iam:PassedToService": "scheduler.amazonaws.com"}}
    return [
        allow(["scheduler:CreateSchedule"], delays),
        allow(["iam:PassRole"], arn(names.SCHEDULER_ROLE), Condition=to_scheduler),
    ]


def _arn(service: str, resource: str) -> str:
    return f"arn:${{AWS::Partition}}:{service}:${{AWS::Region}}:${{AWS::AccountId}}:{resource}"


def answering(queues: Sequence[Queue]) -> list[Statement]:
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


def https_only(queue: Any) -> Statement:
    plain = {"Bool": {"aws:SecureTransport": "false"}}
    return allow(["sqs:*"], queue, Principal="*", Condition=plain) | {"Effect": "Deny"}


def key_policy() -> dict[str, Any]:
    """Return the policy that KMS gives a key which is declared without one."""
    account = {"AWS": sub("arn:${AWS::Partition}:iam::${AWS::AccountId}:root")}
    return document(allow(["kms:*"], "*", Principal=account))
