"""One delivery's way through the lifecycle."""

from __future__ import annotations

import logging
import threading
from collections.abc import Awaitable, Sequence
from contextvars import ContextVar
from functools import cached_property
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeVar

from joblane.context import JobLogger
from joblane.core.attempts import Attempts
from joblane.core.calls import Courier, gather
from joblane.core.delivery import Delivery
from joblane.core.outcome import Dead, Outcome, Waiting, delay_of
from joblane.core.system import System
from joblane.core.witness import Witness
from joblane.model.message import Fields
from joblane.process.deadline import Watch

if TYPE_CHECKING:
    from joblane.core.feature import Feature

F = TypeVar("F", bound="Feature")

#: The run whose job is being called.
current: ContextVar[Run | None] = ContextVar("current", default=None)

_MAX_LATE_LINES = 1000


class Run:
    """Only the lifecycle assigns to a run. Features keep what they need to themselves."""

    #: Takes steps behind the job.
    courier: Courier
    #: When the job was called, by the system's clock, and for how long.
    started = 0.0
    duration: float | None = None
    #: Since when a feature has kept it waiting, which its message may not show.
    kept_since: float | None = None
    #: The job's error, if it is one that `shutdown_on` names.
    fatal: BaseException | None = None
    #: Whether it is to be settled before another job starts, whatever its features say.
    is_awaited = False
    #: Set once the run is settled.
    outcome: Outcome | None = None
    acknowledged = False
    #: The wait that its message makes, which a feature may have put in place of the outcome's.
    wait: Waiting | None = None
    #: Whether the queue has heard of that already.
    told = False

    def __init__(
        self,
        system: System,
        delivery: Delivery,
        features: Sequence[type[Feature]],
        wrappers: Sequence[type[Feature]],
    ) -> None:
        self.system = system
        self.delivery = delivery
        self.watch = Watch()
        self.wrappers = wrappers
        self.features: Sequence[Feature] = [kind(self) for kind in features] if features else ()

    @cached_property
    def attempts(self) -> Attempts:
        return Attempts(self.system, self.delivery)

    @property
    def id(self) -> str:
        return self.delivery.id

    @property
    def name(self) -> str:
        return self.delivery.name

    @property
    def fields(self) -> Fields:
        return self.delivery.envelope.fields

    @property
    def step(self) -> int:
        """How many times the job has been sent on after a snooze."""
        return self.fields.get("step") or 0

    @property
    def delay(self) -> float:
        """The seconds for which a message that was not acknowledged is to stay hidden."""
        source = self.delivery.source
        if source and isinstance(self.outcome, Dead):
            return source.queue.visibility
        return delay_of(self.wait or self.outcome)

    @property
    def ends_process(self) -> bool:
        return self.fatal is not None or self.watch.interrupted or self.watch.lingers

    @property
    def logger(self) -> logging.LoggerAdapter[logging.Logger]:
        return _RunLogger(self)

    @property
    def _witness(self) -> Witness | None:
        """Who is to hear of what the job does, for as long as it runs in this process."""
        return None if self.watch.returned or self.watch.forked else self.system.witness

    def feature(self, kind: type[F]) -> F:
        """Return one of the run's features. If it had no such feature, it has from now on."""
        for feature in self.features:
            if isinstance(feature, kind):
                return feature
        order = self.system.features.kinds.index
        added = kind(self)
        self.features = sorted([*self.features, added], key=lambda each: order(type(each)))
        return added

    def keep_only(self, feature: Feature) -> None:
        """Have no other feature hear of the run, unless it follows messages."""
        self.features = [each for each in self.features if each is feature or each.follows_messages]

    def announce(self, kind: str, data: Any = None) -> None:
        """Tell the run's features that something has happened."""
        for feature in self.features:
            feature.hear(kind, data)

    def allow(self, more: int) -> None:
        """Have so many attempts after this one."""
        self.attempts.allowed = self.attempts.number + more
        if witness := self._witness:
            witness.allowed(self)

    def extend(self, seconds: float) -> None:
        """Have at least this long left, as far as the invocation allows."""
        self.watch.extend(monotonic() + seconds)
        if witness := self._witness:
            witness.began(self)
        self.system.drive(self.renew())

    async def renew(self) -> None:
        await gather(feature.renew() for feature in self.features)

    async def logging_failure(self, complaint: str, step: Awaitable[object]) -> bool:
        """Take a step whose failure is logged, and return whether it worked."""
        try:
            await step
        except Exception as error:
            self.fault(complaint, error)
            return False
        return True

    def fault(self, complaint: str, error: BaseException) -> None:
        """Log a failure that is not the job's own."""
        self.system.telemetry.fault(complaint, error, self.logger)

    def close(self) -> None:
        """Drop the features, which refer back to the run and so would keep its body in memory."""
        self.features = ()


class _RunLogger(JobLogger):
    def __init__(self, run: Run) -> None:
        super().__init__(run.system.telemetry.logger, run.name, run.id, run.attempts.number)
        self._watch = run.watch

    def isEnabledFor(self, level: int) -> bool:
        watch, enabled = self._watch, super().isEnabledFor(level)
        if enabled and watch.lingers and watch.thread == threading.get_ident():
            # Nothing can stop a thread that runs away, and it would flood the log.
            watch.late_lines += 1
            return watch.late_lines <= _MAX_LATE_LINES
        return enabled
