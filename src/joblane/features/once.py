"""One run of an id: a lease while it runs, and a completion record afterwards."""

from __future__ import annotations

from joblane.core.calls import gather
from joblane.core.feature import Feature, Needs
from joblane.core.leases import Lease
from joblane.core.outcome import (
    Dead,
    Deferred,
    Finished,
    Outcome,
    Skipped,
    Snoozed,
    delay_of,
    is_away,
    replay,
)
from joblane.core.ports import MAX_VALUE, Value, as_stored
from joblane.model.message import FLAG, digest, tick_id, tick_of


class Once(Lease):
    """A record that is `done` may still have a result `owed` to the followers of one message.

    That lets it be written before the result has been passed on.
    """

    needs = Needs("once=")
    options = {"once": False}
    fields = {"once": FLAG}
    admits_replays = True

    #: Whether no delivery of this id came before.
    first = True
    _refusal: Outcome | None = None
    #: Whether the record is this run's to finish, now that its lease is over.
    _open = False
    #: Whether the record says that the job is done.
    _done = False

    def can_do_without_table(self) -> bool:
        """Ticks and successors are better repeated than not run."""
        spec = self.run.delivery.spec
        return not (spec and self.is_declared(spec))

    async def admit(self) -> Outcome | None:
        run, history = self.run, self.run.attempts.history or {}
        assert run.delivery.spec
        # A delivery that comes again only to end the job has the lease of the one that ran it.
        self.owner = history.get("lease") or history.get("token") or ""
        # By the name in the message, which a release from before a rename goes by too.
        own = run.fields["job"]
        names = [name for name in (run.name, *run.delivery.spec.aliases) if name != own]
        earlier = await gather(self.system.table.get(self._key(name)) for name in names)
        for value in filter(None, earlier):
            self._claim(value)
            if self._refusal:
                return self._refusal
        await self.take(self.system.cell(self._key(own)), self._claim)
        self.first &= not any(earlier)
        self._open = self._done = isinstance(self._refusal, Finished)
        return self._refusal

    async def release(self, outcome: Outcome) -> None:
        step, attempts = self.run.step, self.run.attempts
        if isinstance(outcome, Finished | Skipped) and not _is_cancelled(outcome):
            attempts.note(lease=self.owner)
            self._open = True
            if not (self.run.is_awaited and self._has_followers):
                self.urgent = True  # Unless the record can be written now.
                await self._record(
                    (outcome.result or {}) if isinstance(outcome, Finished) else None
                )
                self.urgent = not self._done
        elif is_away(outcome):
            attempts.note(lease=self.owner)
            until = self.system.clock.now() + delay_of(outcome)
            await self.change_if_ours(lambda value: {**value, "until": until})
        elif isinstance(outcome, Snoozed) and outcome.copy:
            self._open = self.urgent = True  # The next step can begin only once it has been sent.
        else:
            await self._leave_at(0 if isinstance(outcome, Dead) else step)

    async def commit(self, outcome: Outcome) -> None:
        if self._open:
            await self._complete({})

    async def observe(self, outcome: Outcome) -> None:
        if self._open and isinstance(outcome, Snoozed):
            await self._leave_at(self.run.step + self.run.acknowledged)
        elif self._open and isinstance(outcome, Deferred) and not self._done:
            await self._record(outcome.result)

    async def _leave_at(self, step: int) -> None:
        """Give the lease up. Deliveries of an earlier step are duplicates from now on."""
        await self.change_if_ours(lambda _: {"step": step, **self._twin})

    def _claim(self, value: Value) -> Value | None:
        run, self._refusal = self.run, None
        self.first = not value
        owed = value.get("owed", {}).get("to") == self._followers
        held_for = value.get("until", 0) - self.system.clock.now()
        if (value.get("done") and not owed) or value.get("step", 0) > run.step:
            self._refusal = Skipped("duplicate", twin=value)
        elif held_for > 0 and value["owner"] != self.owner:
            self._refusal = self.wait("a duplicate is running", held_for)
        elif owed:
            self._refusal = replay(value["owed"]["result"])
        self.held = not self._refusal
        lease = {"owner": self.owner, "until": self.until(), "step": run.step, **self._twin}
        return lease if self.held else None

    async def _record(self, result: Value | None) -> None:
        """Write that the job is done, with what a redelivery would need to pass that on."""
        if result is None or not self._has_followers:
            await self._complete({})
        elif len(as_stored(result)) <= MAX_VALUE:
            owed = {"to": self._followers, "result": result}
            await self._complete({"owed": owed, "owner": self.owner, "until": self.until()})

    async def _complete(self, debt: Value) -> None:
        await self.change(lambda _: {"done": True, **self._twin, **debt})
        self._done, self._open = True, bool(debt)

    @property
    def _has_followers(self) -> bool:
        others = (type(each) for each in self.run.features if each is not self)
        return any(kind.commit is not Feature.commit for kind in others)

    @property
    def _twin(self) -> Value:
        """What a duplicate may differ in."""
        return {name: self.run.fields.get(name) for name in self.system.features.identifying}

    @property
    def _followers(self) -> str:
        """Stands for all that this message asks of other features."""
        asked = sorted(self.system.features.fields - self.fields.keys())
        return digest({name: value for name in asked if (value := self.run.fields.get(name))})

    def _key(self, job: str) -> tuple[str, str]:
        run, tick, data = self.run, tick_of(self.run.fields), self.run.fields.get("data")
        is_tick = tick is not None and run.id == tick_id(run.fields["job"], data, tick)
        return f"once#{job}#{tick_id(job, data, tick) if is_tick else run.id}", "-"


def _is_cancelled(outcome: Outcome) -> bool:
    return isinstance(outcome, Skipped) and outcome.cancelled
