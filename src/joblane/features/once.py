"""One run of an id: a lease while it runs, and a completion record afterwards."""

from __future__ import annotations

from joblane.core import attempts
from joblane.core.leases import Lease
from joblane.core.outcome import CANCELLED, Outcome, deferred, skipped
from joblane.core.ports import Value
from joblane.core.run import Run
from joblane.errors import BackendError
from joblane.model.message import digest, tick_id

_TRIES = 3
_SOON = 5


class Once(Lease):
    """A record that is `done` may still have a result `owed` to the followers of one message."""

    #: Whether no delivery of this id came before.
    first = True
    _owed: Value | None = None

    def take(self) -> Outcome | None:
        return super().take() or self._replay()

    def meet(self, value: Value) -> Outcome | None:
        """Return what a record under another of the job's names means for this run."""
        self.claim(value)
        return self.refusal or self._replay()

    def claim(self, value: Value) -> Value | None:
        run, history = self.run, self.run.history or {}
        self.first, self.refusal, self._owed = not value, None, None
        held_for = value.get("until", 0) - run.system.clock.now()
        if value.get("owed", {}).get("to") == self._followers():
            self._owed = value["owed"]["result"]
            return None
        if value.get("done") or value.get("step", 0) > run.step:
            self.refusal = skipped("duplicate")
            run.member_of_twin = value.get("member")
        elif held_for > 0 and value["owner"] not in (history.get("token"), history.get("lease")):
            self.refusal = self.wait("a duplicate is running", held_for)
        lease = {"owner": self.owner, "until": self.until(), "step": run.step}
        return None if self.refusal else lease

    def give_up(self) -> None:
        run = self.run
        assert run.outcome
        kind, member = run.outcome.kind, run.message.get("member")
        if kind in ("finished", "skipped") and run.outcome.reason != CANCELLED:
            self._complete({"done": True, "member": member})
        elif kind == "deferred" and run.result is not None:
            owed = {"to": self._followers(), "result": run.result}
            self._complete({"done": True, "member": member, "owed": owed})
        elif kind == "snoozed" and run.acknowledged:
            self.change_if_held(lambda _: {"step": run.step + 1, "member": member})
        elif run.token:
            self.change_if_held(lambda v: {**v, "owner": run.token, "until": run.token_until})
        else:
            step = 0 if kind == "dead" else run.step
            self.change_if_held(lambda _: {"step": step})

    def _replay(self) -> Outcome | None:
        return None if self._owed is None else self.run.replay(self._owed)

    def _followers(self) -> str:
        return digest(*map(self.run.message.get, ("then", "on_error", "member", "channel")))

    def _complete(self, record: Value) -> None:
        for tries in range(1, _TRIES + 1):
            try:
                self.cell.update(lambda _: record)
                return
            except BackendError:
                if tries == _TRIES:
                    self._come_again()
                    raise
                self.run.system.clock.sleep(0.05 * tries)

    def _come_again(self) -> None:
        """Have the message back before the lease runs out, to write the record and no more."""
        run = self.run
        assert run.outcome
        if run.source and run.outcome.kind != "skipped":
            attempts.write(run, run.attempt - 1, result=run.result or {}, lease=self.owner)
            run.acknowledged = False
            run.outcome = deferred("its completion could not be written down", _SOON)


def take_once(run: Run) -> Outcome | None:
    assert run.spec
    if not (run.spec.once or run.message.get("once") or run.tick is not None):
        return None
    first = True
    for name in run.spec.aliases:
        if item := run.system.store.get((_name(run, name), "-")):
            first = False
            if refusal := Once(run, _name(run, name)).meet(item.value):
                return refusal
    once = Once(run, _name(run, run.name))
    refusal = once.take()
    once.first &= first
    return refusal


def _name(run: Run, job: str) -> str:
    is_tick = run.tick is not None and run.id == tick_id(run.name, run.data, run.tick)
    return f"once#{job}#{tick_id(job, run.data, run.tick) if is_tick else run.id}"
