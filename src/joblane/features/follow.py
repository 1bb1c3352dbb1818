"""What a followed job adds to the lifecycle.

Every step here can be repeated without harm, and the message is acknowledged only after the last.
"""

from __future__ import annotations

from typing import Any

from joblane.core.failure import business_result, describe
from joblane.core.outcome import CANCELLED, Outcome, skipped
from joblane.core.ports import MAX_VALUE, Value, as_stored
from joblane.core.run import Run
from joblane.errors import BusinessError, InvalidDataError, InvalidOutputError
from joblane.features import chains, channels, groups, tracking


def begin(run: Run) -> Outcome | None:
    if run.tracked and not tracking.begin(run):
        return skipped(CANCELLED)
    channels.publish(run, "taken")
    return None


def _result_of(run: Run) -> Value:
    """Return a finished or dead run's result as JSON, or raise `InvalidOutputError`."""
    assert run.outcome
    error = run.outcome.error
    if isinstance(error, BusinessError):
        return business_result(error)
    if error is not None:
        return dict(zip(("error", "message"), describe(error), strict=False))
    stored = run.tracked or run.message.get("channel")
    if not (run.spec and (stored or run.message.get("then"))):
        return {}
    result = _output_of(run)
    if stored and (size := len(as_stored(result))) > MAX_VALUE:
        raise InvalidOutputError(
            f"Job {run.name!r} returned {size:,} bytes, too large to store (the limit is "
            f"{MAX_VALUE:,}). Put it elsewhere, such as S3, and return its key."
        )
    return result


def _output_of(run: Run) -> Value:
    assert run.spec and run.outcome
    returns, output, link = run.spec.signature.output, run.outcome.output, run.message.get("then")
    if not (run.tracked or link):
        return {"output": returns.show(output)}
    successor = link and run.system.registry.names.get(link["job"])
    if returns.is_typed or run.tracked or not (link and successor):
        return returns.dump(output)
    # With no annotation of its own, an output travels by those of the job that takes it.
    try:
        content = successor.signature.carry(output, {**run.headers, **(link.get("headers") or {})})
    except Exception as error:
        raise returns.refusal(error) from None
    return {"output": content["data"]} | ({"unset": content["unset"]} if "unset" in content else {})


def conclude(run: Run) -> None:
    """Pass on the result of a job that has ended. If this raises, it must be done again."""
    assert run.outcome
    kind = run.outcome.kind
    if kind == "skipped":
        _pass_over(run)
        if run.tracked and run.spec and run.spec.aliases:
            tracking.inherit(run)
        channels.publish(run, kind, {"reason": run.outcome.reason})
        return
    run.result = result = _result_of(run) if run.result is None else run.result
    try:
        successor = chains.send_successor(run, result) if kind == "finished" else None
    except InvalidDataError as error:
        raise InvalidOutputError(
            f"The output of job {run.name!r} cannot be passed on. {error}"
        ) from None
    run.unhandled = "code" in result and not (successor or run.tracked)
    if not successor:
        groups.count(run, done=kind == "finished")
    if run.tracked:
        tracking.note(run, kind, result)
    shown = {key: each for key, each in result.items() if key != "unset"}
    channels.publish(run, kind, shown, stream="results")
    event: dict[str, Any] = {key: each for key, each in shown.items() if key != "output"}
    channels.publish(run, kind, event | ({"next": successor} if successor else {}))


def _pass_over(run: Run) -> None:
    """A group must not wait for a member that will never run."""
    assert run.outcome
    if run.outcome.reason == CANCELLED:
        groups.count(run, done=False)
    elif run.member_of_twin != run.message.get("member"):
        groups.count(run, done=True)


def fail(run: Run) -> None:
    """Note the failure of a direct run, which only its caller can try again."""
    assert run.outcome
    if run.tracked and run.outcome.kind == "failed":
        tracking.note(run, "failed", _result_of(run))
    elif run.tracked and run.started and not run.kept:
        tracking.note(run, "failed", {"error": "JobFailedError", "message": run.outcome.reason})


def postpone(run: Run) -> None:
    assert run.outcome
    kind, _, error, delay, _ = run.outcome
    if kind == "retrying":
        channels.publish(run, kind, _result_of(run) | {"delay": delay})
    if run.tracked and (run.started or error is not None):
        tracking.note(run, "retrying" if kind == "deferred" else kind, {})
