"""Whether a job may run now."""

from __future__ import annotations

from time import monotonic

from joblane.core import attempts
from joblane.core.outcome import Outcome, deferred
from joblane.core.run import Run
from joblane.errors import ConfigurationError


def admit(run: Run) -> Outcome | None:
    """Return None to let the job run, or else what becomes of it."""
    spec = run.spec
    if run.parts:
        from joblane.features.triggers import split

        return split(run)
    if not run.source:
        run.state = run.message.get("state")
    elif refusal := attempts.count(run):
        return refusal
    if not spec or run.problem:
        return None
    if spec.once or spec.limit or run.followed or run.tick is not None or "once" in run.message:
        return _admit_guarded(run)
    return attempts.verdict(run) or attempts.claim(run) if run.history is not None else None


def _admit_guarded(run: Run) -> Outcome | None:
    from joblane.features import follow, limits, once
    from joblane.features import schedules as turns

    assert run.spec
    if run.system.optional_store is None:
        if run.spec.once or run.spec.limit or run.tracked or run.message.get("member"):
            run.problem = ConfigurationError(
                "once=, limit=, track= and groups need a table. Set JOBLANE_TABLE."
            )
        else:
            run.system.telemetry.warn_once("without JOBLANE_TABLE, ticks and successors can repeat")
        return None
    run.deadline = run.deadline_from(monotonic())
    refusal = (
        # The lease comes first: a run that seems to have crashed may only be running elsewhere.
        once.take_once(run)
        or attempts.verdict(run)
        or turns.take_turn(run)
        or limits.take_slot(run)
        or follow.begin(run)
        or attempts.claim(run)
    )
    if not refusal and run.late and monotonic() >= run.ceiling:
        return deferred("no time was left to start it")
    return refusal
