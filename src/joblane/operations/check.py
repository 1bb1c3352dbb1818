"""Holding the code against infrastructure that somebody else wrote."""

from __future__ import annotations

from joblane.declarations.queue import MIN_RECEIVES, RETENTION, Queue
from joblane.declarations.registry import Registry
from joblane.declarations.values import DAY
from joblane.infra import policies
from joblane.operations.check_schedules import check_schedules
from joblane.operations.deployment import Consumer, Deployment, is_on
from joblane.operations.finding import Finding
from joblane.operations.grants import Grants


def check(registry: Registry, deployment: Deployment) -> list[Finding]:
    findings: list[Finding] = []
    for queue in registry.queues.values():
        findings += _QueueCheck(registry, deployment, queue).run()
    for spec in registry.jobs.values():
        found = deployment.find_queue(registry.queues[spec.queue], len(registry.queues) == 1)
        findings += check_schedules(spec, deployment, found)
    return list(dict.fromkeys(findings))


class _QueueCheck:
    def __init__(self, registry: Registry, deployment: Deployment, queue: Queue) -> None:
        self._deployment, self._queue = deployment, queue
        self._jobs = [spec for spec in registry.jobs.values() if spec.queue == queue.name]
        self._id = deployment.find_queue(queue, only_one=len(registry.queues) == 1) or ""
        self._own = deployment.properties(self._id)
        self._found: list[Finding] = []

    def run(self) -> list[Finding]:
        queue, consumers = self._queue, self._deployment.consumers(self._id)
        if not self._id:
            self._say(
                "No queue was found for it, so its jobs have nowhere to go.",
                f"Add one, and point {queue.variable()} at it.",
            )
            return self._found
        if self._id in self._deployment.resources:
            self._check_queue()
        if not queue.worker_only and not any(is_on(each.mapping) for each in consumers):
            self._say(
                "No enabled mapping reads it, so jobs wait until they expire.",
                "Add an event source mapping, or declare the queue worker_only.",
            )
        for consumer in consumers:
            self._check_mapping(consumer)
            if consumer.function:
                self._check_function(consumer)
                self._check_variables(consumer)
                self._check_permissions(consumer)
            else:
                self._say(
                    "Its function is defined elsewhere, so it is unchecked.",
                    "Check the live resources.",
                    serious=False,
                )
        return self._found

    def _say(self, problem: str, fix: str, serious: bool = True) -> None:
        level = "error" if serious else "warning"
        self._found.append(Finding(level, f"queue {self._queue.name}", problem, fix))

    def _check_queue(self) -> None:
        number, redrive = self._deployment.number, self._deployment.redrive(self._id)
        if (str(self._own.get("FifoQueue")).lower() == "true") != self._queue.fifo:
            self._say(
                "Only one of the code and the queue is FIFO, so enqueues are refused.",
                "Make Queue(fifo=) and FifoQueue agree.",
            )
        attempts = max((spec.retry.attempts for spec in self._jobs), default=1)
        receives = number(redrive.get("maxReceiveCount"), 10)
        if not redrive:
            self._say(
                "It has no dead-letter queue, so a message that cannot be settled comes back until "
                "it expires.",
                "Add a RedrivePolicy.",
            )
        elif receives is not None and receives < max(MIN_RECEIVES, attempts + 1):
            self._say(
                f"maxReceiveCount is {receives:g}. Throttles and waits spend receives, so SQS can "
                f"dead-letter a job before its {attempts} attempts.",
                f"Set maxReceiveCount to {max(self._queue.max_receives, attempts + 1)}.",
                serious=receives < 2 * attempts,
            )
        retention = number(self._own.get("MessageRetentionPeriod"), 4 * DAY)
        waits = [sum(map(spec.retry.wait, range(1, spec.retry.attempts))) for spec in self._jobs]
        needed = min(max(waits, default=0) + attempts * self._queue.timeout, RETENTION)
        if retention is not None and retention < needed:
            self._say(
                f"Its retention is {retention:g} s and retries can take {needed:g} s, so SQS "
                "deletes jobs that are waiting.",
                f"Set MessageRetentionPeriod to {RETENTION}.",
            )

    def _check_mapping(self, consumer: Consumer) -> None:
        mapping = consumer.mapping
        if "ReportBatchItemFailures" not in (mapping.get("FunctionResponseTypes") or ()):
            self._say(
                "Its mapping lacks ReportBatchItemFailures, so Lambda deletes messages whose jobs "
                "failed.",
                "Set FunctionResponseTypes: [ReportBatchItemFailures].",
            )
        if (mapping.get("FilterCriteria") or {}).get("Filters"):
            self._say(
                "Its mapping has filters, and Lambda deletes every message that they do not match.",
                "Remove FilterCriteria.",
            )

    def _check_function(self, consumer: Consumer) -> None:
        number, function = self._deployment.number, consumer.function
        timeout = number(function.get("Timeout"), 3)
        window = number(consumer.mapping.get("MaximumBatchingWindowInSeconds"), 0) or 0
        visibility = number(
            self._own.get("VisibilityTimeout"),
            30 if self._own or self._id in self._deployment.resources else None,
        )
        if timeout and visibility is not None and visibility < 6 * timeout + window:
            self._say(
                f"Its visibility timeout is {visibility:g} s for a function timeout of {timeout:g} "
                "s, so a slow or throttled batch is delivered twice.",
                f"Set VisibilityTimeout to at least {6 * timeout + window:g}.",
            )
        if longer := [s.name for s in self._jobs if timeout and (s.timeout or 0) > timeout]:
            self._say(
                f"The function's timeout is {timeout:g} s, so {longer[0]} is stopped before its "
                "own.",
                "Raise Timeout.",
                serious=False,
            )
        reserved = number(function.get("ReservedConcurrentExecutions"), None)
        shares = [
            number((each.mapping.get("ScalingConfig") or {}).get("MaximumConcurrency"), 1250) or 0
            for _, each in self._deployment.mappings()
            if each.name == consumer.name
        ]
        if reserved is not None and reserved < sum(shares):
            self._say(
                f"The function's reserved concurrency is {reserved:g} and its mappings can ask for "
                f"{sum(shares):g}, so batches are throttled and wait out their visibility.",
                "Set ScalingConfig.MaximumConcurrency so that the mappings' sum fits, or reserve "
                "more.",
            )
        if function.get("RecursiveLoop") != "Allow":
            self._say(
                "Lambda stops chains and snoozes after about 16 hops.",
                "Set RecursiveLoop: Allow; Joblane has its own limit.",
                serious=False,
            )

    def _check_variables(self, consumer: Consumer) -> None:
        queue, variables = self._queue, consumer.variables
        needs_table = any(s.once or s.limit or s.track or s.timetables for s in self._jobs)
        wanted = {
            queue.variable(): ("jobs cannot enqueue to this queue", "its URL", True),
            queue.variable(dead=True): (
                "dead letters wait for SQS's redrive, and have no reason",
                "the dead-letter queue's URL",
                True,
            ),
            "JOBLANE_TABLE": (
                "receives count as attempts, and once=, limit=, track= and ticks lack their "
                "records",
                "a table with the string keys pk and sk",
                needs_table,
            ),
        }
        for name, (harm, value, serious) in wanted.items():
            found = self._deployment.variable(consumer, name)
            if not found:
                self._say(f"The function lacks {name}, so {harm}.", f"Set it to {value}.", serious)
            elif name != "JOBLANE_TABLE" and isinstance(found, dict) and "'Arn'" in str(found):
                self._say(f"{name} is an ARN, so {harm}.", f"Set it to {value}.")
        if str(variables.get("JOBLANE_PARTIAL_BATCH")).lower() not in ("1", "true"):
            self._say(
                "The function lacks JOBLANE_PARTIAL_BATCH, so one failed job fails its invocation.",
                "Set it to 1, once the mapping reports item failures.",
            )

    def _check_permissions(self, consumer: Consumer) -> None:
        deployment = self._deployment
        grants = Grants(deployment, consumer)
        dead = deployment.target(deployment.variable(consumer, self._queue.variable(dead=True)))
        needs = [
            (
                [*policies.CONSUME, "sqs:SendMessage"],
                self._id,
                "the queue",
                "backoff, snoozes or polling fail",
            ),
            (
                ["sqs:SendMessage"],
                dead or deployment.dead_letter_queue(self._id),
                "the dead-letter queue",
                "dead letters lose their reasons",
            ),
            (
                policies.STORE,
                deployment.target(deployment.variable(consumer, "JOBLANE_TABLE")),
                "the table",
                "retries stall",
            ),
        ]
        if "JOBLANE_STACK" in consumer.variables:
            needs.append((["cloudformation:DescribeStacks"], "*", "its stack", "it finds no queue"))
        for actions, resource, what, harm in needs:
            if missing := [
                each for each in actions if resource and not grants.allows(each, resource)
            ]:
                if not grants.known:
                    self._say(
                        "The function's role could not be read whole, so its permissions are "
                        "unchecked.",
                        "Check the live resources, with credentials that can read IAM.",
                        serious=False,
                    )
                    return
                self._say(
                    f"The function may not {', '.join(missing)} on {what}, so {harm}.",
                    "Allow that in its role.",
                )
