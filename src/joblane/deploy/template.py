"""The SAM template for a router, before the user's own files are merged in."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

from joblane.backends.aws.settings import output_name
from joblane.core.metrics import NAMESPACE, VARIABLES
from joblane.deploy import alarms, bundle, dashboard, limits, names, policies, queues, schedules
from joblane.deploy.dashboard import Metrics
from joblane.deploy.draft import KEPT, Draft
from joblane.deploy.names import arn, ref
from joblane.deploy.wiring import Wiring
from joblane.model import triggers
from joblane.model.queue import Queue
from joblane.model.registry import Registry
from joblane.model.spec import JobSpec

_POLICIES = (*policies.FOR_OTHERS, "WorkerPolicy")
_ROOM_FOR_KEYS = 600
_ROOM_FOR_SAM = 20


class Settings(NamedTuple):
    """`function` is what all functions share, `metrics` is by queue, and `key` is a KMS key."""

    function: dict[str, Any]
    metrics: dict[str, Metrics | None]
    key: Any


class Template:
    """`own` is what the user's files declare."""

    def __init__(self, registry: Registry, settings: Settings, own: Draft) -> None:
        self._settings = settings
        self.queues = sorted(registry.queues.values(), key=lambda queue: queue.name)
        self.served = [queue for queue in self.queues if not queue.worker_only]
        self._jobs = sorted(registry.jobs.values(), key=lambda spec: spec.name)
        #: What every producer needs.
        self.variables = {
            **{queue.variable(): names.queue_url(queue) for queue in self.queues},
            "JOBLANE_TABLE": ref(names.TABLE),
            "JOBLANE_SCHEDULER_GROUP": ref(names.SCHEDULE_GROUP),
            "JOBLANE_SCHEDULER_ROLE": arn(names.SCHEDULER_ROLE),
            "JOBLANE_SCHEDULER_DEAD": arn(names.UNDELIVERED),
        }
        self._triggers = registry.triggers
        self.draft = draft = Draft(self._sections(own))
        _check_jobs(registry)
        for queue in self.queues:
            queues.add_queue(draft, queue, settings.key)
            if not queue.worker_only:
                self._add_function(queue)
        for spec in self._jobs:
            schedules.add_schedules(draft, spec, registry.queues[spec.queue])
        self.wiring = Wiring(draft, registry, own)
        self._add_scheduler()
        self._add_undelivered()
        self.queue_ids = [name for name, _ in draft.each("SQS::Queue")]
        for queue_id in self.queue_ids:
            queues.add_policy(draft, queue_id, self.wiring.senders[queue_id])
        self._add_table()
        self._add_policies()
        self._add_monitoring(own)

    def _sections(self, own: Draft) -> dict[str, Any]:
        dead = {q.variable(dead=True): ref(names.of(q, "DeadQueue")) for q in self.queues}
        outputs = {
            output_name(variable): {"Description": variable, "Value": value}
            for variable, value in (self.variables | dead).items()
        }
        outputs |= self._metrics_outputs()
        functions = [names.of(queue, "Function") for queue in self.served]
        for name in (*functions, *_POLICIES, names.ALARM_TOPIC):
            outputs[name] = {"Value": ref(name)}
        given = own.document.get("Parameters", {})
        parameters: dict[str, dict[str, Any]] = {
            "AlarmEmail": {
                "Type": "String",
                "Default": "",
                "Description": "An address to notify of alarms, if any",
            },
            "LogRetentionDays": {"Type": "Number", "Default": 30},
            names.STAGE: schedules.stage_parameter(self._jobs, given.get(names.STAGE) or {}),
        }
        # A parameter that the user declares is theirs, with none of these defaults.
        parameters |= {name: {} for name in parameters if "Type" in (given.get(name) or {})}
        if names.STAGE in own.resources and "Default" in parameters[names.STAGE]:
            del parameters[names.STAGE]  # The id is taken, and no schedule needs it.
        return {
            "AWSTemplateFormatVersion": "2010-09-09",
            "Transform": [names.SAM],
            "Description": "Background jobs",
            "Parameters": parameters,
            "Conditions": {"HasAlarmEmail": {"Fn::Not": [{"Fn::Equals": [ref("AlarmEmail"), ""]}]}},
            "Resources": {},
            "Outputs": outputs,
        }

    def _metrics_outputs(self) -> dict[str, Any]:
        """Tell workers where metrics go, if that is not where they would guess."""
        by_need = sorted(self.queues, key=lambda queue: not queue.worker_only)
        usual = Metrics(NAMESPACE, ref("AWS::StackName"))
        found = next(filter(None, (self._settings.metrics[each.name] for each in by_need)), usual)
        return {
            output_name(variable): {"Description": variable, "Value": value}
            for variable, value, guess in zip(VARIABLES, found, usual, strict=True)
            if value != guess
        }

    def _add_function(self, queue: Queue) -> None:
        function, logs = names.of(queue, "Function"), names.of(queue, "Logs")
        own = [on for on, spec in self._triggers if spec.queue == queue.name]
        bound = [on[0] for on in own if getattr(on, "in_stack", False)]
        staged = names.STAGE in self.draft.document["Parameters"]
        variables = {
            **self.variables,
            queue.variable(dead=True): ref(names.of(queue, "DeadQueue")),
            **{triggers.variable(name): ref(name) for name in sorted(bound)},
            "JOBLANE_PARTIAL_BATCH": "1",
            **({"JOBLANE_STAGE": ref(names.STAGE)} if staged else {}),
            "POWERTOOLS_SERVICE_NAME": ref("AWS::StackName"),
        }
        self.draft.add(
            function,
            "Serverless::Function",
            {
                **self._settings.function,
                **({"MemorySize": queue.memory} if queue.memory else {}),
                "Timeout": queue.timeout,
                "RecursiveLoop": "Allow",
                "LoggingConfig": {"LogGroup": ref(logs)},
                "Environment": {"Variables": variables},
                "Policies": [policies.document(*policies.for_function(queue, self.queues))],
            },
            Metadata=dict(bundle.METADATA),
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
        self.draft.add(names.of(queue, "Mapping"), "Lambda::EventSourceMapping", mapping)
        self.draft.add(logs, "Logs::LogGroup", {"RetentionInDays": ref("LogRetentionDays")})

    def _add_scheduler(self) -> None:
        # Kept, since the group holds delayed jobs and the role sends them.
        self.draft.add(names.SCHEDULE_GROUP, "Scheduler::ScheduleGroup", {}, **KEPT)
        targets = [*map(names.queue_arn, self.queues), arn(names.UNDELIVERED)]
        sending = policies.document(policies.allow(["sqs:SendMessage"], targets))
        role = {
            "AssumeRolePolicyDocument": policies.document(policies.scheduler_trust()),
            "Policies": [{"PolicyName": "SendJobs", "PolicyDocument": sending}],
        }
        self.draft.add(names.SCHEDULER_ROLE, "IAM::Role", role, **KEPT)

    def _add_undelivered(self) -> None:
        for name, fifo in ((names.UNDELIVERED, False), (names.UNDELIVERED_FIFO, True)):
            if not fifo or name in self.wiring.senders:
                queues.add_sqs(self.draft, name, "undelivered events", fifo, self._settings.key)
                self._add_alarm(name.removesuffix("Events"), alarms.undelivered(name))

    def _add_table(self) -> None:
        key = {"KMSMasterKeyId": self._settings.key} if self._settings.key else {}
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
            "SSESpecification": {"SSEEnabled": True, **key},
        }
        self.draft.add(names.TABLE, "DynamoDB::Table", table, **KEPT)

    def _add_policies(self) -> None:
        working = policies.for_worker(self.queues)
        if limits.size(working) > limits.MAX_POLICY - _ROOM_FOR_KEYS:
            working = policies.for_worker(self.queues, by_tag=True)
        others = [
            (name, purpose, policies.for_others(name, self.queues))
            for name, purpose in policies.FOR_OTHERS.items()
        ]
        for name, purpose, statements in (*others, ("WorkerPolicy", "Run jobs", working)):
            policy = {"Description": purpose, "PolicyDocument": policies.document(*statements)}
            self.draft.add(name, "IAM::ManagedPolicy", policy)

    def _add_monitoring(self, own: Draft) -> None:
        draft, metrics = self.draft, self._settings.metrics
        draft.add(names.ALARM_TOPIC, "SNS::Topic", {})
        email = {
            "TopicArn": ref(names.ALARM_TOPIC),
            "Protocol": "email",
            "Endpoint": ref("AlarmEmail"),
        }
        draft.add("AlarmSubscription", "SNS::Subscription", email, Condition="HasAlarmEmail")
        for queue in self.queues:
            self._add_alarm(names.of(queue, "Dead"), alarms.dead_letters(queue))
            self._add_alarm(names.of(queue, "Backlog"), alarms.backlog(queue))
        for queue in self.served:
            self._add_alarm(names.of(queue, "Errors"), alarms.function_errors(queue))
            self._add_alarm(names.of(queue, "Throttled"), alarms.throttles(queue))
            counting = alarms.load_failure_filter(ref(names.of(queue, "Logs")), "Text")
            draft.add(names.of(queue, "LoadFailures"), "Logs::MetricFilter", counting)
        if self.served:
            self._add_alarm("LoadFailure", alarms.load_failures())
        watched = [(spec, found) for spec in self._jobs if (found := metrics[spec.queue])]
        for spec, found in watched:
            self._add_silence_alarm(spec, found)
        self._add_failure_alarms(watched, limits.count_resources(own))
        first = next(filter(None, metrics.values()), None)
        draft.add("Dashboard", "CloudWatch::Dashboard", dashboard.dashboard(self.queues, first))

    def _add_failure_alarms(self, jobs: list[tuple[JobSpec, Metrics]], own_resources: int) -> None:
        # SAM expands what it is given by more than can be counted here, so leave it room.
        taken = limits.count_resources(self.draft) + 2 * own_resources + 3 * len(self.served)
        if jobs and taken + len(jobs) > limits.MAX_RESOURCES - _ROOM_FOR_SAM:
            self._add_alarm("FailingJobs", alarms.any_failing(jobs[0][1]))
            return
        numbers: Counter[str] = Counter()  # Names such as a_b and a.b have one logical id.
        for spec, metrics in jobs:
            numbers[name := names.pascal(spec.name)] += 1
            alarm = alarms.failing(spec.name, metrics)
            self._add_alarm(names.numbered(name, "Failing", numbers[name]), alarm)

    def _add_silence_alarm(self, spec: JobSpec, metrics: Metrics) -> None:
        name = f"{names.pascal(spec.name)}Stopped"
        everywhere = [table for table in spec.timetables if not table.stages]
        staged = [table for table in spec.timetables if table.stages]
        if alarm := alarms.silence(spec.name, everywhere, metrics):
            self._add_alarm(name, alarm)
        elif alarm := alarms.silence(spec.name, staged, metrics):
            self._add_alarm(name, alarm)
            stages = schedules.in_stages(sorted({each for t in staged for each in t.stages}))
            condition = self.draft.add_condition(f"{name}IsOn", stages)
            self.draft.resources[f"{name}Alarm"]["Condition"] = condition

    def _add_alarm(self, name: str, alarm: alarms.Alarm) -> None:
        self.draft.add(f"{name}Alarm", "CloudWatch::Alarm", alarm)


def _check_jobs(registry: Registry) -> None:
    """Find here what would otherwise fail after a deploy."""
    for queue in registry.queues.values():
        if queue.default_job:
            registry.find(queue.default_job)
    for name in registry.settings:
        if not registry.find(name).is_class:
            raise registry.find(name).error("it has settings, which only a class job takes")
    for spec in registry.jobs.values():
        spec.signature  # noqa: B018
        if spec.retry.attempts >= (most := registry.queues[spec.queue].max_receives):
            raise spec.error(
                f"SQS moves a message to the dead letters after {most} receives, "
                f"so allow fewer than {spec.retry.attempts} attempts"
            )
