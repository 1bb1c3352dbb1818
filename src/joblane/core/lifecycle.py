"""A job's life: decode, admit, perform, decide, settle. Every entry point goes through here."""

from __future__ import annotations

from contextvars import copy_context
from time import monotonic

from joblane.core.admit import admit
from joblane.core.outcome import Outcome, deferred, paths
from joblane.core.perform import Unfit, perform
from joblane.core.run import Run
from joblane.core.settle import settle
from joblane.core.telemetry import notify
from joblane.errors import JobTimeoutError
from joblane.process.deadline import Gone, watchdog

#: Seconds for which an abandoned job stays hidden at least, so that its process ends first.
_UNTIL_THE_END = 2


def process(run: Run) -> None:
    """Take a decoded run to its outcome, and note whether it may be acknowledged."""
    settle(run, _outcome_of(run))


def abandon(run: Run) -> None:
    """Settle a job that could not be stopped, as its process is about to end."""
    run.duration = run.system.clock.now() - run.started
    outcome = _stopped(run, None)
    settle(run, outcome._replace(delay=max(outcome.delay, _UNTIL_THE_END)))


def _outcome_of(run: Run) -> Outcome:
    try:
        return run.outcome or admit(run) or _attempt(run)
    except Exception as error:
        run.system.telemetry.fault("the job could not be started", error, run)
        return deferred("the job could not be started", min(5 * run.receives, 300))


def _attempt(run: Run) -> Outcome:
    if run.system.registry.listeners:
        notify(run, "taken")
    run.started = run.system.clock.now()
    began = monotonic()
    admitted_with, run.deadline = run.deadline, run.deadline_from(began)
    if run.leases and run.deadline > admitted_with + run.grace:
        run.renew_leases()
    try:
        # In a context of its own, so that no job sees another's context variables.
        output = copy_context().run(watchdog.call, run, perform)
    except Gone:
        raise
    except BaseException as error:
        run.duration, run.raised = monotonic() - began, error
        return _stopped(run, error) if run.stopped else _failed(run, error)
    run.duration = monotonic() - began
    if run.stopped:
        return _stopped(run, None)
    if run.token:
        return Outcome("handed_off", delay=max(run.token_until - run.system.clock.now(), 0))
    return Outcome("finished", output)


def _failed(run: Run, error: BaseException) -> Outcome:
    if isinstance(error, Unfit):
        return Outcome("dead", error=error.cause)
    fatal = run.spec.shutdown_on if run.spec else ()
    if fatal and any(isinstance(each, fatal) for path in paths(error) for each in path):
        run.fatal = error
    return run.decide(error)


def _stopped(run: Run, where: BaseException | None) -> Outcome:
    if run.starved:
        return deferred("a neighbour blocked the event loop")
    if run.late and run.cut_short:
        return deferred("its neighbours used up the invocation")
    limit = "the end of the invocation" if run.cut_short else "its timeout"
    error = JobTimeoutError(f"Job {run.name!r} timed out after {run.duration:.1f} s, at {limit}.")
    return _failed(run, error.with_traceback(where.__traceback__ if where else None))
