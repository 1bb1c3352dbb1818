"""Handing a job to another process.

The message stays in its queue, hidden until the time is up. An answer is written to the token's
item and makes the message visible, so that the ordinary lifecycle settles it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from joblane.core.failure import Failure, RecordedError, business_result, describe
from joblane.core.outcome import Outcome, deferred
from joblane.core.ports import MAX_VALUE, Address, Value, as_stored
from joblane.core.system import System
from joblane.core.table import Cell
from joblane.errors import (
    BusinessError,
    InvalidOutputError,
    JobFailedError,
    JoblaneError,
    JobTimeoutError,
    Permanent,
    UnknownJobError,
)
from joblane.model.message import new_id
from joblane.model.queue import MAX_STAY, RETENTION
from joblane.units import Duration, seconds

if TYPE_CHECKING:
    from joblane.core.run import Run


def begin(run: Run, timeout: Duration) -> str:
    if not run.source:
        raise JoblaneError("Only a job that came from a queue can be handed off.")
    token = new_id()
    until = run.system.clock.now() + seconds(timeout, "hand_off's timeout", 1, MAX_STAY - 3600)
    _cell(run.system, token, new=True).update(lambda _: {"job": run.name, "until": until})
    run.token, run.token_until = token, until
    return token


def withdraw(run: Run) -> None:
    """The job failed after taking a token, so an answer must not seem to count."""
    assert run.token
    token, run.token = run.token, None
    _cell(run.system, token).update(lambda value: {**value, "answer": {"late": True}})


def park(run: Run) -> None:
    """Let an answer wake the message, now that its visibility has been set."""
    assert run.token and run.source
    where = {"queue": run.source.queue.name, "receipt": run.record["receiptHandle"]}
    value = _cell(run.system, run.token).update(lambda value: {**value, **where})
    if "answer" in value:
        _wake(run.system, value)


def verdict(run: Run, token: str) -> Outcome:
    now = run.system.clock.now()

    def expire(value: Value) -> Value | None:
        overdue = "answer" not in value and value.get("until", 0) <= now
        return {**value, "answer": {"late": True}} if overdue else None

    value = _cell(run.system, token).update(expire)
    match value.get("answer"):
        case None:
            run.token, run.token_until = token, value["until"]
            return deferred("it is handed off", value["until"] - now)
        case {"late": True}:
            return run.decide(JobTimeoutError(f"Nobody completed job {run.name!r} in time."))
        case {"failure": failure, "permanent": permanent}:
            error = RecordedError(Failure(*failure))
            return Outcome("dead", error=error) if permanent else run.decide(error)
    return run.replay(value["answer"])


def complete(system: System, token: str, output: Any) -> None:
    def answer(job: str) -> Value:
        returns = system.registry.find(job).signature.output
        result = returns.dump(returns.check(output))
        if len(as_stored(result)) > MAX_VALUE:
            raise InvalidOutputError(f"The output is too large to store ({MAX_VALUE:,} bytes).")
        return result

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

    value = _cell(system, token).update(change)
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


def _cell(system: System, token: str, new: bool = False) -> Cell:
    return Cell(system, (f"handoff#{token}", "-"), RETENTION, expected=not new)
