"""What becomes of a run, and the pure decision that leads there."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from joblane.core.failure import GROUP
from joblane.errors import BusinessError, JobFailedError, Permanent, RetryAfter, Snooze
from joblane.model.retry import Retry

Kind = Literal[
    "finished", "retrying", "dead", "failed", "snoozed", "handed_off", "deferred", "skipped"
]
CANCELLED = "it was cancelled"
_STEERING = (BusinessError, Snooze, Permanent, RetryAfter)
_GRAVITY = ("finished", "snoozed", "retrying", "dead")


class Outcome(NamedTuple):
    """`failed` is a failure outside a queue, which Joblane neither retries nor keeps."""

    kind: Kind
    output: Any = None
    error: BaseException | None = None
    #: Seconds until the job is due again.
    delay: float = 0
    #: Why a job was deferred or skipped.
    reason: str = ""


def decide(error: BaseException, retry: Retry, wait: float, last: bool, state: Any) -> Outcome:
    """Return the outcome of a run that raised, on its `last` attempt or with a backoff to `wait`.

    Of the errors in an exception group, the gravest decides, and then the longest wait.
    """
    outcomes = []
    for *groups, each in paths(error):
        if isinstance(each, BusinessError) and each.relayed_from:
            each = _as_failure(each)
        if isinstance(each, BusinessError):
            outcomes.append(Outcome("finished", error=each))
        elif isinstance(each, Snooze):
            state = state if each.keeps_state else each.state
            outcomes.append(Outcome("snoozed", delay=each.delay))
        elif isinstance(each, RetryAfter) and not last:
            outcomes.append(Outcome("retrying", error=each, delay=each.delay))
        elif isinstance(each, Permanent) or last or not retry.covers(each, *groups):
            outcomes.append(Outcome("dead", error=each))
        else:
            outcomes.append(Outcome("retrying", error=each, delay=wait))
    chosen = max(outcomes, key=_gravity)
    if len(outcomes) > 1 and chosen.error is not None:
        vars(chosen.error)[GROUP] = error
    return chosen._replace(output=state) if chosen.kind == "snoozed" else chosen


def paths(error: BaseException) -> list[tuple[BaseException, ...]]:
    """Return each error of an exception group, after the groups that it is in."""
    if isinstance(error, BaseExceptionGroup) and not isinstance(error, _STEERING):
        return [(error, *path) for each in error.exceptions for path in paths(each)]
    return [(error,)]


def _gravity(outcome: Outcome) -> tuple[int, bool, float]:
    return _GRAVITY.index(outcome.kind), isinstance(outcome.error, Permanent), outcome.delay


def _as_failure(error: BusinessError) -> JobFailedError:
    failure = JobFailedError(
        f"Job {error.relayed_from!r}, which this job waited for, ended with code {error.code!r}. "
        "Catch BusinessError around result() to act on it."
    )
    return failure.with_traceback(error.__traceback__)


def deferred(reason: str, delay: float = 0) -> Outcome:
    return Outcome("deferred", delay=delay, reason=reason)


def held_back(delay: float) -> Outcome:
    return deferred("it waits for its FIFO group", delay)


def skipped(reason: str) -> Outcome:
    return Outcome("skipped", reason=reason)
