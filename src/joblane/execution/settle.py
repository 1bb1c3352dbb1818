"""Acting on an outcome. A message is acknowledged only once what replaces it is safe."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence
from typing import Any

from joblane.declarations.errors import InvalidDataError, InvalidOutputError, JoblaneError
from joblane.declarations.queue import MAX_ENTRIES, MAX_STAY, MAX_VISIBILITY, MIN_RECEIVES
from joblane.execution import attempts, producer
from joblane.execution.failure import describe
from joblane.execution.outcome import Outcome
from joblane.execution.ports import MAX_VALUE, Address, Backend, Rejection
from joblane.execution.run import Run
from joblane.execution.telemetry import notify


def settle(run: Run, outcome: Outcome) -> None:
    """Record an outcome. The queue hears of it through `hide`, `delete` or the batch report."""
    run.outcome, run.settled = outcome, True
    if outcome.kind == "finished" and not (run.claimed or run.leases) and outcome.error is None:
        run.acknowledged = True
    else:
        _settle_slowly(run)
    runtime, outcome = run.runtime, run.outcome
    if outcome.kind != "finished" or outcome.error is not None or runtime.telemetry.line_per_job:
        runtime.telemetry.report(run)
    if runtime.registry.listeners:
        notify(run, outcome.kind)


def hide(runs: Sequence[Run], seconds: int | None = None) -> list[Run]:
    """Set messages' visibility to `seconds`, or to their outcomes' delays."""

    def call(backend: Backend, source: Address, chunk: Sequence[Run]) -> dict[int, Rejection]:
        changes = [(run.record["receiptHandle"], seconds or _visibility(run)) for run in chunk]
        return backend.hide(source, changes)

    return _in_batches(
        runs, call, "visibility could not be set, so the queue's own timeout applies"
    )


def delete(runs: Sequence[Run]) -> list[Run]:
    def call(backend: Backend, source: Address, chunk: Sequence[Run]) -> dict[int, Rejection]:
        return backend.delete(source, [run.record["receiptHandle"] for run in chunk])

    return _in_batches(runs, call, "a settled message could not be deleted, and may come again")


def _in_batches(
    runs: Sequence[Run],
    call: Callable[[Backend, Address, Sequence[Run]], dict[int, Rejection]],
    complaint: str,
) -> list[Run]:
    """Make a batch call for runs that share a source. Return those worth trying again."""
    again: list[Run] = []
    if not runs or not (source := runs[0].source):
        return again
    from joblane.execution.threads import each

    runtime = runs[0].runtime

    def attempt(chunk: Sequence[Run]) -> None:
        try:
            for index, rejection in call(runtime.backend, source, chunk).items():
                chunk[index].logger.warning(complaint, extra={"error": rejection.reason})
                if rejection.retryable:
                    again.append(chunk[index])
        except Exception as error:
            runtime.telemetry.fault(complaint, error)
            again.extend(chunk)

    chunks = [runs[start : start + MAX_ENTRIES] for start in range(0, len(runs), MAX_ENTRIES)]
    each(attempt, chunks, runtime.width)
    return again


def _settle_slowly(run: Run) -> None:
    assert run.outcome
    if run.outcome.kind == "snoozed":
        _keep_state(run)
    if run.source is None and run.outcome.kind in ("retrying", "dead"):
        run.outcome = Outcome("failed", error=run.outcome.error)
    kind = run.outcome.kind
    if kind in ("finished", "skipped"):
        run.acknowledged = True
    elif kind == "dead":
        _bury(run)
    elif run.source or (kind == "snoozed" and not run.kept):
        _put_back(run)
    if run.lingers:
        run.deadline = run.ceiling  # Its code may still run, so its leases must last.
        _try(run, "a lease could not be renewed", run.renew_leases)
    else:
        for lease in reversed(run.leases):
            _try(run, "a lease could not be released, and will expire", lease.release)
    if run.acknowledged and kind != "dead":
        _try(run, "the attempt count could not be cleared", attempts.forget, run)


def _keep_state(run: Run) -> None:
    assert run.outcome
    try:
        if len(json.dumps(state := run.outcome.output, allow_nan=False)) > MAX_VALUE:
            raise ValueError(f"it is over {MAX_VALUE:,} bytes")
    except (TypeError, ValueError, RecursionError) as error:
        problem = InvalidOutputError(f"Snooze's state cannot be kept as JSON: {error}.")
        run.outcome = Outcome("dead", error=problem)
        return
    if run.group is not None and state is not None and not run.runtime.optional_store:
        run.outcome = run.decide(JoblaneError("On FIFO, Snooze's state needs JOBLANE_TABLE."))
    else:
        run.state = state


def _put_back(run: Run) -> None:
    """Arrange for a job to come again: as the same message if it can, or else as a copy."""
    assert run.outcome
    kind, _, _, delay, _ = run.outcome
    if not run.counted and run.history is not None:
        attempts.count(run)  # It was never admitted, but may need a copy all the same.
    runs = run.attempt if kind == "retrying" else run.attempt - 1
    now = run.runtime.clock.now()
    stays_too_long = now + delay - (run.history or {}).get("since", now) > MAX_STAY
    if run.group is None and _needs_copy(run, stays_too_long):
        try:
            _send_copy(run, runs)
        except InvalidDataError as error:
            if kind == "snoozed":
                run.outcome = Outcome("dead", error=error)
                _bury(run)
        except Exception as error:
            run.runtime.telemetry.fault("the job could not be sent on", error, run)
            if not run.source:
                run.outcome = Outcome("failed", error=error)
        if run.acknowledged or not run.source or run.outcome.kind == "dead":
            return
    elif stays_too_long or (kind == "snoozed" and _nearly_spent(run)):
        expiry = JoblaneError(
            "A FIFO job waits in place, and waiting any longer could let SQS expire it or move "
            "its group to the dead letters. Use a standard queue for this."
        )
        expiry.__cause__ = run.outcome.error
        run.outcome = Outcome("dead", error=expiry)
        _bury(run)
        return
    if kind != "deferred" or run.claimed:
        due = {"due": now + delay} if delay > _longest_visibility(run) else {}
        _try(run, "the attempt could not be written down", attempts.write, run, runs, **due)


def _nearly_spent(run: Run) -> bool:
    return run.source is not None and run.receives >= 0.9 * run.source.queue.max_receives


def _needs_copy(run: Run, stays_too_long: bool) -> bool:
    """A copy starts with no receives and a new retention period, but cannot keep FIFO order."""
    assert run.outcome
    if run.outcome.kind == "snoozed":
        return True
    if not run.counted:
        # Without its history a copy would lose count, but one that is early has none yet.
        return (run.message.get("due") or 0) > run.runtime.clock.now()
    return stays_too_long or run.receives >= MIN_RECEIVES // 2


def _send_copy(run: Run, runs: int) -> None:
    assert run.outcome
    copy: Any = {**run.message, "id": run.id}
    if run.counted or not run.source:
        copy |= attempts.progress(run, runs)
    if run.outcome.kind == "snoozed":
        copy["step"] = run.step + 1
    if not run.source:
        copy["allowed"] = None
    registry = run.runtime.registry
    to = run.source or Address(registry.queue(registry.find(run.name).queue))
    group = run.record.get("attributes", {}).get("MessageGroupId")
    fields: Any = {name: value for name, value in copy.items() if value is not None}
    producer.send(run.runtime, producer.pack(run.runtime, to, fields, run.outcome.delay, group))
    run.acknowledged = True


def _bury(run: Run) -> None:
    from joblane.execution import letters

    assert run.outcome
    error = run.outcome.error
    assert error is not None
    if not run.source:
        run.outcome = Outcome("failed", error=error)
        return
    failure = describe(error)
    queue, now = run.source.queue, run.runtime.clock.now()

    def send() -> None:
        job = run.name if run.spec else run.message["job"]
        letter = letters.write(run.record, job, run.id, run.attempt, failure, now, queue.fifo)
        producer.deliver_one(run.runtime, Address(queue, dead=True), letter)
        run.acknowledged = True

    if not _try(run, "the dead letter could not be sent, so the message stays", send):
        run.outcome = run.outcome._replace(delay=queue.visibility)
    if run.claimed or (run.started and not run.acknowledged):
        # So that a redelivery sends the letter without running the job again.
        note = "the failure could not be written down"
        _try(run, note, attempts.write, run, run.attempt, dead=failure)


def _visibility(run: Run) -> int:
    assert run.outcome
    return min(math.ceil(run.outcome.delay), _longest_visibility(run))


def _longest_visibility(run: Run) -> int:
    # SQS counts its twelve hours from the receive, which a throttle can put well before the run.
    assert run.source
    held = run.source.queue.visibility + (run.duration or 0) + 60
    return max(int(MAX_VISIBILITY - held), 0)


def _try(run: Run, complaint: str, step: Callable[..., object], *args: Any, **kwargs: Any) -> bool:
    try:
        step(*args, **kwargs)
    except Exception as error:
        run.runtime.telemetry.fault(complaint, error, run)
        return False
    return True
