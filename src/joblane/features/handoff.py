"""Handing a job to another process.

The message stays in its queue, hidden until the time is up. An answer is written to the token's
item and makes the message visible, so that the ordinary lifecycle settles it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from joblane.core.calls import Call
from joblane.core.failure import Failure, RecordedError, business_result, describe
from joblane.core.feature import Feature, Grant, Needs
from joblane.core.outcome import Away, Dead, Deferred, Outcome, is_away, replay
from joblane.core.ports import Address, Key, Value
from joblane.core.results import storable
from joblane.core.run import Run
from joblane.core.system import System
from joblane.core.table import Change
from joblane.core.witness import Claim
from joblane.errors import (
    BusinessError,
    JobFailedError,
    JoblaneError,
    JobTimeoutError,
    Permanent,
    UnknownJobError,
)
from joblane.model.message import new_id
from joblane.model.queue import MAX_STAY, RETENTION
from joblane.units import HOUR, Duration, seconds

_LATE = {"answer": {"late": True}}


class HandOff(Feature):
    """It joins a run when the job takes a token, or when its history has one."""

    needs = Needs(
        "hand_off",
        Grant(
            "HandOffPolicy",
            "Answer jobs that were handed off",
            items=["handoff#*"],
            actions=["sqs:ChangeMessageVisibility"],
        ),
    )

    _token: str | None = None
    _until = 0.0

    @classmethod
    def joins(cls, run: Run) -> bool:
        return "token" in (run.attempts.history or ())

    def begin(self, timeout: Duration) -> str:
        if not self.run.delivery.source:
            raise JoblaneError("Only a job that came from a queue can be handed off.")
        if not self._token:
            system, token = self.system, new_id()
            until = system.clock.now() + seconds(timeout, "hand_off's timeout", 1, MAX_STAY - HOUR)
            record = {"job": self.run.name, "until": until}
            if system.witness:
                system.witness.claimed(self.run, Claim(_key(token), token, _void_at_the_end))
            system.drive(_update(system, token, lambda _: record, expected=False))
            self._token, self._until = token, until
        return self._token

    def returned(self) -> Outcome | None:
        return Away(max(self._until - self.system.clock.now(), 0)) if self._token else None

    async def admit(self) -> Outcome | None:
        attempts, now = self.run.attempts, self.system.clock.now()
        assert attempts.history

        def expire(value: Value) -> Value | None:
            overdue = "answer" not in value and value.get("until", 0) <= now
            return value | _LATE if overdue else None

        value = await _update(self.system, attempts.history["token"], expire)
        match value.get("answer"):
            case None:
                self._token = attempts.history["token"]
                return Deferred("it is handed off", value["until"] - now, away=True)
            case {"late": True}:
                late = JobTimeoutError(f"Nobody completed job {self.run.name!r} in time.")
                return attempts.decide(late)
            case {"failure": failure, "permanent": permanent}:
                error = RecordedError(Failure(*failure))
                return Dead(error) if permanent else attempts.decide(error)
        return replay(value["answer"])

    async def secure(self, outcome: Outcome) -> None:
        if self._token and self.system.witness:
            self.system.witness.released(self.run)
        if self._token and is_away(outcome):
            self.run.attempts.note(token=self._token)
            self.urgent = True  # Only the history ties an answer to this message.
        elif self._token:
            # The job failed after taking a token, so an answer must not seem to count.
            token, self._token = self._token, None
            await _update(self.system, token, lambda value: value | _LATE)

    async def hidden(self) -> None:
        """Let an answer wake the message, now that its visibility has been set."""
        delivery = self.run.delivery
        if self._token and delivery.source:
            where = {
                "queue": delivery.source.queue.name,
                "receipt": delivery.record["receiptHandle"],
            }
            value = await _update(self.system, self._token, lambda value: value | where)
            if "answer" in value:
                await Call(_wake, self.system, value)


def complete(system: System, token: str, output: Any) -> None:
    def answer(job: str) -> Value:
        returns = system.registry.find(job).signature.output
        return storable(job, returns.dump(returns.check(output)))

    _answer(system, token, answer)


def fail(system: System, token: str, error: Exception | str) -> None:
    if isinstance(error, BusinessError):
        answer = business_result(error)
    else:
        failure = describe(JobFailedError(error) if isinstance(error, str) else error)
        answer = {"failure": failure, "permanent": isinstance(error, Permanent)}
    _answer(system, token, lambda _: answer)


def _answer(system: System, token: str, answer: Callable[[str], Value]) -> None:
    mine = new_id()

    def change(value: Value) -> Value | None:
        if "answer" in value or value.get("until", 0) <= system.clock.now():
            return None
        return {**value, "answer": answer(value["job"]), "by": mine}

    value = system.drive(_update(system, token, change))
    if value.get("by") != mine:
        raise UnknownJobError("That token is unknown, has been answered, or has run out.")
    if "receipt" in value:
        _wake(system, value)


def _wake(system: System, value: Value) -> None:
    try:
        source = Address(system.registry.queue(value["queue"]))
        system.backend.hide(source, [(value["receipt"], 0)])
    except JoblaneError as error:
        system.telemetry.fault("the answer is kept, and takes effect at the timeout", error)


async def _update(system: System, token: str, change: Change, expected: bool = True) -> Value:
    return await system.cell(_key(token)).update(change, RETENTION, expected)


def _void_at_the_end(value: Value, token: str, until: float) -> Value | None:
    """A job that was ended with its process has failed, so an answer must not seem to count."""
    return None if until else value | _LATE


def _key(token: str) -> Key:
    return f"handoff#{token}", "-"
