"""Whether a job may run now."""

from __future__ import annotations

from time import monotonic

from joblane.declarations.errors import ConfigurationError
from joblane.execution import attempts
from joblane.execution.outcome import Outcome, deferred
from joblane.execution.run import Run


def admit(run: Run) -> Outcome | None:
    """Return None to let the job run, or else what becomes of it."""
    spec = run.spec
    if not run.source:
        run.state = run.message.get("state")
    elif refusal := attempts.count(run):
        return refusal
    if not spec or run.problem:
        return None
    if spec.once or spec.limit or run.tick is not None:
        return _admit_guarded(run)
    return attempts.verdict(run) or attempts.claim(run) if run.history is not None else None


def _admit_guarded(run: Run) -> Outcome | None:
    from joblane.execution import leases, limits

    assert run.spec
    if run.runtime.optional_store is None:
        if not (run.spec.once or run.spec.limit):
            run.runtime.telemetry.warn_once("without JOBLANE_TABLE, ticks can repeat and overlap")
            return None
        run.problem = ConfigurationError("once= and limit= need a table. Set JOBLANE_TABLE.")
        return None
    run.deadline = run.deadline_from(monotonic())
    # The lease comes first: a run that seems to have crashed may only be running elsewhere.
    refusal = leases.take_once(run) or attempts.verdict(run) or leases.take_turn(run)
    refusal = refusal or limits.take_slot(run) or attempts.claim(run)
    if not refusal and run.late and monotonic() >= run.ceiling:
        return deferred("no time was left to start it")
    return refusal
