"""The IAM statements that each part needs, and no more."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from joblane.core.feature import for_producers
from joblane.deploy import names
from joblane.deploy.names import arn, ref, sub
from joblane.features import FEATURES
from joblane.model.queue import Queue

Statement = dict[str, Any]

CONSUME = [
    "sqs:ReceiveMessage",
    "sqs:DeleteMessage",
    "sqs:ChangeMessageVisibility",
    "sqs:GetQueueAttributes",
]
_PRODUCE = ["sqs:SendMessage", "sqs:GetQueueAttributes"]
#: What features need on every queue.
GRANTED = sorted({action for grant in FEATURES.grants for action in grant.actions})
#: The managed policies for programs other than workers, with their purposes.
FOR_OTHERS = {grant.policy: grant.purpose for grant in (for_producers(), *FEATURES.grants)}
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
    return [
        allow(CONSUME, [names.queue_arn(own)]),
        allow(["sqs:SendMessage"], [arn(names.of(own, "DeadQueue"))]),
        allow(STORE, arn(names.TABLE)),
        allow([*_PRODUCE, *GRANTED], [*map(names.queue_arn, queues)]),
        *_delaying(),
    ]


def for_others(policy: str, queues: Sequence[Queue]) -> list[Statement]:
    """Return the statements of one of `FOR_OTHERS`, from what features say that they need."""
    grants = [grant for grant in FEATURES.grants if grant.policy == policy]
    produces = policy == for_producers().policy
    actions = [*(_PRODUCE if produces else ()), *(a for grant in grants for a in grant.actions)]
    items = sorted(item for grant in grants for item in grant.items)
    return [
        *([allow(actions, [*map(names.queue_arn, queues)])] if actions else ()),
        *(_delaying() if produces else ()),
        *([_items(items)] if items else ()),
        reading_outputs(),
    ]


def for_worker(queues: Sequence[Queue], by_tag: bool = False) -> list[Statement]:
    """`by_tag` is for when a policy has no room to name the dead-letter queues too."""
    burying = allow(["sqs:SendMessage"], [arn(names.of(queue, "DeadQueue")) for queue in queues])
    if by_tag:
        tagged = {f"aws:ResourceTag/{names.STACK_TAG}": ref("AWS::StackName")}
        burying |= {"Resource": sub(_arn("sqs", "*")), "Condition": {"StringEquals": tagged}}
    serving = allow(
        [*dict.fromkeys([*CONSUME, "sqs:SendMessage", *GRANTED])], [*map(names.queue_arn, queues)]
    )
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
