"""Arranging for a job to come again: as the same message if it can, or else as a copy."""

from __future__ import annotations

from typing import Any

from joblane.core import letters
from joblane.core.outcome import (
    Dead,
    Deferred,
    Outcome,
    Retrying,
    Snoozed,
    Waiting,
    error_of,
    is_away,
    is_wakeable,
)
from joblane.core.ports import MAX_VALUE, Address, Prepared, as_stored
from joblane.core.produce import pack, send
from joblane.core.run import Run
from joblane.errors import InvalidDataError, InvalidOutputError, JoblaneError
from joblane.model.fidelity import only_json
from joblane.model.message import Envelope
from joblane.model.queue import MAX_STAY, MIN_RECEIVES, RETENTION
from joblane.units import DAY

#: From this many receives on, a message that must wait is exchanged for a copy.
WORN = MIN_RECEIVES // 2


def review(run: Run, outcome: Waiting) -> Outcome:
    """Return a wait that can be arranged, or else the failure that it comes to."""
    source, ordered = run.delivery.source, run.delivery.is_ordered
    if isinstance(outcome, Snoozed):
        try:
            outcome = Snoozed(outcome.delay, _storable(outcome.state))
            if not ordered and not run.delivery.kept:
                return outcome._replace(copy=_copy(run, outcome))
        except (InvalidDataError, InvalidOutputError) as error:
            return Dead(error)
        if source and outcome.state is not None and not run.system.optional_store:
            return run.attempts.decide(JoblaneError("On FIFO, Snooze's state needs JOBLANE_TABLE."))
    if source and ordered:
        spent = run.delivery.receives >= 0.9 * source.queue.max_receives
        spent = spent and isinstance(outcome, Snoozed) and not run.system.optional_store
        if spent or _overstays(run, outcome):
            expiry = JoblaneError(
                "A FIFO job waits in place, and waiting any longer could let SQS expire it or "
                "move its group to the dead letters. Use a standard queue for this."
            )
            expiry.__cause__ = error_of(outcome)
            return Dead(expiry)
    return outcome


async def postpone(run: Run, outcome: Waiting) -> bool:
    """Return whether a copy has taken the message's place."""
    copy = outcome.copy if isinstance(outcome, Snoozed) else None
    try:
        if copy or await _needs_copy(run, outcome):
            await send(run.system, copy or _copy(run, outcome), new=False)
            return True
    except Exception as error:
        if not run.delivery.source:
            raise
        run.fault("the job could not be sent on", error)
    unchanged = isinstance(outcome, Deferred) and not run.attempts.claimed
    if run.delivery.source and not unchanged:
        await run.logging_failure("the attempt could not be written down", _write(run, outcome))
    return False


def can_copy(run: Run, outcome: Waiting) -> bool:
    """Whether a copy would know all that the next delivery must."""
    bound = is_away(outcome) or (isinstance(outcome, Deferred) and run.attempts.is_bound)
    return not (bound or run.delivery.problem)


def copy_of(run: Run, outcome: Waiting) -> Envelope:
    """Return a message that goes on where this one leaves off."""
    delivery, attempts = run.delivery, run.attempts
    changes = {"id": run.id, "step": run.step + isinstance(outcome, Snoozed) or None}
    if not delivery.problem:
        changes |= attempts.progress(_runs(run, outcome), _state(run, outcome))
    return letters.passed_on(delivery.envelope).changed(**changes)


def delay_of_copy(outcome: Waiting) -> float:
    """Nothing can wake a message that has not been received, so such a copy comes at once."""
    return 0 if is_wakeable(outcome) else outcome.delay


def _storable(state: Any) -> Any:
    try:
        if len(as_stored(state := only_json(state))) > MAX_VALUE:
            raise ValueError(f"it is over {MAX_VALUE:,} bytes")
    except ValueError as error:
        raise InvalidOutputError(
            f"Snooze's state cannot be kept as JSON: {error}. Convert it first."
        ) from None
    return state


def _overstays(run: Run, outcome: Waiting) -> bool:
    if is_away(outcome):
        return False
    now = run.system.clock.now()
    since: float = (run.attempts.history or {}).get("since", now)
    sent = int(run.delivery.record.get("attributes", {}).get("SentTimestamp", 0)) / 1000
    # Retention runs while a message is behind others. Only a sample event can be older than that.
    age = now - (min(sent, since) if now - sent < RETENTION else since)
    if not run.delivery.is_ordered:
        return age + outcome.delay > MAX_STAY
    # A FIFO letter's retention starts afresh, so one that waits for others may use nearly all.
    own_wait = 0 if is_wakeable(outcome) else now - since + outcome.delay
    return own_wait > MAX_STAY or age + outcome.delay > RETENTION - DAY


async def _needs_copy(run: Run, outcome: Waiting) -> bool:
    """A copy starts with no receives and a new retention period, and leaves its history behind."""
    delivery, attempts = run.delivery, run.attempts
    if not delivery.source or delivery.is_ordered or is_away(outcome):
        return False
    if delivery.lane is None and (run.fields.get("due") or 0) > run.system.clock.now():
        return True
    if not (delivery.receives >= WORN or _overstays(run, outcome)):
        return False
    await attempts.recall()
    return can_copy(run, outcome)


def _copy(run: Run, outcome: Waiting) -> Prepared:
    delivery, system, copy = run.delivery, run.system, copy_of(run, outcome)
    to = delivery.source or Address(system.registry.queue(system.registry.find(run.name).queue))
    copy = copy._replace(group=delivery.lane) if delivery.lane else copy
    dedup = delivery.record["messageId"] if delivery.source else None
    return pack(system, to, copy, delay_of_copy(outcome), dedup)


async def _write(run: Run, outcome: Waiting) -> None:
    more: dict[str, Any] = {} if run.delivery.problem else {"state": _state(run, outcome)}
    if outcome.delay > run.delivery.longest_visibility(run.duration) and not is_away(outcome):
        more["due"] = run.system.clock.now() + outcome.delay
    await run.attempts.write(_runs(run, outcome), **more)


def _runs(run: Run, outcome: Waiting) -> int:
    return run.attempts.number - (not isinstance(outcome, Retrying))


def _state(run: Run, outcome: Waiting) -> Any:
    return outcome.state if isinstance(outcome, Snoozed) else run.attempts.state
