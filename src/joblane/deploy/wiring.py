"""The rules, subscriptions and notifications for jobs that are bound with `on=`."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote_plus, unquote_plus

from joblane.deploy import names
from joblane.deploy.draft import Draft, branches, extend, grown, is_true, listed, referent
from joblane.deploy.names import arn, ref, sub
from joblane.errors import suggest
from joblane.model.queue import Queue
from joblane.model.registry import Registry
from joblane.model.spec import JobSpec
from joblane.model.triggers import S3, EventBridge, Sns

_DETAIL_TYPES = {"ObjectCreated": "Object Created", "ObjectRemoved": "Object Deleted"}


class Wiring:
    """`own` holds the resources that the user's files declare."""

    def __init__(self, draft: Draft, registry: Registry, own: Draft) -> None:
        self._draft, self._own = draft, own
        #: By queue and then by service, who sends to it.
        self.senders: dict[str, dict[str, list[Any]]] = defaultdict(dict)
        self._notifications: list[tuple[S3, Queue]] = []
        # An adopted queue's owner wires it; a policy from here would replace theirs.
        bound = [pair for pair in registry.triggers if not registry.queues[pair[1].queue].arn]
        self._by_rule = self._queues_that_overlap(bound)
        numbers: Counter[str] = Counter()
        for trigger, spec in sorted(registry.triggers, key=lambda pair: pair[1].name):
            if not isinstance(trigger, EventBridge) and trigger.in_stack:
                self._require(spec, trigger)
            if (trigger, spec) not in bound:
                continue
            queue = registry.queues[spec.queue]
            numbers[spec.name] += 1
            name = names.numbered(spec.name, "Trigger", numbers[spec.name])
            if isinstance(trigger, EventBridge):
                detail = {"detail-type": [trigger.detail_type]} if trigger.detail_type else {}
                self._add_rule(name, queue, trigger.bus, {"source": [trigger.source], **detail})
            elif isinstance(trigger, Sns):
                self._subscribe(name, spec, queue, trigger)
            else:
                self._notify(name, queue, trigger)

    def connect(self) -> None:
        """Change the user's buckets, once they are in the template."""
        for trigger, queue in self._notifications:
            bucket = self._draft.resources[trigger.bucket]
            added: dict[str, Any] = {"EventBridgeConfiguration": {"EventBridgeEnabled": True}}
            if queue.name not in self._by_rule:
                added = {"QueueConfigurations": _queue_configurations(trigger, queue)}
                extend(bucket, "DependsOn", f"{names.of(queue)}Policy")
            more = {"Properties": {"NotificationConfiguration": added}}
            bucket |= grown(bucket, more, f"{trigger.bucket}'s notifications")

    def _require(self, spec: JobSpec, trigger: Sns | S3) -> None:
        name, kind = trigger[0], "S3::Bucket" if isinstance(trigger, S3) else "SNS::Topic"
        if name not in (known := dict(self._own.each(kind))):
            raise spec.error(
                f"infra/*.yaml declares no AWS::{kind} {name!r}. {suggest(name, known)}"
            )

    def _queues_that_overlap(self, bound: list[tuple[Any, JobSpec]]) -> set[str]:
        """A bucket refuses two notifications for one key, so the later one goes by a rule.

        So do its queue's others, or the bucket, the policy and the rule would wait in a circle.
        """
        taken, queues = [*_own_notifications(self._own)], set()
        for trigger, spec in bound:
            if isinstance(trigger, S3) and trigger.in_stack:
                if any(map(trigger.overlaps, taken)):
                    queues.add(spec.queue)
                    self._draft.notes.append(
                        f"Job {spec.name} overlaps an earlier binding of {trigger.bucket}, so "
                        f"queue {spec.queue} gets its S3 events by rules. If it is deployed with "
                        "notifications now, uploads during this deploy can be missed."
                    )
                else:
                    taken.append(trigger)
        return queues

    def _add_rule(self, name: str, queue: Queue, bus: str, pattern: dict[str, Any]) -> None:
        target = {
            "Id": "Queue",
            "Arn": arn(names.of(queue)),
            "DeadLetterConfig": {"Arn": arn(names.UNDELIVERED)},
            **({"SqsParameters": {"MessageGroupId": name[:100]}} if queue.fifo else {}),
        }
        rule = {"EventBusName": bus, "EventPattern": pattern, "Targets": [target]}
        self._draft.add(name, "Events::Rule", rule)
        for bus_id, own in self._own.each("Events::EventBus"):
            if bus in (bus_id, own.get("Name")):
                rule["EventBusName"] = ref(bus_id)  # So that the rule waits for its bus.
        for queue_id in (names.of(queue), names.UNDELIVERED):
            self._admit(queue_id, "events", arn(name))

    def _subscribe(self, name: str, spec: JobSpec, queue: Queue, trigger: Sns) -> None:
        topic = ref(trigger.topic) if trigger.in_stack else trigger.topic
        declared = self._own.properties(trigger.topic).get("FifoTopic")
        fifo = is_true(declared) or trigger.topic.endswith(".fifo")
        if queue.fifo and not (fifo or isinstance(declared, dict)):
            raise spec.error(
                f"the standard topic {trigger.topic} cannot feed the FIFO queue {queue.name!r}; "
                "use a standard queue or a FIFO topic"
            )
        # What a topic cannot deliver needs a queue of the topic's own kind, in its own region.
        undelivered = names.UNDELIVERED_FIFO if fifo else names.UNDELIVERED
        spare = names.of(queue, "DeadQueue") if queue.fifo else undelivered
        redrive: dict[str, Any] = {"deadLetterTargetArn": arn(spare)}
        subscription = {
            "TopicArn": topic,
            "Protocol": "sqs",
            "Endpoint": arn(names.of(queue)),
            "RawMessageDelivery": trigger.raw,
        }
        if not trigger.in_stack:
            subscription["Region"] = region = trigger.topic.split(":")[3]
            here = {"Fn::Equals": [ref("AWS::Region"), region]}
            condition = self._draft.add_condition(f"IsIn{names.pascal(region)}", here)
            redrive = {"Fn::If": [condition, redrive, ref("AWS::NoValue")]}
        subscription["RedrivePolicy"] = redrive
        waits = [f"{queue_id}Policy" for queue_id in (names.of(queue), spare)]
        self._draft.add(name, "SNS::Subscription", subscription, DependsOn=waits)
        for queue_id in (names.of(queue), spare):
            self._admit(queue_id, "sns", topic)

    def _notify(self, name: str, queue: Queue, trigger: S3) -> None:
        if trigger.in_stack:
            self._notifications.append((trigger, queue))
        if trigger.in_stack and queue.name not in self._by_rule:
            # Naming the bucket would make it and the policy wait for each other.
            self._admit(names.of(queue), "s3", None)
            return
        # CloudFormation cannot change a bucket that it does not own, so a rule serves it.
        bucket = ref(trigger.bucket) if trigger.in_stack else trigger.bucket
        detail = {"bucket": {"name": [bucket]}, **_key_pattern(trigger)}
        kinds = [_DETAIL_TYPES[event] for event in trigger.events]
        pattern = {"source": ["aws.s3"], "detail-type": kinds, "detail": detail}
        self._add_rule(name, queue, "default", pattern)
        if not trigger.in_stack:
            self._admit(names.of(queue), "s3", sub(f"arn:${{AWS::Partition}}:s3:::{bucket}"))

    def _admit(self, queue_id: str, service: str, source: Any) -> None:
        extend(self.senders[queue_id], service, source)


def _key_pattern(trigger: S3) -> dict[str, Any]:
    """A bus takes only thirty rules with a wildcard, so use one only when nothing else will do."""
    test = _key_filter(trigger)
    if len(test) == 2:
        test = {"wildcard": f"{trigger.prefix}*{trigger.suffix}".replace("\\", "\\\\")}
    return {"object": {"key": [test]}} if test else {}


def _key_filter(trigger: S3) -> dict[str, str]:
    parts = {"prefix": trigger.prefix, "suffix": trigger.suffix}
    return {part: text for part, text in parts.items() if text}


def _queue_configurations(trigger: S3, queue: Queue) -> list[dict[str, Any]]:
    # S3 wants these encoded as it encodes keys.
    rules = [{"Name": k, "Value": quote_plus(v, "/")} for k, v in _key_filter(trigger).items()]
    filtered = {"Filter": {"S3Key": {"Rules": rules}}} if rules else {}
    return [
        {"Event": f"s3:{event}:*", "Queue": arn(names.of(queue)), **filtered}
        for event in trigger.events
    ]


def _own_notifications(own: Draft) -> Iterator[S3]:
    """Yield what the user's buckets already send, by their own properties or by SAM's events."""
    found = [
        (name, each.get("Event"), each.get("Filter"))
        for name, bucket in own.each("S3::Bucket")
        for configuration in branches(bucket.get("NotificationConfiguration"))
        for kind in ("Lambda", "Queue", "Topic")
        for listing in branches(configuration.get(f"{kind}Configurations"))
        for entry in listing
        for each in branches(entry)
    ]
    found += [
        (referent(each.get("Bucket")) or "", each.get("Events"), each.get("Filter"))
        for _, function in own.each("Serverless::Function")
        for event in (function.get("Events") or {}).values()
        if event.get("Type") == "S3" and (each := event.get("Properties"))
    ]
    for bucket, events, filtered in found:
        rules = listed((filtered or {}).get("S3Key", {}).get("Rules"))
        known = [rule for rule in rules if isinstance(rule.get("Value"), str)]
        parts = {str(rule.get("Name")).lower(): unquote_plus(rule["Value"]) for rule in known}
        kinds = [kind for kind in _DETAIL_TYPES if kind in str(events)]
        yield S3(bucket, kinds, parts.get("prefix", ""), parts.get("suffix", ""))
