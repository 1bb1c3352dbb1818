"""Moving what a retained queue holds into the queues that the stack has now."""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple

from joblane.admin.dead import Letter, fields_in, with_identity
from joblane.admin.stack import LiveStack, Retained
from joblane.backends.aws import AwsBackend
from joblane.backends.aws.clients import MissingError
from joblane.core.ports import Address, Prepared, Record
from joblane.core.produce import pack
from joblane.core.system import System
from joblane.errors import BackendError
from joblane.model.message import digest, new_id
from joblane.model.queue import MAX_ENTRIES, Queue
from joblane.producer.bulk import EnqueueError, send_many

_HIDDEN_FOR = 30
_SCHEDULE_FIELDS = (
    *("Name", "GroupName", "ScheduleExpression", "ScheduleExpressionTimezone"),
    *("FlexibleTimeWindow", "ActionAfterCompletion"),
)


class Drained(NamedTuple):
    moved: int
    delays: int
    left: int


class Drain:
    """Each job goes to the queue that the code gives it now, and anything else to `otherwise`."""

    def __init__(
        self, system: System, backend: AwsBackend, source: Retained, otherwise: Queue | None
    ) -> None:
        self._system, self._backend = system, backend
        self._source, self._otherwise = source, otherwise
        self._id = new_id()

    def run(self, stack: LiveStack) -> Drained:
        delays = stack.read(stack.delays_to(self._source.url))
        redirected, moved = sum(map(self._redirect, delays)), 0
        #: The receipts of what has nowhere to go, by message id.
        kept: dict[str, str] = {}
        try:
            while records := self._backend.receive(
                self._source.address, MAX_ENTRIES, 1, _HIDDEN_FOR
            ):
                fresh = any(record["messageId"] not in kept for record in records)
                kept |= {record["messageId"]: record["receiptHandle"] for record in records}
                if not fresh:
                    break
                moved += self._move(records, kept)
        finally:
            receipts = [(receipt, 0) for receipt in kept.values()]
            for start in range(0, len(receipts), MAX_ENTRIES):
                self._backend.hide(self._source.address, receipts[start : start + MAX_ENTRIES])
        left = sum(self._backend.depth(self._source.address)) + len(delays) - redirected
        return Drained(moved, redirected, left)

    def _move(self, records: list[Record], kept: dict[str, str]) -> int:
        """Send first and delete after, so that a failure repeats a job and never loses one."""
        going: list[tuple[Record, Prepared]] = []
        stuck = set()
        for record in records:
            group = self._source.address.queue.fifo and record["attributes"]["MessageGroupId"]
            if group not in stuck and (queue := self._queue_for(record["body"])):
                going.append((record, self._copy(record, queue)))
            elif group:
                stuck.add(group)  # Those behind it must not overtake it.
        failed = set(range(len(going)))
        try:
            send_many(self._system, [copy for _, copy in going])
            failed = set()
        except EnqueueError as error:
            failed = {each.position for each in error.failed}
            raise
        finally:
            sent = [record for n, (record, _) in enumerate(going) if n not in failed]
            receipts = [kept.pop(record["messageId"]) for record in sent]
            refused = self._backend.delete(self._source.address, receipts)
        for refusal in refused.values():
            raise BackendError(f"A message was moved, but could not be deleted. {refusal.reason}")
        return len(sent)

    def _copy(self, record: Record, queue: Queue) -> Prepared:
        system, seed = self._system, record["messageId"]
        if self._source.holds == "dead letters":
            letter = with_identity(system, queue, record)
            return pack(system, Address(queue, dead=True), letter, dedup=digest("redrive", seed))
        job = Letter.of(system, queue, record)
        if queue.fifo and "due" in fields_in(system, job.body):
            job = job._replace(group=digest(seed))  # Or it would hold back the rest of its group.
        return job.revived(system, queue, self._id, seed)

    def _redirect(self, delay: dict[str, Any]) -> bool:
        if not (queue := self._queue_for(delay["Target"]["Input"])):
            return False
        target = delay["Target"] | {"Arn": self._backend.arn(self._backend.url(Address(queue)))}
        if queue.fifo:
            target["SqsParameters"] = {"MessageGroupId": digest(delay["Name"])}
        # An update resets whatever it leaves out.
        fields = {name: delay[name] for name in _SCHEDULE_FIELDS if name in delay}
        with contextlib.suppress(MissingError):  # It has just fired.
            self._backend.clients.call("scheduler", "update_schedule", Target=target, **fields)
        return True

    def _queue_for(self, body: str) -> Queue | None:
        registry = self._system.registry
        spec = registry.names.get(fields_in(self._system, body).get("job", ""))
        return registry.queues[spec.queue] if spec else self._otherwise
