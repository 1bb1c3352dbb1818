"""What a followed job adds to the lifecycle.

Every step here can be repeated without harm, and the message is acknowledged only after the last.
"""

from __future__ import annotations

import json
from typing import Any

from joblane.declarations.errors import BusinessError, InvalidOutputError, JobTooLargeError
from joblane.execution.observing.failure import describe
from joblane.execution.outcome import CANCELLED, Outcome, skipped
from joblane.execution.ports import MAX_VALUE, Value
from joblane.execution.results import chains, channels, groups, tracking
from joblane.execution.run import Run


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
        return {"code": error.code, "message": str(error.message)[:1024]}
    if error is not None:
        return dict(zip(("error", "message"), describe(error), strict=False))
    stored = run.tracked or run.message.get("channel")
    if not (run.spec and (stored or run.message.get("then"))):
        return {}
    output = run.spec.signature.dump_output(run.outcome.output)
    if stored and (size := len(json.dumps(output))) > MAX_VALUE:
        raise InvalidOutputError(
            f"Job {run.name!r} returned {size:,} bytes, too large to store (the limit is "
            f"{MAX_VALUE:,}). Put it elsewhere, such as S3, and return its key."
        )
    return {"output": output}


def conclude(run: Run) -> None:
    """Pass on the result of a job that has ended. If this raises, it must be done again."""
    assert run.outcome
    kind = run.outcome.kind
    if kind == "skipped":
        _pass_over(run)
        channels.publish(run, kind, {"reason": run.outcome.reason})
        return
    run.result = result = _result_of(run) if run.result is None else run.result
    try:
        successor = chains.send_successor(run, result) if kind == "finished" else None
    except JobTooLargeError as error:
        raise InvalidOutputError(f"The output of job {run.name!r} is too large: {error}") from None
    run.unhandled = "code" in result and not (successor or run.tracked)
    if not successor:
        groups.count(run, done=kind == "finished")
    if run.tracked:
        tracking.note(run, kind, result)
    channels.publish(run, kind, result, stream="results")
    event: dict[str, Any] = {key: each for key, each in result.items() if key != "output"}
    channels.publish(run, kind, event | ({"next": successor} if successor else {}))


def _pass_over(run: Run) -> None:
    """A group must not wait for a member that will never run."""
    assert run.outcome
    if run.outcome.reason == CANCELLED:
        groups.count(run, done=False)
    elif run.member_of_twin != run.message.get("member"):
        groups.count(run, done=True)


def postpone(run: Run) -> None:
    assert run.outcome
    kind, _, error, delay, _ = run.outcome
    if kind == "retrying":
        channels.publish(run, kind, _result_of(run) | {"delay": delay})
    if run.tracked and (run.started or error is not None):
        tracking.note(run, "retrying" if kind == "deferred" else kind, {})
