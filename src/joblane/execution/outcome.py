"""What becomes of a run, and the pure decision that leads there."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from joblane.declarations.errors import BusinessError, Permanent, RetryAfter, Snooze
from joblane.declarations.retry import Retry

Kind = Literal[
    "finished", "retrying", "dead", "failed", "snoozed", "handed_off", "deferred", "skipped"
]
CANCELLED = "it was cancelled"


class Outcome(NamedTuple):
    """`failed` is a failure outside a queue, which Joblane neither retries nor keeps."""

    kind: Kind
    output: Any = None
    error: BaseException | None = None
    #: Seconds until the job is due again.
    delay: float = 0
    #: Why a job was deferred or skipped.
    reason: str = ""


def decide(
    error: BaseException, attempt: int, allowed: int, retry: Retry, chance: float
) -> Outcome:
    """Return the outcome of a run that raised. `chance`, from 0 to 1, is the jitter."""
    if isinstance(error, BusinessError):
        return Outcome("finished", error=error)
    if isinstance(error, Snooze):
        return Outcome("snoozed", output=error.state, delay=error.delay)
    if isinstance(error, Permanent) or attempt >= allowed:
        return Outcome("dead", error=error)
    if isinstance(error, RetryAfter):
        return Outcome("retrying", error=error, delay=error.delay)
    if not retry.covers(error):
        return Outcome("dead", error=error)
    return Outcome("retrying", error=error, delay=retry.wait(attempt, chance))


def deferred(reason: str, delay: float = 0) -> Outcome:
    return Outcome("deferred", delay=delay, reason=reason)


def held_back(delay: float) -> Outcome:
    return deferred("it waits for its FIFO group", delay)


def skipped(reason: str) -> Outcome:
    return Outcome("skipped", reason=reason)
