"""The seam: what a feature may say and do. `docs/architecture.md` shows how to write one."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from joblane.context import Context
from joblane.core.outcome import Outcome, Waiting
from joblane.core.ports import Address, Prepared, Record
from joblane.core.run import Run
from joblane.core.system import System
from joblane.model.message import Fields, Format, Schemas
from joblane.model.spec import JobSpec


class Grant(NamedTuple):
    """What one of the stack's managed policies must allow."""

    policy: str
    purpose: str
    #: Patterns for the partition keys of the table's items that its holder reads and writes.
    items: Sequence[str] = ()
    #: SQS actions on every queue. The stack's functions get these too.
    actions: Sequence[str] = ()


def for_producers(*items: str) -> Grant:
    """Return the grant that lets whoever enqueues jobs use these items."""
    return Grant("ProducerPolicy", "Enqueue and follow jobs", items)


class Needs(NamedTuple):
    """What `joblane synth` must provide for a feature, and `joblane check` looks for."""

    #: What to call the feature in saying that it needs the table, if it does.
    table: str | None = None
    grant: Grant | None = None


class Feature:
    """A feature overrides the hooks that it needs. Each run that uses it has its own instance.

    Hooks are asked in the order of the list until the job is called, and in reverse afterwards.
    Those that are `async` are steps: see `joblane.core.calls`.
    """

    needs: ClassVar[Needs] = Needs()
    #: Its keywords of `@router.job`, with their defaults. They are in `spec.options`.
    options: ClassVar[Mapping[str, Any]] = {}
    #: Its keywords of `job.options`.
    send_options: ClassVar[Collection[str]] = ()
    #: Its fields of a message, with their pydantic-core schemas. Any of them turns it on for a run.
    fields: ClassVar[Schemas] = {}
    #: Those of its fields that make two messages with one id differ, for FIFO's deduplication.
    identifying: ClassVar[Collection[str]] = ()
    #: Those of its fields that a successor takes over.
    inherited: ClassVar[Collection[str]] = ()
    #: Those of its fields that come in messages of version 2.
    newer: ClassVar[Collection[str]] = ()
    #: Whether `admit` is asked even if an earlier delivery has settled the outcome.
    admits_replays: ClassVar[bool] = False
    #: Whether it must hear of each message's end, even where the job's end is another's.
    follows_messages: ClassVar[bool] = False

    #: Has the next job wait until this run is settled. Set before `secure`, it holds back that
    #: job's admission too.
    urgent = False
    #: Set by `admit`: since when the feature has kept this job waiting, for the metric of that.
    kept_since: float | None = None

    def __init__(self, run: Run) -> None:
        self.run = run
        self.system = run.system

    @classmethod
    def declare(cls, spec: JobSpec) -> None:
        """Check a job's options as it is declared. Raise `ValueError` to refuse them."""

    @classmethod
    def is_declared(cls, spec: JobSpec) -> bool:
        """Whether a job's declaration uses the feature."""
        return any(spec.options[name] != default for name, default in cls.options.items())

    @classmethod
    def applies(cls, system: System, spec: JobSpec, source: Address | None) -> bool:
        """Whether every run of a job from `source` has the feature, whatever its message says."""
        return cls.is_declared(spec)

    @classmethod
    def joins(cls, run: Run) -> bool:
        """Whether a redelivery has the feature too, going by `run.attempts.history`."""
        return False

    @classmethod
    def outgoing(cls, system: System, fields: Fields, options: Mapping[str, Any]) -> Fields:
        """Return the fields to add to a new message. Raise `ValueError` for a bad option."""
        return {}

    @classmethod
    async def sending(
        cls, system: System, job: Prepared, send: Callable[[], Awaitable[None]]
    ) -> None:
        """Wrap the sending of a new message that has one of the feature's fields."""
        await send()

    @classmethod
    def translate(
        cls, system: System, source: Address | None, record: Record, fields: Fields | None
    ) -> Fields | Outcome | None:
        """Read a body that may not be Joblane's. `fields` is what it holds if it could be."""
        return None

    @classmethod
    def receive(
        cls, system: System, spec: JobSpec | None, record: Record, fields: Fields
    ) -> Fields | Outcome:
        """Return the fields to add to a message that has one of the feature's, or its outcome.

        `InvalidMessageError` makes it a dead letter. After any other error it waits for a deploy.
        """
        return {}

    @classmethod
    def around(cls, run: Run, ctx: Context, call: Callable[[], Any]) -> Any:
        """Wrap the call of the job."""
        return call()

    def can_do_without_table(self) -> bool:
        """Whether the job may run without the feature, where there is no table."""
        return False

    async def prepare(self) -> None:
        """Read ahead, together with the rest of the batch. `admit` must not depend on it."""

    async def admit(self) -> Outcome | None:
        """Return None to let the job run, or else what becomes of it."""
        return None

    async def renew(self) -> None:
        """Keep what the run holds, since it goes on for longer."""

    def hear(self, kind: str, data: Any) -> None:
        """Hear that the run is `taken`, makes `progress` and so on. This must not raise."""

    def returned(self) -> Outcome | None:
        """Return an outcome to take the place of what the job has returned."""
        return None

    def review(self, outcome: Outcome) -> Outcome:
        """Return the outcome that is to stand. An error makes it a dead letter."""
        return outcome

    async def secure(self, outcome: Outcome) -> None:
        """Write what must be safe before the next job can crash the process. Failure is logged."""

    async def postpone(self, outcome: Waiting) -> Waiting | None:
        """Return the wait that the message is to make, or None once it is no longer needed.

        After a failure it comes again soon.
        """
        return outcome

    async def commit(self, outcome: Outcome) -> None:
        """Pass on that a job is finished, skipped or dead.

        After a failure the message comes again to do this, so it must be safe to repeat.
        """

    async def observe(self, outcome: Outcome) -> None:
        """Act on the outcome as it was settled. A failure is logged."""

    async def hidden(self) -> None:
        """Act on the message's having been hidden until it is due. A failure is logged."""


Kinds = Sequence[type[Feature]]
_OF_A_RUN = (
    *("prepare", "admit", "renew", "hear", "returned"),
    *("review", "secure", "postpone", "commit", "observe", "hidden"),
)


def _overrides(kind: type[Feature], *hooks: str) -> bool:
    """Whether a feature has any of these hooks."""
    own = kind.__mro__[: kind.__mro__.index(Feature)]
    return any(hook in vars(each) for each in own for hook in hooks)


class Features:
    """An ordered list of features. `context` makes what a job sees of its run."""

    def __init__(self, kinds: Iterable[type[Feature]], context: Callable[[Run], Context]) -> None:
        self.kinds = tuple(kinds)
        self.context = context
        self.options = {name: value for k in self.kinds for name, value in k.options.items()}
        self.send_options = {name for kind in self.kinds for name in kind.send_options}
        self.fields = frozenset(name for kind in self.kinds for name in kind.fields)
        self.identifying = [name for kind in self.kinds for name in kind.identifying]
        self._of_a_run = frozenset(self._having(*_OF_A_RUN))
        self._wrappers = frozenset(self._having("around"))
        self._changeable = self._having("applies")
        self._senders = self._having("outgoing")
        self._stampers = [kind for kind in self._senders if not kind.send_options or kind.options]

    @cached_property
    def format(self) -> Format:
        added = {name: each for kind in self.kinds for name, each in kind.fields.items()}
        return Format(added, [name for kind in self.kinds for name in kind.newer])

    @property
    def grants(self) -> list[Grant]:
        return [kind.needs.grant for kind in self.kinds if kind.needs.grant]

    def marked(self, fields: Fields) -> list[type[Feature]]:
        """Return the features that a message turns on."""
        if self.fields.isdisjoint(fields):
            return []
        return [kind for kind in self.kinds if any(map(fields.get, kind.fields))]

    def choose(
        self,
        system: System,
        spec: JobSpec | None,
        source: Address | None,
        marked: Collection[type[Feature]] = (),
    ) -> tuple[Kinds, Kinds]:
        """Return the features that follow a job's run, and those that wrap its call."""
        chosen = [*marked]
        if spec:
            candidates = self.kinds if spec.has_options else self._changeable
            chosen += [kind for kind in candidates if kind.applies(system, spec, source)]
        if not chosen:
            return (), ()
        ordered = [kind for kind in self.kinds if kind in chosen]
        following = [kind for kind in ordered if kind in self._of_a_run]
        return following, [kind for kind in ordered if kind in self._wrappers]

    def senders(self, options: Mapping[str, Any]) -> Kinds:
        """Return the features that may add to a new message with these options."""
        return self._senders if options else self._stampers

    def needing_table(self, spec: JobSpec) -> list[str]:
        """Return the names of what a job declares that needs the table."""
        return [k.needs.table for k in self.kinds if k.needs.table and k.is_declared(spec)]

    def plus(self, kind: type[Feature]) -> Features:
        return Features((*self.kinds, kind), self.context)

    def _having(self, *hooks: str) -> list[type[Feature]]:
        return [kind for kind in self.kinds if _overrides(kind, *hooks)]
