"""The SAM template for a router, as plain data."""

from __future__ import annotations

import json
from typing import Any

from joblane.backends.aws.settings import output_name
from joblane.declarations import triggers
from joblane.declarations.errors import DeclarationError, InvalidDataError
from joblane.declarations.message import MAX_SCHEDULER_INPUT, SCHEDULED_TIME, encode, for_scheduler
from joblane.declarations.queue import RETENTION, Queue
from joblane.declarations.registry import Registry
from joblane.declarations.schedule import Timetable
from joblane.declarations.spec import JobSpec
from joblane.declarations.values import DAY
from joblane.infra import monitoring, names, policies
from joblane.infra.names import arn, ref
from joblane.infra.wiring import Wiring

BUNDLE = "infra/bundle"
_KEPT = {"DeletionPolicy": "Retain", "UpdateReplacePolicy": "Retain"}


class Template:
    """`function` holds the properties that all functions share."""

    def __init__(
        self, registry: Registry, function: dict[str, Any], metrics: monitoring.Metrics | None
    ) -> None:
        self._function = function
        self._queues = sorted(registry.queues.values(), key=lambda queue: queue.name)
        self._jobs = sorted(registry.jobs.values(), key=lambda spec: spec.name)
        self.resources: dict[str, Any] = {}
        self._variables = {
            **{queue.variable(): names.queue_url(queue) for queue in self._queues},
            "JOBLANE_TABLE": ref(names.TABLE),
            "JOBLANE_SCHEDULER_GROUP": ref(names.SCHEDULE_GROUP),
            "JOBLANE_SCHEDULER_ROLE": arn(names.SCHEDULER_ROLE),
            "JOBLANE_SCHEDULER_DEAD": arn(names.UNDELIVERED),
        }
        local = [on[0] for on, _ in registry.triggers if getattr(on, "in_stack", False)]
        self._references = {triggers.variable(name): ref(name) for name in sorted(local)}
        for queue in self._queues:
            if queue.default_job:
                registry.find(queue.default_job)
            self._add_queue(queue)
            if not queue.worker_only:
                self._add_function(queue)
        for name in registry.settings:
            if not registry.find(name).is_class:
                raise registry.find(name).error("it has settings, which only a class job takes")
        for spec in self._jobs:
            self._add_job(spec, registry.queues[spec.queue])
        self.wiring = Wiring(self, registry)
        self._add_scheduler()
        self._add_shared()
        self._add_monitoring(metrics)

    def document(self) -> dict[str, Any]:
        dead = {q.variable(dead=True): ref(names.of(q, "DeadQueue")) for q in self._queues}
        outputs = {
            output_name(variable): {"Description": variable, "Value": value}
            for variable, value in (self._variables | dead).items()
        }
        functions = [names.of(q, "Function") for q in self._queues if not q.worker_only]
        for name in (
            *functions,
            "ProducerPolicy",
            "WorkerPolicy",
            "HandOffPolicy",
            names.ALARM_TOPIC,
        ):
            outputs[name] = {"Value": ref(name)}
        return {
            "AWSTemplateFormatVersion": "2010-09-09",
            "Transform": ["AWS::Serverless-2016-10-31"],
            "Description": "Background jobs",
            "Parameters": {
                "AlarmEmail": {
                    "Type": "String",
                    "Default": "",
                    "Description": "An address to notify of alarms, if any",
                },
                "LogRetentionDays": {"Type": "Number", "Default": 30},
            },
            "Conditions": {"HasAlarmEmail": {"Fn::Not": [{"Fn::Equals": [ref("AlarmEmail"), ""]}]}},
            "Resources": self.resources,
            "Outputs": outputs,
        }

    def add(self, name: str, kind: str, properties: dict[str, Any], **attributes: Any) -> None:
        if name in self.resources:
            raise DeclarationError(
                f"Two queues or jobs both need the logical id {name!r}; rename one of them."
            )
        self.resources[name] = {"Type": f"AWS::{kind}", **attributes}
        if properties:
            self.resources[name]["Properties"] = properties

    def _add_sqs(self, name: str, fifo: bool, **properties: Any) -> None:
        # Scheduler sends no deduplication id; Joblane's own messages always carry one.
        order = {"FifoQueue": True, "ContentBasedDeduplication": True} if fifo else {}
        kept = {"MessageRetentionPeriod": RETENTION, "SqsManagedSseEnabled": True}
        self.add(name, "SQS::Queue", order | kept | properties, **_KEPT)

    def _add_queue(self, queue: Queue) -> None:
        live, dead = names.of(queue), names.of(queue, "DeadQueue")
        redrive = {"deadLetterTargetArn": arn(dead), "maxReceiveCount": queue.max_receives}
        if not queue.arn:
            self._add_sqs(
                live, queue.fifo, VisibilityTimeout=queue.visibility, RedrivePolicy=redrive
            )
        self._add_sqs(dead, queue.fifo)

    def _add_function(self, queue: Queue) -> None:
        function, logs = names.of(queue, "Function"), names.of(queue, "Logs")
        statements = (*policies.consuming([queue]), *policies.producing(self._queues))
        variables = {
            **self._variables,
            queue.variable(dead=True): ref(names.of(queue, "DeadQueue")),
            **self._references,
            "JOBLANE_PARTIAL_BATCH": "1",
            "POWERTOOLS_SERVICE_NAME": ref("AWS::StackName"),
        }
        self.add(
            function,
            "Serverless::Function",
            {
                **self._function,
                **({"MemorySize": queue.memory} if queue.memory else {}),
                "Timeout": queue.timeout,
                "RecursiveLoop": "Allow",
                "LoggingConfig": {"LogGroup": ref(logs)},
                "Environment": {"Variables": variables},
                "Policies": [policies.document(*statements)],
            },
            Metadata={
                "BuildMethod": "makefile",
                "ProjectRootDirectory": BUNDLE,
                "ContextPath": BUNDLE,
                "WorkingDirectory": ".",
            },
        )
        # Not a SAM event, which would grant the function access to every queue in the account.
        mapping = {
            "FunctionName": ref(function),
            "EventSourceArn": names.queue_arn(queue),
            "BatchSize": queue.batch_size,
            "FunctionResponseTypes": ["ReportBatchItemFailures"],
        }
        if queue.batch_window:
            mapping["MaximumBatchingWindowInSeconds"] = queue.batch_window
        if queue.max_instances:
            mapping["ScalingConfig"] = {"MaximumConcurrency": queue.max_instances}
        self.add(names.of(queue, "Mapping"), "Lambda::EventSourceMapping", mapping)
        self.add(logs, "Logs::LogGroup", {"RetentionInDays": ref("LogRetentionDays")})

    def _add_job(self, spec: JobSpec, queue: Queue) -> None:
        spec.signature  # noqa: B018  Bad annotations fail here, and not after a deploy.
        if spec.retry.attempts >= queue.max_receives:
            raise spec.error(
                f"SQS moves a message to the dead letters after {queue.max_receives} receives, "
                f"so allow fewer than {spec.retry.attempts} attempts"
            )
        for table in spec.timetables:
            if not table.expressions:
                raise spec.error(f"Scheduler counts in whole minutes, and cannot run it {table}")
            for expression, suffix in zip(table.expressions, ("", "Weekdays"), strict=False):
                self.add(
                    names.numbered(spec.name, "Schedule", table.number) + suffix,
                    "Scheduler::Schedule",
                    {
                        "Description": f"Runs {spec.name}",
                        "GroupName": ref(names.SCHEDULE_GROUP),
                        "ScheduleExpression": expression,
                        "ScheduleExpressionTimezone": table.timezone,
                        "FlexibleTimeWindow": {"Mode": "OFF"},
                        "Target": _target(spec, table, queue),
                    },
                )

    def _add_scheduler(self) -> None:
        # Kept, since the group holds delayed jobs and the role sends them.
        self.add(names.SCHEDULE_GROUP, "Scheduler::ScheduleGroup", {}, **_KEPT)
        targets = [*map(names.queue_arn, self._queues), arn(names.UNDELIVERED)]
        sending = policies.document(policies.allow(["sqs:SendMessage"], targets))
        role = {
            "AssumeRolePolicyDocument": policies.document(policies.scheduler_trust()),
            "Policies": [{"PolicyName": "SendJobs", "PolicyDocument": sending}],
        }
        self.add(names.SCHEDULER_ROLE, "IAM::Role", role, **_KEPT)
        self._add_sqs(names.UNDELIVERED, fifo=False)

    def _add_shared(self) -> None:
        table = {
            "BillingMode": "PAY_PER_REQUEST",
            "AttributeDefinitions": [
                {"AttributeName": name, "AttributeType": "S"} for name in ("pk", "sk")
            ],
            "KeySchema": [
                {"AttributeName": "pk", "KeyType": "HASH"},
                {"AttributeName": "sk", "KeyType": "RANGE"},
            ],
            "TimeToLiveSpecification": {"AttributeName": "expires", "Enabled": True},
            "SSESpecification": {"SSEEnabled": True},
        }
        self.add(names.TABLE, "DynamoDB::Table", table, **_KEPT)
        producing = (*policies.producing(self._queues), policies.reading_outputs())
        for name, purpose, statements in (
            ("ProducerPolicy", "Enqueue and follow jobs", (*producing, policies.following())),
            ("HandOffPolicy", "Answer jobs that were handed off", policies.answering(self._queues)),
            ("WorkerPolicy", "Run jobs", (*policies.consuming(self._queues), *producing)),
        ):
            policy = {"Description": purpose, "PolicyDocument": policies.document(*statements)}
            self.add(name, "IAM::ManagedPolicy", policy)
        self.add(names.ALARM_TOPIC, "SNS::Topic", {})
        email = {
            "TopicArn": ref(names.ALARM_TOPIC),
            "Protocol": "email",
            "Endpoint": ref("AlarmEmail"),
        }
        self.add("AlarmSubscription", "SNS::Subscription", email, Condition="HasAlarmEmail")

    def _add_monitoring(self, metrics: monitoring.Metrics | None) -> None:
        undelivered = names.name_of(names.UNDELIVERED)
        alarms = {"Undelivered": monitoring.not_empty(undelivered, "A job did not reach its queue")}
        for queue in self._queues:
            dead, text = names.queue_name(queue, dead=True), f"Queue {queue.name} has dead letters"
            alarms[names.of(queue, "Dead")] = monitoring.not_empty(dead, text)
            alarms[names.of(queue, "Backlog")] = monitoring.backlog(queue)
        for spec in self._jobs:
            if metrics and (alarm := monitoring.silence(spec, metrics)):
                alarms[f"{names.pascal(spec.name)}Stopped"] = alarm
        for name, alarm in alarms.items():
            self.add(f"{name}Alarm", "CloudWatch::Alarm", alarm)
        self.add("Dashboard", "CloudWatch::Dashboard", monitoring.dashboard(self._queues, metrics))


def _target(spec: JobSpec, table: Timetable, queue: Queue) -> dict[str, Any]:
    try:
        body = for_scheduler(encode(spec.tick(table, ""))[0])
    except InvalidDataError as error:
        raise spec.error(f"its Schedule's data does not fit. {error}") from None
    if len(body.encode()) > MAX_SCHEDULER_INPUT:
        raise spec.error("its Schedule's data is over Scheduler's limit of 256 KB")
    return {
        "Arn": names.queue_arn(queue),
        "RoleArn": arn(names.SCHEDULER_ROLE),
        # The time is the last field, and goes in after the escaping.
        "Input": body.removesuffix('""}') + json.dumps(SCHEDULED_TIME) + "}",
        "RetryPolicy": {"MaximumEventAgeInSeconds": DAY, "MaximumRetryAttempts": 185},
        "DeadLetterConfig": {"Arn": arn(names.UNDELIVERED)},
        **({"SqsParameters": {"MessageGroupId": spec.name}} if queue.fifo else {}),
    }
