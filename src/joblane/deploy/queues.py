"""The template's queues, and the one policy that each of them can have."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from joblane.deploy import names, policies
from joblane.deploy.draft import KEPT, Draft, extend, listed, references, referent
from joblane.deploy.names import arn, ref
from joblane.deploy.policies import Statement
from joblane.errors import DeclarationError
from joblane.model.queue import RETENTION, Queue

#: By service, the ARNs that may send. None stands for any of this account's.
Senders = Mapping[str, list[Any]]


def add_queue(draft: Draft, queue: Queue, stack_key: Any) -> None:
    live, dead = names.of(queue), names.of(queue, "DeadQueue")
    key = names.given(queue.kms_key) if queue.kms_key else stack_key
    redrive = {"deadLetterTargetArn": arn(dead), "maxReceiveCount": queue.max_receives}
    if not queue.arn:
        own = {"VisibilityTimeout": queue.visibility, "RedrivePolicy": redrive}
        add_sqs(draft, live, "jobs", queue.fifo, key, **own)
    elif not queue.worker_only:
        draft.notes.append(
            f"Queue {queue.name} is adopted. The deploy fails unless its visibility timeout is at "
            f"least {queue.timeout} s, and SQS's default is 30 s. Set it to {queue.visibility} s; "
            "joblane check --stack reads it."
        )
    add_sqs(draft, dead, "dead letters", queue.fifo, key)


def add_sqs(draft: Draft, name: str, holds: str, fifo: bool, key: Any, **own: Any) -> None:
    # Scheduler sends no deduplication id; Joblane's own messages always carry one.
    order = {"FifoQueue": True, "ContentBasedDeduplication": True} if fifo else {}
    encrypted = {"KmsMasterKeyId": key} if key else {"SqsManagedSseEnabled": True}
    tags = {names.STACK_TAG: ref("AWS::StackName"), names.HOLDS_TAG: holds}
    tagged = {"Tags": [{"Key": tag, "Value": value} for tag, value in tags.items()]}
    properties = {**order, "MessageRetentionPeriod": RETENTION, **encrypted, **own, **tagged}
    draft.add(name, "SQS::Queue", properties, **KEPT)


def add_policy(draft: Draft, queue_id: str, senders: Senders) -> None:
    """One statement serves all of a service's senders, since a policy holds only twenty."""
    statements = [policies.https_only(arn(queue_id))]
    for service, sources in senders.items():
        condition: dict[str, Any] = {}
        if service == "s3":  # A bucket's ARN does not say whose it is.
            condition["StringEquals"] = {"aws:SourceAccount": ref("AWS::AccountId")}
        if None not in sources:
            condition["ArnEquals"] = {"aws:SourceArn": sources}
        principal = {"Service": f"{service}.amazonaws.com"}
        more = {"Principal": principal, "Condition": condition}
        statements.append(policies.allow(["sqs:SendMessage"], arn(queue_id), **more))
    policy = {"Queues": [ref(queue_id)], "PolicyDocument": policies.document(*statements)}
    # Kept, so that a queue which leaves the stack is not left open to plain HTTP.
    draft.add(f"{queue_id}Policy", "SQS::QueuePolicy", policy, **KEPT)


def merge_policies(draft: Draft, queue_ids: list[str]) -> None:
    """Fold the user's own policies for generated queues into the generated ones.

    The user's resource stays, with the same document: deleting it would clear the queue's policy.
    """
    generated = {f"{queue_id}Policy" for queue_id in queue_ids}
    twins: dict[str, str] = {}
    for name, own in draft.each("SQS::QueuePolicy", "SQS::QueueInlinePolicy"):
        targets = listed(own.get("Queues", own.get("Queue")))
        ours = [queue_id for each in targets if (queue_id := referent(each)) in queue_ids]
        if name in generated or not ours:
            continue
        for queue_id in ours:
            document = draft.properties(f"{queue_id}Policy")["PolicyDocument"]
            extend(document, "Statement", *_statements(draft, name))
            if "Condition" not in draft.resources[name]:
                extend(draft.resources[f"{queue_id}Policy"], "DependsOn", name)
        if others := [each for each in targets if referent(each) not in queue_ids]:
            own["Queues"] = others
        else:
            own.update({"Queues": targets[:1]} if "Queues" in own else {})
            twins[name] = f"{ours[0]}Policy"
    for name, twin in twins.items():
        draft.properties(name)["PolicyDocument"] = draft.properties(twin)["PolicyDocument"]
        draft.resources[name] |= KEPT
    _refuse_connectors(draft, queue_ids)


def _statements(draft: Draft, name: str) -> list[Statement]:
    document = draft.properties(name).get("PolicyDocument")
    if not (isinstance(document, dict) and "Statement" in document):
        raise DeclarationError(
            f"{name!r} would replace a generated queue's policy. Write its PolicyDocument as a "
            "mapping with a Statement, so that the two can be merged."
        )
    statements = listed(document["Statement"])
    if condition := draft.resources[name].get("Condition"):
        return [{"Fn::If": [condition, each, ref("AWS::NoValue")]} for each in statements]
    return statements


def _refuse_connectors(draft: Draft, queue_ids: list[str]) -> None:
    """SAM turns some connectors and events into queue policies, after synth."""
    for name, function in draft.each("Serverless::Function"):
        events = (each.get("Properties") or {} for each in (function.get("Events") or {}).values())
        named = references([each.get("SqsSubscription") for each in events])
        for queue_id in set(named) & set(queue_ids):
            raise DeclarationError(
                f"{name}'s SNS event would replace the policy of {queue_id}. Bind a job with on=."
            )
    links = [
        (each.get("Source", {}).get("Id"), each) for _, each in draft.each("Serverless::Connector")
    ]
    for name, _ in draft.each("SNS::Topic", "Events::Rule"):
        embedded = (draft.resources[name].get("Connectors") or {}).values()
        links += [(name, each.get("Properties", {})) for each in embedded]
    for source, connector in links:
        for to in listed(connector.get("Destination")):
            if to.get("Id") in queue_ids and draft.kind(source) in ("SNS::Topic", "Events::Rule"):
                raise DeclarationError(
                    f"The connector from {source} would replace the policy of {to['Id']}. Bind a "
                    "job with on=, or write an AWS::SQS::QueuePolicy, which is merged."
                )
