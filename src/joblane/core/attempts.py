"""Counting runs, not deliveries.

A first delivery touches no table. A failure is written down, and a redelivery is written down
before it runs, so that crashes count and throttles do not. The history belongs to the SQS
message, so a redriven job starts afresh.
"""

from __future__ import annotations

from typing import Any

from joblane.core.delivery import Delivery
from joblane.core.failure import Failure, RecordedError
from joblane.core.outcome import Dead, Outcome, Retrying, decide, replay
from joblane.core.ports import Key, Value
from joblane.core.system import System
from joblane.errors import CrashError
from joblane.model.message import Fields
from joblane.model.queue import RETENTION
from joblane.model.retry import DEFAULT_RETRY

_COUNTS = {"runs", "allowed", "state", "misses", "since", "due", "running", "crashes", "again"}


class Attempts:
    """What one run knows of its message's earlier deliveries, and leaves for the next."""

    allowed: int
    #: What the table said, once it has been asked. It stays None without a table.
    history: Value | None = None
    #: Whether the table has been told that this run began.
    claimed = False
    #: What features want the next delivery to know.
    notes: Fields = {}

    def __init__(self, system: System, delivery: Delivery) -> None:
        self._system = system
        self._delivery = delivery
        spec, fields = delivery.spec, delivery.envelope.fields
        self.retry = spec.retry if spec and not delivery.problem else DEFAULT_RETRY
        #: Whether `number` takes earlier deliveries into account.
        self.counted = delivery.receives == 1
        self._count(fields if delivery.source else {"state": fields.get("state")})

    @property
    def crashes(self) -> int:
        """How many of the last runs began and never ended: none, one, or two for any more."""
        history = self.history or {}
        return 1 + bool(history.get("again")) if history.get("running") else 0

    @property
    def early(self) -> float:
        """The seconds for which the job must still wait."""
        due: float = (self.history or {}).get("due", 0)
        return max(due - self._system.clock.now(), 0)

    @property
    def is_bound(self) -> bool:
        """Whether the history holds something that a copy of the message would lose."""
        return not (_COUNTS | self._system.features.fields).issuperset(self.history or ())

    @property
    def has_crashed(self) -> bool:
        return bool(self.crashes or (self.history or {}).get("crashes"))

    @property
    def has_verdict(self) -> bool:
        """Whether an earlier delivery earned an outcome, and could not deliver it."""
        history = self.history or {}
        # Never for one crash alone, which may have been the machine's.
        spent = history.get("running") == "alone" and history["crashes"]
        return "result" in history or "dead" in history or (spent and self.number > self.allowed)

    def take_verdict(self) -> Outcome:
        assert self.history
        if "result" in self.history:
            return replay(self.history["result"])
        self.number -= 1
        if "dead" in self.history:
            return Dead(RecordedError(Failure(*self.history["dead"])))
        return Dead(
            CrashError(
                f"The process died while job {self._delivery.name!r} was running: it crashed, "
                "exited, ran out of memory or was killed."
            )
        )

    def decide(self, error: BaseException) -> Outcome:
        """Return what an error means on this attempt."""
        wait = self.retry.wait(self.number, self._system.chance())
        return decide(error, self.retry, wait, self.number >= self.allowed, self.state)

    def retry_or_die(self, error: BaseException) -> Outcome:
        """Return what a failure means that `Retry` cannot exclude."""
        if self.number >= self.allowed:
            return Dead(error)
        return Retrying(error, self.retry.wait(self.number, self._system.chance()))

    def note(self, **notes: Any) -> None:
        """Add to what is written if the message comes again.

        A note with the name of one of a feature's fields stands for that field: it is kept by
        later deliveries, and goes into a copy of the message.
        """
        self.notes = {**self.notes, **notes}

    def progress(self, runs: int, state: Any) -> dict[str, Any]:
        """Return what a later delivery must know, for the history or for a copy of the message."""
        allowed = None if self.allowed == self.retry.attempts else self.allowed
        return {"runs": runs, "allowed": allowed, "state": state, **self._travelling(self.notes)}

    async def recall(self) -> None:
        if self.counted:
            return
        if self._system.optional_store:
            self.history = await self._system.table.get(self._key) or {}
            self.notes = {**self._travelling(self.history), **self.notes}
        self._count({**self._delivery.envelope.fields, **(self.history or {})})
        self.counted = True
        if self.history is None:
            self.number += self._delivery.receives - 1
        elif self.history.get("running") == "shared" and not self._delivery.problem:
            self.number -= 1  # Any of its neighbours may have killed the process.

    async def claim(self, alone: bool) -> None:
        """Say that a redelivery's run begins, with or without other jobs beside it."""
        if self.history is not None:
            self.claimed = True
            crashes = self.history.get("crashes", 0) + (self.history.get("running") == "alone")
            running = "alone" if alone else "shared"
            await self.write(self.number, running=running, crashes=crashes, again=self.crashes > 0)

    def resume(self) -> None:
        """After `recall`: go on with a run that another process has begun, and perhaps claimed."""
        running = (self.history or {}).get("running")
        self.claimed = bool(running)
        self.number -= running == "alone"

    async def suspect(self, crashes: int) -> None:
        """Say that the run has ended in one or two `crashes`, which may have been a neighbour's."""
        history, self.claimed = self.history or {}, False
        again = crashes > 1 or bool(history.get("again"))
        known = history.get("crashes", 0)
        await self.write(self.number, running="shared", crashes=known, again=again)

    async def write(self, runs: int, **more: Any) -> None:
        """Replace the history, if there is a table."""
        if self._system.optional_store:
            history = self.history or {}
            since = history.get("since", self._system.clock.now())
            missed = self._delivery.problem
            known = {**history, "misses": runs} if missed else self.progress(runs, self.state)
            value = {**known, "since": since, **self.notes, **more}
            await self._system.table.put(self._key, value, RETENTION)

    async def remember(self) -> None:
        """Write the notes, and leave the rest of the history as it was."""
        history = {"since": self._system.clock.now(), **(self.history or {}), **self.notes}
        await self._system.table.put(self._key, history, RETENTION)

    async def forget(self) -> None:
        if self.claimed or self.history:
            await self._system.table.delete(self._key)

    def _travelling(self, notes: Fields) -> dict[str, Any]:
        return {name: note for name, note in notes.items() if name in self._system.features.fields}

    def _count(self, known: Fields) -> None:
        if self._delivery.problem:
            # Deliveries that found no job to call are counted apart, and cost the job nothing.
            known = {"runs": (self.history or {}).get("misses")}
        self.number: int = (known.get("runs") or 0) + 1
        self.allowed = known.get("allowed") or self.retry.attempts
        self.state: Any = known.get("state")

    @property
    def _key(self) -> Key:
        return f"attempts#{self._delivery.record['messageId']}", "-"
