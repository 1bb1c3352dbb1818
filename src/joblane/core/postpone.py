"""Arranging for a job to come again: as the same message if it can, or else as a copy."""

from __future__ import annotations

from functools import partial
from typing import Any

from joblane.core import attempts
from joblane.core import produce as producer
from joblane.core.outcome import Outcome
from joblane.core.ports import MAX_VALUE, Address, as_stored
from joblane.core.receipts import longest_visibility
from joblane.core.run import Run
from joblane.errors import InvalidDataError, InvalidOutputError, JoblaneError
from joblane.model.fidelity import only_json
from joblane.model.queue import MAX_STAY, MIN_RECEIVES

_WAITS = ("retrying", "snoozed", "handed_off", "deferred")


def postpone(run: Run) -> None:
    assert run.outcome
    if run.outcome.kind == "snoozed":
        _keep_state(run)
    if run.source and run.outcome.kind != "dead":
        _put_back(run)
    elif run.outcome.kind == "snoozed" and not run.kept:
        _send_copy(run, 0)
    if run.followed and run.outcome.kind in (_WAITS if run.source else ("snoozed",)):
        from joblane.features import follow

        run.guarded("the job's status could not be written", follow.postpone, run)


def _keep_state(run: Run) -> None:
    assert run.outcome
    try:
        if len(as_stored(state := only_json(run.outcome.output))) > MAX_VALUE:
            raise ValueError(f"it is over {MAX_VALUE:,} bytes")
    except ValueError as error:
        problem = InvalidOutputError(
            f"Snooze's state cannot be kept as JSON: {error}. Convert it first."
        )
        run.outcome = Outcome("dead", error=problem)
        return
    if run.group is not None and state is not None and not run.system.optional_store:
        run.outcome = run.decide(JoblaneError("On FIFO, Snooze's state needs JOBLANE_TABLE."))
    else:
        run.state = state


def _put_back(run: Run) -> None:
    assert run.source and run.outcome
    kind, _, error, delay, _ = run.outcome
    if not run.counted and run.history is not None:
        attempts.count(run)  # It was never admitted, but may need a copy all the same.
    runs, now = run.attempt - (kind != "retrying"), run.system.clock.now()
    overstays = now + delay - (run.history or {}).get("since", now) > MAX_STAY and not run.token
    if run.group is None:
        if _needs_copy(run, overstays):
            _send_copy(run, runs)
    elif overstays or (kind == "snoozed" and run.receives >= 0.9 * run.source.queue.max_receives):
        expiry = JoblaneError(
            "A FIFO job waits in place, and waiting any longer could let SQS expire it or move "
            "its group to the dead letters. Use a standard queue for this."
        )
        expiry.__cause__ = error
        run.outcome = Outcome("dead", error=expiry)
    if run.acknowledged or run.outcome.kind == "dead" or (kind == "deferred" and not run.claimed):
        return
    _write_history(run, runs, now)


def _write_history(run: Run, runs: int, now: float) -> None:
    assert run.outcome
    kind, delay = run.outcome.kind, run.outcome.delay
    fields: dict[str, Any] = {}
    if run.token:
        fields["token"] = run.token
    elif delay > longest_visibility(run):
        fields["due"] = now + delay
    note = "the attempt could not be written down"
    write = partial(run.guarded, note, attempts.write, run, runs, **fields)
    if kind == "retrying" and run.unwritten is not None:
        run.unwritten.append(write)
    else:
        write()


def _needs_copy(run: Run, overstays: bool) -> bool:
    """A copy starts with no receives and a new retention period, and leaves its history behind."""
    assert run.outcome
    if run.outcome.kind == "snoozed":
        return True
    if not run.counted:
        return (run.message.get("due") or 0) > run.system.clock.now()
    awaited = run.token or (run.outcome.kind == "deferred" and attempts.holds_verdict(run))
    return not awaited and (overstays or run.receives >= MIN_RECEIVES // 2)


def _send_copy(run: Run, runs: int) -> None:
    assert run.outcome
    snoozed, system = run.outcome.kind == "snoozed", run.system
    copy: Any = {**run.message, "id": run.id, "step": run.step + snoozed or None}
    if run.counted:
        copy |= attempts.progress(run, runs)
    elif snoozed:
        copy["state"] = run.state
    to = run.source or Address(system.registry.queue(system.registry.find(run.name).queue))
    group = run.record.get("attributes", {}).get("MessageGroupId")
    fields: Any = {name: value for name, value in copy.items() if value is not None}
    try:
        copied = producer.pack(system, to, fields, run.outcome.delay, group)
        producer.deliver_one(system, to, copied.outgoing)
    except Exception as error:
        system.telemetry.fault("the job could not be sent on", error, run)
        if snoozed and (isinstance(error, InvalidDataError) or not run.source):
            run.outcome = Outcome("dead", error=error)
    else:
        run.acknowledged = True
