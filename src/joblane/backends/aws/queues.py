"""The queues, in SQS, with Scheduler for long delays."""

from __future__ import annotations

import base64
import contextlib
import math
import re
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from joblane.backends.aws.clients import WIDTH, Clients, ServiceError
from joblane.backends.aws.settings import Settings
from joblane.backends.aws.store import DynamoStore
from joblane.core import metrics
from joblane.core.ports import Address, Depth, Outgoing, Record, Rejection, Store
from joblane.errors import BackendError, ConfigurationError, JoblaneError
from joblane.model.message import MAX_SCHEDULER_INPUT, for_scheduler, format_time, new_id
from joblane.model.queue import MAX_DELAY, MAX_ENTRIES
from joblane.process.threads import spawn

#: How long background work waits for more to share its calls.
_LINGER = 0.025
_DEPTHS = [f"ApproximateNumberOfMessages{kind}" for kind in ("", "NotVisible", "Delayed")]
_SYSTEM = ["ApproximateReceiveCount", "SentTimestamp", "MessageGroupId", "AWSTraceHeader"]
_REGION = re.compile(r"https://sqs\.([a-z0-9-]+)\.amazonaws\.")


class AwsBackend:
    width = WIDTH

    def __init__(
        self, stack: str | None = None, profile: str | None = None, region: str | None = None
    ) -> None:
        self.clients = Clients(profile, region)
        self.settings = Settings(self.clients, stack)
        self._arns: dict[str, str] = {}

    @property
    def store(self) -> Store | None:
        table = self.settings.get("JOBLANE_TABLE")
        return DynamoStore(self.clients, table) if table else None

    @property
    def stage(self) -> str | None:
        return self.settings.stage

    def metrics_variables(self) -> dict[str, str]:
        if not (stack := self.settings.stack):
            return {}
        # The stack may be named by its ARN. Its name is the service, unless its outputs differ.
        found = {"POWERTOOLS_SERVICE_NAME": stack.split("/")[1] if "/" in stack else stack}
        with contextlib.suppress(BackendError):
            found |= {name: text for name in metrics.VARIABLES if (text := self.settings.get(name))}
        return found

    def settle_in(self) -> None:
        self.clients.take_shortcuts()

    def soon(self, work: Callable[[], None]) -> None:
        def linger() -> None:
            time.sleep(_LINGER)
            work()

        spawn(linger)

    def url(self, address: Address) -> str:
        variable = address.queue.variable(address.dead)
        adopted = None if address.dead or self.settings.get(variable) else address.queue.arn
        if (arn := address.arn or adopted) is None:
            url = self.settings.require(variable)
            if url.endswith(".fifo") != address.queue.fifo:
                raise ConfigurationError(
                    f"{variable} does not match {address.queue!r}: only one of them is FIFO."
                )
            return url
        # A receipt is good only at the queue that gave it.
        known = self.settings.get(variable)
        return known if known and known.endswith(f"/{arn.rpartition(':')[2]}") else self.url_of(arn)

    def url_of(self, arn: str) -> str:
        *_, region, account, name = arn.split(":")
        return f"{self.clients.client('sqs', region).meta.endpoint_url}/{account}/{name}"

    def attributes(self, url: str) -> dict[str, str]:
        return dict(self.call("get_queue_attributes", url, AttributeNames=["All"])["Attributes"])

    def arn(self, url: str) -> str:
        if url not in self._arns:
            answer = self.call("get_queue_attributes", url, AttributeNames=["QueueArn"])
            self._arns[url] = answer["Attributes"]["QueueArn"]
        return self._arns[url]

    def send(self, to: Address, messages: Sequence[Outgoing]) -> dict[int, Rejection]:
        url = self.url(to)
        rejected: dict[int, Rejection] = {}
        entries, scheduled = [], False
        for index, message in enumerate(messages):
            try:
                if message.delay > MAX_DELAY and self._schedule(url, message):
                    scheduled = True
                else:
                    entries.append(_entry(index, message))
            except JoblaneError as error:
                rejected[index] = Rejection(str(error), not isinstance(error, ConfigurationError))
        try:
            return rejected | self._batch("send_message_batch", url, entries)
        except JoblaneError as error:
            if not scheduled:
                raise
            return rejected | {int(entry["Id"]): Rejection(str(error), True) for entry in entries}

    def receive(
        self, source: Address, limit: int, wait: float = 0, visibility: int | None = None
    ) -> list[Record]:
        answer = self.call(
            "receive_message",
            self.url(source),
            MaxNumberOfMessages=min(limit, MAX_ENTRIES),
            WaitTimeSeconds=math.ceil(wait),
            MessageSystemAttributeNames=_SYSTEM,
            MessageAttributeNames=["All"],
            **({} if visibility is None else {"VisibilityTimeout": visibility}),
        )
        return [_record(message) for message in answer.get("Messages") or ()]

    def delete(self, source: Address, receipts: Sequence[str]) -> dict[int, Rejection]:
        entries = [{"Id": str(n), "ReceiptHandle": each} for n, each in enumerate(receipts)]
        return self._batch("delete_message_batch", self.url(source), entries)

    def hide(self, source: Address, changes: Sequence[tuple[str, int]]) -> dict[int, Rejection]:
        entries = [
            {"Id": str(index), "ReceiptHandle": receipt, "VisibilityTimeout": seconds}
            for index, (receipt, seconds) in enumerate(changes)
        ]
        return self._batch("change_message_visibility_batch", self.url(source), entries)

    def depth(self, of: Address) -> Depth:
        answer = self.call("get_queue_attributes", self.url(of), AttributeNames=_DEPTHS)
        return Depth(*(int(answer["Attributes"].get(name, 0)) for name in _DEPTHS))

    def oldest_age(self, of: Address) -> float | None:
        # From CloudWatch, a minute or two behind: looking at a message would spend a receive.
        url, now = self.url(of), time.time()
        answer = self.clients.call(
            "cloudwatch",
            "get_metric_statistics",
            _region(url),
            Namespace="AWS/SQS",
            MetricName="ApproximateAgeOfOldestMessage",
            Dimensions=[{"Name": "QueueName", "Value": url.rpartition("/")[2]}],
            StartTime=format_time(now - 600),
            EndTime=format_time(now),
            Period=60,
            Statistics=["Maximum"],
        )
        points = sorted(answer.get("Datapoints", ()), key=lambda point: point["Timestamp"])
        return float(points[-1]["Maximum"]) if points else None

    def visibility(self, of: Address) -> int:
        answer = self.call(
            "get_queue_attributes", self.url(of), AttributeNames=["VisibilityTimeout"]
        )
        return int(answer["Attributes"]["VisibilityTimeout"])

    def call(self, operation: str, url: str, **parameters: Any) -> Any:
        return self.clients.call("sqs", operation, _region(url), QueueUrl=url, **parameters)

    def _batch(self, operation: str, url: str, entries: list[Any]) -> dict[int, Rejection]:
        if not entries:
            return {}
        answer = self.call(operation, url, Entries=entries)
        accepted = {each["Id"] for each in answer.get("Successful") or ()}
        failed = {each["Id"]: each for each in answer.get("Failed") or ()}
        return {
            int(entry["Id"]): _rejection(failed.get(entry["Id"], {}))
            for entry in entries
            if entry["Id"] not in accepted
        }

    def _schedule(self, url: str, message: Outgoing) -> bool:
        """Hand a long delay to Scheduler. SQS relays the message where that is not set up, or
        where it has attributes, which Scheduler cannot carry."""
        role = self.settings.get("JOBLANE_SCHEDULER_ROLE")
        body = for_scheduler(message.body)
        if not role or message.attributes or len(body.encode()) > MAX_SCHEDULER_INPUT:
            return False
        target: dict[str, Any] = {
            "Arn": self.arn(url),
            "RoleArn": role,
            "Input": body,
            "RetryPolicy": {"MaximumEventAgeInSeconds": 86_400, "MaximumRetryAttempts": 185},
        }
        # No group: Scheduler documents one only for FIFO queues, which take no delay.
        if dead := self.settings.get("JOBLANE_SCHEDULER_DEAD"):
            target["DeadLetterConfig"] = {"Arn": dead}
        when = format_time(math.ceil(time.time() + message.delay)).removesuffix("Z")
        try:
            self.clients.call(
                "scheduler",
                "create_schedule",
                _region(url),
                Name=f"delay-{new_id()}",
                GroupName=self.settings.get("JOBLANE_SCHEDULER_GROUP") or "default",
                ScheduleExpression=f"at({when})",
                ScheduleExpressionTimezone="UTC",
                FlexibleTimeWindow={"Mode": "OFF"},
                ActionAfterCompletion="DELETE",
                Target=target,
            )
        except ServiceError as error:
            if error.code != "ConflictException":  # A retried call met its own schedule.
                raise
        return True


def _region(url: str) -> str | None:
    match = _REGION.match(url)
    return match[1] if match else None


def _rejection(failure: Mapping[str, Any]) -> Rejection:
    code = failure.get("Code") or "NoAnswer"
    return Rejection(
        f"SQS refused it: {code}.", not failure.get("SenderFault") or "Throttl" in code
    )


def _entry(index: int, message: Outgoing) -> dict[str, Any]:
    entry: dict[str, Any] = {"Id": str(index), "MessageBody": message.body}
    if message.delay:
        entry["DelaySeconds"] = min(math.ceil(message.delay), MAX_DELAY)
    if message.group:
        entry["MessageGroupId"] = message.group
    if message.dedup:
        entry["MessageDeduplicationId"] = message.dedup
    if message.trace:
        header = {"DataType": "String", "StringValue": message.trace}
        entry["MessageSystemAttributes"] = {"AWSTraceHeader": header}
    if message.attributes:
        entry["MessageAttributes"] = {
            name: {"DataType": each["dataType"], "StringValue": each["stringValue"]}
            if "stringValue" in each
            else {
                "DataType": each["dataType"],
                "BinaryValue": base64.b64decode(each["binaryValue"]),
            }
            for name, each in message.attributes.items()
        }
    return entry


def _record(message: Mapping[str, Any]) -> Record:
    return {
        "messageId": message["MessageId"],
        "receiptHandle": message["ReceiptHandle"],
        "body": message["Body"],
        "attributes": message.get("Attributes") or {},
        "messageAttributes": {
            name: {"dataType": each["DataType"], "stringValue": each["StringValue"]}
            if "StringValue" in each
            else {
                "dataType": each["DataType"],
                "binaryValue": each["BinaryValue"],
            }
            for name, each in (message.get("MessageAttributes") or {}).items()
        },
    }
