"""Holding the code against a function that reads one of its queues."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from joblane.admin.deployment import Consumer, Deployment
from joblane.admin.finding import Report
from joblane.deploy import bundle
from joblane.deploy.draft import is_true
from joblane.features import FEATURES
from joblane.model.queue import Queue
from joblane.model.spec import JobSpec

_KEYS = {("pk", "HASH", "S"), ("sk", "RANGE", "S")}


class FunctionCheck:
    """`queue_id` is the queue's place in the deployment, and `jobs` are those that it holds."""

    def __init__(
        self,
        deployment: Deployment,
        queue: Queue,
        queue_id: str,
        jobs: Sequence[JobSpec],
        report: Report,
    ) -> None:
        self._deployment, self._queue, self._id = deployment, queue, queue_id
        self._jobs, self._say = jobs, report.add

    def run(self, consumer: Consumer) -> None:
        self._check_runtime(consumer.function)
        self._check_times(consumer)
        self._check_concurrency(consumer)
        self._check_variables(consumer)
        self._check_dead_letter_queue(consumer)
        if table := self._deployment.variable(consumer, "JOBLANE_TABLE"):
            self._check_table(self._deployment.target(table))

    def _check_runtime(self, function: dict[str, Any]) -> None:
        runtime = self._deployment.default(function.get("Runtime", "not set"))
        if function.get("PackageType") == "Image":
            return  # Its handler is reported as unchecked, or tried.
        if isinstance(runtime, dict) or str(runtime).startswith("provided"):
            self._say("Its function's Python cannot be seen.", "Use 3.11 or later.", "unchecked")
        elif not bundle.is_supported(runtime):
            self._say(
                f"Its function's runtime is {runtime}, so Joblane cannot load.",
                "Set Runtime to python3.11 or later.",
            )

    def _check_times(self, consumer: Consumer) -> None:
        number = self._deployment.number
        timeout = number(consumer.function.get("Timeout"), 3)
        window = number(consumer.mapping.get("MaximumBatchingWindowInSeconds"), 0) or 0
        known = self._id in self._deployment.resources
        own = self._deployment.properties(self._id)
        visibility = number(own.get("VisibilityTimeout"), 30 if known else None)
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
                "warning",
            )

    def _check_concurrency(self, consumer: Consumer) -> None:
        number, function = self._deployment.number, consumer.function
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
                "warning",
            )

    def _check_variables(self, consumer: Consumer) -> None:
        queue = self._queue
        needs_table = sorted({each for spec in self._jobs for each in FEATURES.needing_table(spec)})
        lacking = f", and jobs with {', '.join(needs_table)} lack their records" * bool(needs_table)
        wanted = {
            queue.variable(): ("jobs cannot enqueue to this queue", "its URL", True),
            queue.variable(dead=True): (
                "dead letters wait for SQS's redrive, and have no reason",
                "the dead-letter queue's URL",
                True,
            ),
            "JOBLANE_TABLE": (
                f"receives count as attempts{lacking}",
                "a table with the string keys pk and sk",
                bool(needs_table),
            ),
        }
        for name, (harm, value, serious) in wanted.items():
            found, fix = self._deployment.variable(consumer, name), f"Set it to {value}."
            if not found:
                problem = f"The function lacks {name}, so {harm}."
                self._say(problem, fix, "error" if serious else "warning")
            elif name != "JOBLANE_TABLE" and _is_not_a_url(found):
                self._say(f"{name} is not a URL, so {harm}.", fix)
        sent_to = self._deployment.target(self._deployment.variable(consumer, queue.variable()))
        if sent_to not in (None, self._id) and self._id in self._deployment.resources:
            problem = f"{queue.variable()} names another queue, so jobs are enqueued there."
            self._say(problem, "Set it to the URL of the queue that the function reads.")
        reports = self._deployment.default(consumer.variables.get("JOBLANE_PARTIAL_BATCH"))
        if not isinstance(reports, dict) and str(reports).lower() not in ("1", "true"):
            self._say(
                "The function lacks JOBLANE_PARTIAL_BATCH, so one failed job fails its invocation.",
                "Set it to 1, once the mapping reports item failures.",
            )

    def _check_dead_letter_queue(self, consumer: Consumer) -> None:
        deployment, name = self._deployment, self._queue.variable(dead=True)
        if not (dead := deployment.target(deployment.variable(consumer, name))):
            return
        own = deployment.target(deployment.variable(consumer, self._queue.variable()))
        live = {self._id, own, *(deployment.target(v) for v in _live_urls(consumer.variables))}
        fix = "Set it to the URL of a dead-letter queue of the same kind."
        if dead in live:
            self._say(f"{name} names a live queue, so a dead job runs again for ever.", fix)
        elif deployment.kind(dead) != "SQS::Queue":
            self._say(f"{name} names a queue that is defined elsewhere.", LOOK_LIVE, "unchecked")
        elif is_true(deployment.properties(dead).get("FifoQueue")) != self._queue.fifo:
            self._say(f"Only one of it and {name} is FIFO, so dead letters are refused.", fix)

    def _check_table(self, name: str | None) -> None:
        table, kind = self._deployment.properties(name), self._deployment.kind(name)
        if kind is None:
            self._say("Its table is defined elsewhere, or cannot be read.", LOOK_LIVE, "unchecked")
            return
        definitions = table.get("AttributeDefinitions", ())
        types = {each["AttributeName"]: each["AttributeType"] for each in definitions}
        keys = {
            (each["AttributeName"], each["KeyType"], types.get(each["AttributeName"]))
            for each in table.get("KeySchema", ())
        }
        expiry = table.get("TimeToLiveSpecification") or {}
        if keys != _KEYS:
            self._say(
                "JOBLANE_TABLE has other keys than Joblane's, so every call to it fails.",
                "Use a table with the partition key pk and the sort key sk, both strings.",
            )
        elif not (is_true(expiry.get("Enabled")) and expiry.get("AttributeName") == "expires"):
            self._say(
                "Its table's items never expire, so job data is kept for ever.",
                "Turn on TTL for the attribute expires.",
                "warning",
            )


LOOK_LIVE = "Run joblane check on the live resources, with the right to describe it."


def _live_urls(variables: dict[str, Any]) -> list[Any]:
    return [value for name, value in variables.items() if name.startswith("JOBLANE_QUEUE_")]


def _is_not_a_url(value: Any) -> bool:
    if isinstance(value, str):
        return not value.startswith(("http", "{{"))
    return "Fn::GetAtt" in value and "QueueUrl" not in str(value)
