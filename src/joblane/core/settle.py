"""Acting on an outcome. A message is acknowledged only once what replaces it is safe."""

from __future__ import annotations

from joblane.core import attempts
from joblane.core import produce as producer
from joblane.core.failure import describe
from joblane.core.outcome import Outcome, deferred
from joblane.core.ports import Address
from joblane.core.release import release
from joblane.core.run import Run
from joblane.core.telemetry import notify
from joblane.errors import InvalidOutputError


def settle(run: Run, outcome: Outcome) -> None:
    """Record an outcome. The queue hears of it through `receipts` or the batch report."""
    run.outcome, run.settled = outcome, True
    plain = outcome.kind == "finished" and outcome.error is None
    if plain and not (run.history is not None or run.leases or run.followed):
        run.acknowledged = True
    else:
        _act(run)
        _let_go(run)
        outcome = run.outcome
    system = run.system
    if outcome.kind != "finished" or outcome.error is not None or system.telemetry.line_per_job:
        system.telemetry.report(run)
    if system.registry.listeners:
        notify(run, outcome.kind)
    if outcome.error is not None or outcome.output is not None or run.raised is not None:
        release(run)


def _act(run: Run) -> None:
    """Each step may find that the outcome cannot stand, and leave another for the next."""
    assert run.outcome
    if run.token and run.started and run.outcome.kind != "handed_off":
        from joblane.features import handoff

        run.guarded("the hand-off could not be withdrawn", handoff.withdraw, run)
    if run.outcome.kind in ("finished", "skipped"):
        _finish(run)
    elif run.outcome.kind != "dead":
        from joblane.core.postpone import postpone

        postpone(run)
    if not run.source and run.outcome.kind in ("retrying", "dead"):
        run.outcome = Outcome("failed", error=run.outcome.error)
    if not (run.source or run.acknowledged) and run.followed and run.system.optional_store:
        from joblane.features import follow

        run.guarded("the job's status could not be written", follow.fail, run)
    if run.outcome.kind == "dead":
        _bury(run)


def _finish(run: Run) -> None:
    try:
        _tell_followers(run)
    except InvalidOutputError as error:
        run.outcome, run.result = Outcome("dead", error=error), None
    except Exception as error:
        run.system.telemetry.fault("the result could not be passed on", error, run)
        run.outcome = deferred("the result could not be passed on", min(5 * run.receives, 900))
        if run.source and run.result is not None:
            # So that a redelivery passes it on without running the job again.
            note = "the result could not be written down"
            run.guarded(note, attempts.write, run, run.attempt - 1, result=run.result)
    else:
        run.acknowledged = True


def _tell_followers(run: Run) -> None:
    if run.followed:
        from joblane.features import follow

        follow.conclude(run)


def _bury(run: Run) -> None:
    from joblane.core import letters

    assert run.source and run.outcome and run.outcome.error is not None
    failure, queue = describe(run.outcome.error), run.source.queue

    def send() -> None:
        job, now = run.name if run.spec else run.message["job"], run.system.clock.now()
        letter = letters.write(run.record, job, run.id, run.attempt, failure, now, queue.fifo)
        producer.deliver_one(run.system, Address(queue, dead=True), letter)
        if run.followed and run.system.optional_store:
            _tell_followers(run)
        run.acknowledged = True

    if not run.guarded("the dead letter could not be sent, so the message stays", send):
        run.outcome = run.outcome._replace(delay=queue.visibility)
    if run.claimed or (run.started and not run.acknowledged):
        # So that a redelivery sends the letter without running the job again.
        note = "the failure could not be written down"
        run.guarded(note, attempts.write, run, run.attempt, dead=failure)


def _let_go(run: Run) -> None:
    assert run.outcome
    if run.lingers:
        run.deadline = run.ceiling  # Its code may still run, so its leases must last.
        run.guarded("a lease could not be renewed", run.renew_leases)
    else:
        for lease in reversed(run.leases):
            run.guarded("a lease could not be released, and will expire", lease.release)
    if run.acknowledged and run.outcome.kind != "dead":
        run.guarded("the attempt count could not be cleared", attempts.forget, run)
