"""`joblane check` on live resources, before a deploy or after it."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

from joblane.admin.check import check, functions
from joblane.admin.check_access import self_test, simulate
from joblane.admin.check_changes import Changes
from joblane.admin.deployment import Deployment
from joblane.admin.finding import Finding, Report
from joblane.admin.live import Survey
from joblane.admin.stack import LiveStack
from joblane.backends.aws import AwsBackend
from joblane.backends.aws.settings import NoStackError
from joblane.core.system import System
from joblane.errors import ConfigurationError, listing
from joblane.model.queue import Queue
from joblane.model.registry import Registry
from joblane.runners.selftest import describe


def check_live(system: System, backend: AwsBackend, retired: Collection[str]) -> list[Finding]:
    registry = system.registry
    try:
        stack = LiveStack(backend, registry)
    except NoStackError as error:
        if not any(queue.arn for queue in registry.queues.values()):
            raise
        missing = Finding(
            "error", "the stack", str(error), "Deploy it, once nothing else is wrong."
        )
        adopted = _adopted(backend, registry)
        found = {q.arn: {"Type": "AWS::SQS::Queue", "Properties": own} for q, own in adopted}
        before = check(registry, Deployment({"Resources": found}), registry.queues)
        return [*_before_mapping(adopted), *before, missing]
    new_queues = [name for name, queue in registry.queues.items() if stack.lacks(queue)]
    deployment = Survey(backend, registry, new_queues).deployment
    findings: list[Finding] = []
    deployed: dict[str, Any] | None = None
    asked = [pair for pair in functions(registry, deployment) if pair[0].name not in new_queues]
    for queue, consumer in asked:
        report = Report(f"queue {queue.name}")
        simulate(backend, deployment, queue, consumer, report)
        deployed = self_test(backend, consumer.name, queue.name, report) or deployed
        findings += report
    if stack.functions and not asked:
        # Every queue is renamed at once, so only an old one's function knows the jobs.
        deployed = self_test(backend, stack.functions[0], None, Report(""))
    changed = [
        name
        for name, spec in registry.jobs.items()
        if deployed is not None and describe(spec) != deployed.get(name)
    ]
    findings += check(registry, deployment, new_queues, changed)
    findings += _before_mapping(_adopted(backend, registry))
    try:
        findings += Changes(system, backend, stack, deployed).findings(retired)
    except ConfigurationError as error:
        problem = "What a deploy would take away could not be seen."
        findings.append(Finding("unchecked", "the stack", problem, str(error)))
    if waiting := [*(f"queue {name}" for name in new_queues), *(f"job {name}" for name in changed)]:
        problem = f"It does not yet have this code's {listing(waiting)}."
        findings.append(Finding("warning", "the stack", problem, "Deploy, and check again."))
    return findings


def _adopted(backend: AwsBackend, registry: Registry) -> list[tuple[Queue, dict[str, str]]]:
    urls = {queue: backend.url_of(queue.arn) for queue in registry.queues.values() if queue.arn}
    return [(queue, backend.attributes(url)) for queue, url in urls.items()]


def _before_mapping(adopted: list[tuple[Queue, dict[str, str]]]) -> Iterator[Finding]:
    """Yield what would fail the deploy that connects a function to an adopted queue."""
    for queue, found in adopted:
        if queue.worker_only:
            continue
        report = Report(f"queue {queue.name}")
        if (visibility := int(found["VisibilityTimeout"])) < queue.timeout:
            report.add(
                f"Its visibility timeout is {visibility} s, below its function's {queue.timeout} "
                "s, so Lambda refuses the mapping and the deploy fails.",
                f"Set VisibilityTimeout to at least {queue.visibility}.",
            )
        key = found.get("KmsMasterKeyId", "")
        if key and "alias/aws/" not in key and not queue.kms_key:
            problem = "It has a customer's key, which a generated role may not use."
            report.add(problem, "Give Queue(kms_key=) that key's ARN.", "warning")
        yield from report
