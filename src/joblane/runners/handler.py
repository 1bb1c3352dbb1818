"""The Lambda entry point."""

from __future__ import annotations

import copy
import os
from math import inf
from typing import Any

from pydantic_core import to_json

from joblane.core.decode import Decoder
from joblane.core.failure import describe, quotes_data
from joblane.core.lifecycle import NO_TIME
from joblane.core.outcome import Finished, error_of
from joblane.core.ports import Address, Record
from joblane.core.run import Run
from joblane.core.system import System
from joblane.errors import (
    BatchFailedError,
    InvalidOutputError,
    JobFailedError,
    UnknownEventError,
    UnknownJobError,
)
from joblane.model.message import new_id
from joblane.model.queue import Queue
from joblane.runners.batch import Batch, Ended, Pacing


class Handler:
    def __init__(self, system: System) -> None:
        self.system = system
        self._pacing = Pacing()
        self._sources: dict[str, Address] = {}

    def __call__(self, event: Any, context: Any = None) -> dict[str, Any]:
        if isinstance(event, dict) and "Records" in event:
            return self._report(self.run_records(event["Records"], context))
        if isinstance(event, dict) and event.get("joblane") == "self-test":
            from joblane.runners.selftest import self_test

            return self_test(self.system, event.get("queue"), _seconds_left(context, inf))
        return answer(self.run_direct(event, context))

    def run_records(
        self, records: Any, context: Any = None, source: Address | None = None, concurrency: int = 0
    ) -> Ended:
        try:
            arn = records[0]["eventSourceARN"] if records != [] else ""
            understood = isinstance(arn, str) and all(
                each["eventSource"] == "aws:sqs" and each["messageId"] for each in records
            )
            source = source or self._sources.get(arn) or self._find_source(arn, records)
            runs = [*map(Decoder(self.system, source), records)] if understood else []
        except UnknownEventError:
            raise
        except (TypeError, KeyError, AttributeError, ValueError):
            understood = False
        if not (understood and source):
            raise UnknownEventError(
                "The event's Records are not SQS messages as Lambda sends them. "
                "Send other services' events through a queue."
            )
        return self._run(runs, source.queue, concurrency or source.queue.concurrency, context)

    def run_direct(self, event: Any, context: Any = None) -> Run:
        # Lambda keeps the request id when it retries an asynchronous invocation.
        request = getattr(context, "aws_request_id", None)
        id = request if isinstance(request, str) and request else new_id()
        body = to_json(event, serialize_unknown=True).decode()
        run = Decoder(self.system, None)({"messageId": id, "body": body})
        delivery = run.delivery
        if not ((isinstance(event, dict) and "job" in event) or run.fields["job"]):
            if isinstance(delivery.problem, UnknownJobError):
                raise UnknownEventError(str(delivery.problem))
            raise UnknownEventError(
                'The event is not an SQS batch, a {"job": NAME, "data": {...}} object, '
                "or an event from Scheduler or EventBridge."
            )
        queues = self.system.registry.queues
        self._run(
            [run], queues[delivery.spec.queue] if delivery.spec else Queue("default"), 1, context
        )
        return run

    def _run(self, runs: list[Run], queue: Queue, concurrency: int, context: Any) -> Ended:
        seconds = _seconds_left(context, queue.timeout)
        if self.system.witness:
            self.system.witness.received(runs, queue.visibility)
        return Batch(self.system, runs, concurrency, seconds, self._pacing).run()

    def _find_source(self, arn: str, records: list[Record]) -> Address:
        """Match an ARN to a declared queue by its URL or its name, or else by its jobs."""
        name, queues = arn.rpartition(":")[2], self.system.registry.queues
        fifo = name.endswith(".fifo")
        by_url = [
            q
            for q in queues.values()
            if q.arn == arn or os.environ.get(q.variable(), "").endswith(f"/{name}")
        ]
        queue = by_url[0] if by_url else queues.get(name.removesuffix(".fifo"))
        certain = queue is not None or len(queues) == 1
        if queue is None:
            alike = [each for each in queues.values() if each.fifo == fifo] or [*queues.values()]
            spec = Decoder(self.system, None)(records[0]).delivery.spec if records else None
            queue = queues[spec.queue] if spec and queues[spec.queue] in alike else alike[0]
        if queue.fifo != fifo:
            queue = copy.copy(queue)
            queue.fifo = fifo
        source = Address(queue, arn=arn)
        if certain:
            self._sources[arn] = source
        return source

    def _report(self, batch: Ended) -> dict[str, Any]:
        failed = [run.delivery.record["messageId"] for run in batch.runs if not run.acknowledged]
        if not failed:
            return {"batchItemFailures": []}
        on_lambda = os.environ.get("AWS_LAMBDA_FUNCTION_NAME")
        if on_lambda and os.environ.get("JOBLANE_PARTIAL_BATCH", "").lower() not in ("1", "true"):
            batch.delete_acknowledged()
            raise BatchFailedError(
                f"{len(failed)} of {len(batch.runs)} messages must come again, and a mapping "
                "without partial-batch reports would delete them. Set FunctionResponseTypes: "
                "[ReportBatchItemFailures] on the mapping, then JOBLANE_PARTIAL_BATCH=1 on the "
                "function."
            )
        return {"batchItemFailures": [{"itemIdentifier": id} for id in dict.fromkeys(failed)]}


def _seconds_left(context: Any, otherwise: float) -> float:
    remaining = getattr(context, "get_remaining_time_in_millis", None)
    return float(remaining() / 1000 if remaining else otherwise)


def answer(run: Run) -> dict[str, Any]:
    """Return a direct invocation's result, or raise so that Lambda retries."""
    outcome, spec = run.outcome or NO_TIME, run.delivery.spec
    if not run.acknowledged:
        error = error_of(outcome)
        if isinstance(error, Exception) and not quotes_data(error):
            raise error
        why = getattr(outcome, "reason", "") if error is None else ": ".join(describe(error)[:2])
        raise JobFailedError(f"Job {run.name!r} did not finish: {why}")
    result: dict[str, Any] = {"job": run.name, "id": run.id, "outcome": outcome.kind}
    if isinstance(outcome, Finished) and outcome.error is not None:
        return result | {"code": outcome.error.code, "message": outcome.error.message}
    if isinstance(outcome, Finished) and spec:
        try:
            result["output"] = spec.signature.output.show(outcome.output)
        except InvalidOutputError:
            run.logger.warning("the output is not JSON, and is left out of the answer")
    return result
