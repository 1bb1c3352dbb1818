"""Holding the code against a deployment, whether a template or a survey describes it."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from joblane.admin.check_function import LOOK_LIVE, FunctionCheck
from joblane.admin.check_schedules import check_schedules
from joblane.admin.deployment import Consumer, Deployment, is_on
from joblane.admin.finding import Finding, Report
from joblane.deploy.draft import branches, is_true
from joblane.model.queue import MIN_RECEIVES, RETENTION, Queue
from joblane.model.registry import Registry
from joblane.units import DAY


def check(
    registry: Registry,
    deployment: Deployment,
    new_queues: Collection[str] = (),
    new_jobs: Collection[str] = (),
) -> list[Finding]:
    """What is `new` has changed since the last deploy, and is not expected to be in place."""
    findings: list[Finding] = []
    ids = {name: deployment.find_queue(queue, registry) for name, queue in registry.queues.items()}
    for name, queue in registry.queues.items():
        if queue.arn or name not in new_queues:
            findings += _QueueCheck(registry, deployment, queue).run(name not in new_queues)
    for spec in registry.jobs.values():
        if spec.name not in new_jobs and spec.queue not in new_queues:
            plain = spec.queue in registry.plain
            findings += check_schedules(spec, deployment, ids[spec.queue], plain)
    return findings


def functions(registry: Registry, deployment: Deployment) -> Iterator[tuple[Queue, Consumer]]:
    """Yield each queue with the functions that are known to read it."""
    for queue in registry.queues.values():
        consumers = deployment.consumers(deployment.find_queue(queue, registry) or "")
        yield from ((queue, each) for each in consumers if each.function)


class _QueueCheck:
    def __init__(self, registry: Registry, deployment: Deployment, queue: Queue) -> None:
        self._deployment, self._queue = deployment, queue
        self._jobs = [spec for spec in registry.jobs.values() if spec.queue == queue.name]
        self._id = deployment.find_queue(queue, registry) or ""
        self._own = deployment.properties(self._id)
        self._report = Report(f"queue {queue.name}")
        self._say = self._report.add

    def run(self, deployed: bool) -> Report:
        queue, consumers = self._queue, self._deployment.consumers(self._id)
        if not self._id:
            self._say(
                "No queue was found for it, so its jobs have nowhere to go.",
                f"Add one, and point {queue.variable()} at it.",
            )
            return self._report
        if here := self._id in self._deployment.resources:
            self._check_queue()
        else:
            self._say(
                "It is defined elsewhere. Its visibility timeout should be at least "
                f"{queue.visibility} s, and below its function's timeout it fails the deploy.",
                LOOK_LIVE,
                "unchecked",
            )
        read = queue.worker_only or any(is_on(each.mapping) for each in consumers)
        if deployed and not read and (here or consumers):
            self._say(
                "No enabled mapping reads it, so jobs wait until they expire.",
                "Add an event source mapping, or declare the queue worker_only.",
            )
        function = FunctionCheck(self._deployment, queue, self._id, self._jobs, self._report)
        for consumer in consumers if deployed else ():
            self._check_mapping(consumer)
            if consumer.function:
                function.run(consumer)
            else:
                self._say("Its function is defined elsewhere.", LOOK_LIVE, "unchecked")
        return self._report

    def _check_queue(self) -> None:
        number, redrive = self._deployment.number, self._deployment.redrive(self._id)
        if is_true(self._own.get("FifoQueue")) != self._queue.fifo:
            self._say(
                "Only one of the code and the queue is FIFO, so enqueues are refused.",
                "Make Queue(fifo=) and FifoQueue agree.",
            )
        attempts = max((spec.retry.attempts for spec in self._jobs), default=1)
        receives = number(redrive.get("maxReceiveCount"), 10)
        if not redrive or self._deployment.dead_letter_queue(self._id) == self._id:
            self._say(
                "It has no dead-letter queue, so a message that cannot be settled comes back until "
                "it expires.",
                "Add a RedrivePolicy that names another queue.",
            )
        elif receives is not None and receives < max(MIN_RECEIVES, attempts + 1):
            self._say(
                f"maxReceiveCount is {receives:g}. Throttles and waits spend receives, so SQS can "
                f"dead-letter a job before its {attempts} attempts.",
                f"Set maxReceiveCount to {max(self._queue.max_receives, attempts + 1)}.",
                "error" if receives < 2 * attempts else "warning",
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
        if not any(
            "ReportBatchItemFailures" in each
            for each in branches(mapping.get("FunctionResponseTypes"))
        ):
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
