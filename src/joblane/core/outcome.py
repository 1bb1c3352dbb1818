"""What becomes of a run, and the pure decision that leads there."""

from typing import Any, Literal, NamedTuple

from joblane.core.failure import GROUP, business_result
from joblane.core.ports import Prepared, Value
from joblane.errors import BusinessError, JobFailedError, Permanent, RetryAfter, Snooze
from joblane.model.retry import Retry


class Finished(NamedTuple):
    """The job returned, or raised a `BusinessError`."""

    output: Any = None
    error: BusinessError | None = None
    #: The output or the code as JSON, if anything needs that.
    result: Value | None = None
    #: The id of the job that goes on from here.
    next: str | None = None
    #: Whether something takes up the error's code.
    handled: bool = False
    kind: Literal["finished"] = "finished"


class Skipped(NamedTuple):
    """The job is not to run, and its message goes."""

    reason: str
    #: Whether its work will never be done.
    cancelled: bool = False
    #: For a duplicate, the fields by which its twin differed or might have.
    twin: Value | None = None
    #: The messages to send in its place.
    instead: tuple[Prepared, ...] = ()
    kind: Literal["skipped"] = "skipped"


class Retrying(NamedTuple):
    """The job spent an attempt, and comes again after `delay`."""

    error: BaseException
    delay: float
    kind: Literal["retrying"] = "retrying"


class Snoozed(NamedTuple):
    """The job asked to go on after `delay`."""

    delay: float
    state: Any
    #: The message that goes on, unless this one waits in place.
    copy: Prepared | None = None
    kind: Literal["snoozed"] = "snoozed"


class Away(NamedTuple):
    """The job goes on elsewhere, and its message waits in place for up to `delay`."""

    delay: float
    kind: Literal["handed_off"] = "handed_off"


class Deferred(NamedTuple):
    """The job goes back for `delay`, with no attempt spent."""

    reason: str
    delay: float = 0
    #: Whether it is still going on elsewhere.
    away: bool = False
    #: Whether something will bring it back sooner.
    wakeable: bool = False
    #: The result of a job that has finished, and comes again only to pass that on.
    result: Value | None = None
    kind: Literal["deferred"] = "deferred"


class Dead(NamedTuple):
    """The job goes to the dead letters."""

    error: BaseException
    kind: Literal["dead"] = "dead"


class Failed(NamedTuple):
    """The job failed outside a queue, where Joblane neither retries nor keeps it."""

    error: BaseException
    kind: Literal["failed"] = "failed"


Waiting = Retrying | Snoozed | Away | Deferred
Outcome = Finished | Skipped | Waiting | Dead | Failed

_STEERING = (BusinessError, Snooze, Permanent, RetryAfter)
_GRAVITY = ("finished", "snoozed", "retrying", "dead")


def error_of(outcome: Outcome) -> BaseException | None:
    return getattr(outcome, "error", None)


def delay_of(outcome: Outcome | None) -> float:
    return getattr(outcome, "delay", 0)


def is_away(outcome: Outcome) -> bool:
    """Whether the job is under way although this run has ended."""
    return isinstance(outcome, Away) or (isinstance(outcome, Deferred) and outcome.away)


def is_wakeable(outcome: Outcome | None) -> bool:
    """Whether the message may come again before its delay is over."""
    return outcome is not None and (is_away(outcome) or getattr(outcome, "wakeable", False))


def without_payload(outcome: Outcome) -> Outcome:
    """Return what is worth keeping of an outcome that has been acted on."""
    if isinstance(outcome, Finished | Deferred):
        return outcome._replace(result=None) if outcome.result else outcome
    return Snoozed(outcome.delay, None) if isinstance(outcome, Snoozed) else outcome


def replay(result: Value) -> Finished:
    """Return the outcome of a job that finished earlier, or elsewhere."""
    error = BusinessError(result["code"], result["message"]) if "code" in result else None
    return Finished(result.get("output"), error, result)


def decide(error: BaseException, retry: Retry, wait: float, last: bool, state: Any) -> Outcome:
    """Return the outcome of a run that raised, on its `last` attempt or with a backoff to `wait`.

    Of the errors in an exception group, the gravest decides, and then the longest wait.
    """
    outcomes: list[Outcome] = []
    for *groups, each in paths(error):
        if isinstance(each, BusinessError) and each.relayed_from:
            each = _as_failure(each)
        if isinstance(each, BusinessError):
            outcomes.append(Finished(error=each, result=business_result(each)))
        elif isinstance(each, Snooze):
            state = state if each.keeps_state else each.state
            outcomes.append(Snoozed(each.delay, state))
        elif isinstance(each, RetryAfter) and not last:
            outcomes.append(Retrying(each, each.delay))
        elif isinstance(each, Permanent) or last or not retry.covers(each, *groups):
            outcomes.append(Dead(each))
        else:
            outcomes.append(Retrying(each, wait))
    chosen = max(outcomes, key=_gravity)
    if len(outcomes) > 1 and (named := error_of(chosen)) is not None:
        vars(named)[GROUP] = error
    return Snoozed(chosen.delay, state) if isinstance(chosen, Snoozed) else chosen


def paths(error: BaseException) -> list[tuple[BaseException, ...]]:
    """Return each error of an exception group, after the groups that it is in."""
    if isinstance(error, BaseExceptionGroup) and not isinstance(error, _STEERING):
        return [(error, *path) for each in error.exceptions for path in paths(each)]
    return [(error,)]


def _gravity(outcome: Outcome) -> tuple[int, bool, float]:
    permanent = isinstance(error_of(outcome), Permanent)
    return _GRAVITY.index(outcome.kind), permanent, delay_of(outcome)


def _as_failure(error: BusinessError) -> JobFailedError:
    failure = JobFailedError(
        f"Job {error.relayed_from!r}, which this job waited for, ended with code {error.code!r}. "
        "Catch BusinessError around result() to act on it."
    )
    return failure.with_traceback(error.__traceback__)
