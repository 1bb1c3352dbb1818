"""Moving what a retained queue holds into the queues that the stack has now."""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple

from joblane.admin.letter import Letter, with_identity
from joblane.admin.stack import LiveStack, Retained
from joblane.backends.aws import AwsBackend
from joblane.backends.aws.clients import MissingError
from joblane.core import letters
from joblane.core.ports import Address, Record
from joblane.core.produce import EnqueueError, Prepared, as_prepared
from joblane.core.system import System
from joblane.errors import BackendError, JoblaneError
from joblane.model.message import decode, digest, new_id
from joblane.model.queue import MAX_ENTRIES, Queue
from joblane.producer.bulk import send_many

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
            send_many(self._system, [copy for _, copy in going], as_prepared)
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
        copy = Letter.of(queue, record).revived(queue, self._id, record["messageId"])
        if self._source.holds != "dead letters":
            # On a FIFO queue, a job that is not due would hold back the rest of its group.
            waits = queue.fifo and "due" in copy.message
            own_group = copy.outgoing._replace(group=digest(record["messageId"]))
            return copy._replace(outgoing=own_group) if waits else copy
        attributes = with_identity(queue, record)["messageAttributes"]
        size = len(record["body"].encode()) + letters.size_of(attributes)
        outgoing = copy.outgoing._replace(body=record["body"], size=size, attributes=attributes)
        return Prepared(Address(queue, dead=True), copy.message, outgoing)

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
        try:
            return registry.queues[registry.find(decode(body)["job"]).queue]
        except JoblaneError:
            return self._otherwise
