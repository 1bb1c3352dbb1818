"""The rules, subscriptions and queue policies for jobs that are bound with `on=`."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Any
from urllib.parse import quote_plus

from joblane.declarations.errors import suggest
from joblane.declarations.queue import Queue
from joblane.declarations.registry import Registry
from joblane.declarations.spec import JobSpec
from joblane.declarations.triggers import S3, EventBridge, Sns
from joblane.infra import names, policies
from joblane.infra.names import arn, ref, sub
from joblane.infra.overlays import merge

if TYPE_CHECKING:
    from joblane.infra.template import Template

_DETAIL_TYPES = {"ObjectCreated": "Object Created", "ObjectRemoved": "Object Deleted"}


class Wiring:
    def __init__(self, template: Template, registry: Registry) -> None:
        self._template = template
        self._senders: dict[str, list[policies.Statement]] = defaultdict(list)
        self._in_stack: list[tuple[JobSpec, Sns | S3, Queue]] = []
        numbers: Counter[str] = Counter()
        for trigger, spec in sorted(registry.triggers, key=lambda pair: pair[1].name):
            queue = registry.queues[spec.queue]
            if queue.arn:
                continue  # Its owner wires it; a policy from here would replace theirs.
            numbers[spec.name] += 1
            name = names.numbered(spec.name, "Trigger", numbers[spec.name])
            if isinstance(trigger, EventBridge):
                detail = {"detail-type": [trigger.detail_type]} if trigger.detail_type else {}
                self._add_rule(name, queue, trigger.bus, {"source": [trigger.source], **detail})
                continue
            if trigger.in_stack:
                self._in_stack.append((spec, trigger, queue))
            if isinstance(trigger, Sns):
                self._subscribe(name, queue, trigger)
            else:
                self._notify(name, queue, trigger)
        for queue_id, statements in self._senders.items():
            policy = {"Queues": [ref(queue_id)], "PolicyDocument": policies.document(*statements)}
            template.add(f"{queue_id}Policy", "SQS::QueuePolicy", policy)

    def connect(self, resources: dict[str, Any]) -> None:
        """Reach the topics and buckets that the user's own files declare."""
        for spec, trigger, queue in self._in_stack:
            name, kind = (
                trigger[0],
                "AWS::S3::Bucket" if isinstance(trigger, S3) else "AWS::SNS::Topic",
            )
            known = [key for key, each in resources.items() if each["Type"] == kind]
            if name not in known:
                raise spec.error(
                    f"infra/*.yaml declares no {kind} {name!r}. {suggest(name, known)}"
                )
            if isinstance(trigger, S3):
                _add_notifications(resources[name], trigger, queue)

    def _add_rule(self, name: str, queue: Queue, bus: str, pattern: dict[str, Any]) -> None:
        target = {
            "Id": "Queue",
            "Arn": arn(names.of(queue)),
            "DeadLetterConfig": {"Arn": arn(names.UNDELIVERED)},
            **({"SqsParameters": {"MessageGroupId": name[:100]}} if queue.fifo else {}),
        }
        rule = {"EventBusName": bus, "EventPattern": pattern, "Targets": [target]}
        self._template.add(name, "Events::Rule", rule)
        for queue_id in (names.of(queue), names.UNDELIVERED):
            self._admit(queue_id, "events", {"ArnEquals": {"aws:SourceArn": arn(name)}})

    def _subscribe(self, name: str, queue: Queue, trigger: Sns) -> None:
        topic = ref(trigger.topic) if trigger.in_stack else trigger.topic
        subscription = {
            "TopicArn": topic,
            "Protocol": "sqs",
            "Endpoint": arn(names.of(queue)),
            "RawMessageDelivery": trigger.raw,
        }
        if not trigger.in_stack:
            subscription["Region"] = trigger.topic.split(":")[3]
        # A FIFO topic would need a FIFO queue for what it cannot deliver.
        spare = names.of(queue, "DeadQueue") if queue.fifo else names.UNDELIVERED
        if queue.fifo or not trigger.topic.endswith(".fifo"):
            subscription["RedrivePolicy"] = {"deadLetterTargetArn": arn(spare)}
        waits = [f"{names.of(queue)}Policy"]
        self._template.add(name, "SNS::Subscription", subscription, DependsOn=waits)
        for queue_id in (names.of(queue), spare):
            self._admit(queue_id, "sns", {"ArnEquals": {"aws:SourceArn": topic}})

    def _notify(self, name: str, queue: Queue, trigger: S3) -> None:
        condition: dict[str, Any] = {"StringEquals": {"aws:SourceAccount": ref("AWS::AccountId")}}
        # Naming a bucket of this stack would make it and the policy wait for each other.
        if not trigger.in_stack:
            bucket = sub(f"arn:${{AWS::Partition}}:s3:::{trigger.bucket}")
            condition["ArnEquals"] = {"aws:SourceArn": bucket}
            # CloudFormation cannot change a bucket that it does not own, so a rule serves it.
            detail: dict[str, Any] = {"bucket": {"name": [trigger.bucket]}}
            if trigger.prefix or trigger.suffix:
                detail["object"] = {"key": [{"wildcard": f"{trigger.prefix}*{trigger.suffix}"}]}
            kinds = [_DETAIL_TYPES[event] for event in trigger.events]
            pattern = {"source": ["aws.s3"], "detail-type": kinds, "detail": detail}
            self._add_rule(name, queue, "default", pattern)
        self._admit(names.of(queue), "s3", condition)

    def _admit(self, queue_id: str, service: str, condition: dict[str, Any]) -> None:
        principal = {"Service": f"{service}.amazonaws.com"}
        statement = policies.allow(
            ["sqs:SendMessage"], arn(queue_id), Principal=principal, Condition=condition
        )
        if statement not in self._senders[queue_id]:
            self._senders[queue_id].append(statement)


def _add_notifications(bucket: dict[str, Any], trigger: S3, queue: Queue) -> None:
    parts = {"prefix": trigger.prefix, "suffix": trigger.suffix}
    # S3 wants these encoded as it encodes keys.
    rules = [{"Name": part, "Value": quote_plus(text, "/")} for part, text in parts.items() if text]
    filtered = {"Filter": {"S3Key": {"Rules": rules}}} if rules else {}
    wanted = [
        {"Event": f"s3:{event}:*", "Queue": arn(names.of(queue)), **filtered}
        for event in trigger.events
    ]
    if isinstance(bucket.get("DependsOn"), str):
        bucket["DependsOn"] = [bucket["DependsOn"]]
    added = {"NotificationConfiguration": {"QueueConfigurations": wanted}}
    merge(bucket, {"DependsOn": [f"{names.of(queue)}Policy"], "Properties": added})
