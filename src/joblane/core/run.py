"""One delivery of one job, as it passes through the lifecycle."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from datetime import UTC, datetime
from time import monotonic
from typing import TYPE_CHECKING, Any

from joblane.context import Context
from joblane.core.outcome import Outcome, decide
from joblane.core.ports import Address, Record, Value
from joblane.core.telemetry import UNKNOWN, JobLogger
from joblane.errors import BusinessError
from joblane.model.message import Message
from joblane.model.retry import DEFAULT_RETRY, Retry
from joblane.model.spec import JobSpec
from joblane.process.deadline import Stoppable
from joblane.units import Duration, count, seconds

if TYPE_CHECKING:
    from joblane.core.leases import Lease
    from joblane.core.system import System

current: ContextVar[Run | None] = ContextVar("current", default=None)


class Run(Context, Stoppable):
    """A run with no `source` is direct: no queue will bring it back.

    The defaults live on the class so that a plain job pays for none of them.
    """

    id = ""
    name = UNKNOWN
    attempt = 1
    allowed = 1
    state: Any = None
    message: Message = {"job": ""}  # noqa: RUF012
    spec: JobSpec | None = None
    #: Why the job cannot be called, when a deploy may yet mend that.
    problem: Exception | None = None
    #: Whether the body is in another system's format.
    foreign = False
    tick: float | None = None
    #: The bodies to send in place of a message that holds several jobs.
    parts: Sequence[str] = ()

    #: Whether a record, a channel, a successor or a group awaits its result.
    followed = False
    tracked = False
    #: The result as JSON, once it is known.
    result: Value | None = None
    #: The group membership of the message that made this one a duplicate.
    member_of_twin: object = None
    #: Whether it ended with a business error that nothing takes up.
    unhandled = True
    #: Set while it is handed off.
    token: str | None = None
    token_until = 0.0

    #: For a direct run: whether its caller brings it back when it is snoozed.
    kept = False

    receives = 1
    group: str | None = None
    #: What the store knows of earlier deliveries, once it has been asked.
    history: Value | None = None
    #: Whether `attempt` takes earlier deliveries into account yet.
    counted = False
    #: Whether the store has been told that this run began.
    claimed = False
    #: Where to leave the write that counts a failure, for a batch that makes several at once.
    unwritten: list[Callable[[], object]] | None = None
    leases: tuple[Lease, ...] = ()

    #: Whether nothing else runs in the process, so that a crash is this job's doing.
    alone = True
    #: Whether neighbours have used up a real share of the invocation.
    late = False

    started = 0.0
    duration: float | None = None
    outcome: Outcome | None = None
    settled = False
    acknowledged = False
    #: What the job's code raised, until it is settled.
    raised: BaseException | None = None
    #: How many lines it has logged since its deadline.
    late_lines = 0
    #: The job's error, if it is one that `shutdown_on` names.
    fatal: BaseException | None = None

    def __init__(self, system: System, source: Address | None, record: Record) -> None:
        self.system = system
        self.source = source
        self.record = record
        if attributes := record.get("attributes"):
            if (receives := attributes.get("ApproximateReceiveCount", "1")) != "1":
                self.receives = int(receives)
            if source and source.queue.fifo:
                self.group = attributes.get("MessageGroupId", "")

    @property
    def retry(self) -> Retry:
        return self.spec.retry if self.spec and not self.problem else DEFAULT_RETRY

    @property
    def step(self) -> int:
        """How many times the job has been sent on after a snooze."""
        return self.message.get("step") or 0

    @property
    def attempts_left(self) -> int:
        return max(self.allowed - self.attempt, 0)

    @attempts_left.setter
    def attempts_left(self, value: int) -> None:
        self.allowed = self.attempt + count(value, "attempts_left", 0)

    @property
    def data(self) -> Any:
        return self.message.get("data")

    @property
    def headers(self) -> Mapping[str, Any]:
        return self.message.get("headers") or {}

    @property
    def scheduled_at(self) -> datetime | None:
        return None if self.tick is None else datetime.fromtimestamp(self.tick, UTC)

    @property
    def remaining(self) -> float:
        return max(self.deadline - monotonic(), 0)

    @property
    def logger(self) -> logging.LoggerAdapter[logging.Logger]:
        fields = {"job": self.name, "job_id": self.id, "attempt": self.attempt}
        return JobLogger(self, fields)

    def emit(self, data: Any) -> None:
        if self.followed:
            from joblane.features.channels import publish

            publish(self, "progress", data)

    def hand_off(self, timeout: Duration) -> str:
        from joblane.features import handoff

        return self.token or handoff.begin(self, timeout)

    def replay(self, result: Value) -> Outcome:
        """Return the outcome of a job that finished earlier, or elsewhere."""
        self.result = result
        error = BusinessError(result["code"], result["message"]) if "code" in result else None
        return Outcome("finished", result.get("output"), error)

    def extend(self, duration: Duration) -> None:
        wanted = monotonic() + seconds(duration, "extend's duration")
        self.deadline = max(self.deadline, min(wanted, self.ceiling))
        self.renew_leases()

    def deadline_from(self, start: float) -> float:
        timeout = self.spec.timeout if self.spec else None
        return self.ceiling if timeout is None else min(start + timeout, self.ceiling)

    @property
    def cut_short(self) -> bool:
        """Whether the invocation ends before the job's own timeout would."""
        return self.deadline >= self.ceiling

    @property
    def ends_process(self) -> bool:
        return self.fatal is not None or self.interrupted or self.lingers

    def guarded(self, complaint: str, step: Callable[..., object], *args: Any, **more: Any) -> bool:
        """Take a step whose failure is logged, and return whether it worked."""
        try:
            step(*args, **more)
        except Exception as error:
            self.system.telemetry.fault(complaint, error, self)
            return False
        return True

    def decide(self, error: BaseException) -> Outcome:
        last, chance = self.attempt >= self.allowed, self.system.chance()
        return decide(error, self.retry, self.retry.wait(self.attempt, chance), last, self.state)

    def renew_leases(self) -> None:
        for lease in self.leases:
            lease.renew()
