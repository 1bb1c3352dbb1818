"""Settling what another process held when it ended, now that none of its code can be running."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf

from joblane.core import receipts
from joblane.core.calls import Courier, gather
from joblane.core.decode import Decoder
from joblane.core.lifecycle import Lifecycle, Terms, failed, recall
from joblane.core.metrics import Tally
from joblane.core.outcome import Dead, Deferred, Outcome
from joblane.core.ports import Address, Record
from joblane.core.run import Run
from joblane.core.system import System
from joblane.core.witness import Claim
from joblane.errors import CrashError
from joblane.model.queue import REMEMBERED

_ENDED = Deferred("its process has ended")


@dataclass
class Holding:
    """What is known of a run outside its process. One with no `source` has no message."""

    source: Address | None = None
    record: Record = field(default_factory=dict)
    claims: list[Claim] = field(default_factory=list)
    taken: bool = False
    job: str = ""
    #: When its job was called, by the system's clock, and its monotonic deadline.
    started: float = 0
    deadline: float = inf
    running: bool = False
    #: The attempts that the job has allowed itself, if it has changed that.
    allowed: int | None = None
    #: Whether its process has given it up for its timeout.
    overran: bool = False
    acknowledged: bool = False
    #: Set once its process has ended: for how long it ran, and what it fails with, if anything.
    duration: float | None = None
    error: BaseException | None = None
    #: How many crashes to count against a job that may or may not have caused the end.
    suspicion: int = 0

    @property
    def is_to_do(self) -> bool:
        """Whether it has no queue to go back to, and has neither ended nor perhaps crashed."""
        has_returned = self.started and not self.running
        return bool(self.record) and not (
            self.source or self.error or self.suspicion or has_returned
        )


def settle(system: System, holdings: Sequence[Holding]) -> list[Run]:
    """Give up the leases, count what failed, and give back or delete each message.

    What `is_to_do` is left to the caller.
    """
    system.drive(gather(prolong(system, each, 0) for each in holdings))
    ended = [each for each in holdings if each.record and not each.is_to_do]
    found = [(Decoder(system, each.source)(each.record), each) for each in ended]
    for run, holding in found:
        run.acknowledged = holding.acknowledged
        run.started, run.duration = holding.started, holding.duration
    open_ = [(run, holding) for run, holding in found if not run.acknowledged]
    outcomes = system.drive(gather(_outcome(*each) for each in open_))
    runs = [run for run, _ in open_]
    lifecycle = Lifecycle(system, Courier(system.connect), lambda run: None)
    lifecycle.decline(zip(runs, outcomes, strict=True), Terms(prompt=True, urgent=True))
    for source in {run.delivery.source for run, _ in found}:
        same = [run for run, _ in found if run.delivery.source == source]
        receipts.delete([run for run in same if run.acknowledged])
        receipts.hide([run for run in same if not run.acknowledged])
    tally = Tally()
    tally.add(runs)
    system.telemetry.flush(tally)
    return runs


async def prolong(system: System, holding: Holding, until: float) -> None:
    """Move the end of a run's leases. A failure is logged."""
    for claim in holding.claims:
        try:
            await system.cell(claim.key).update(claim.until(until), REMEMBERED, expected=True)
        except Exception as error:
            system.telemetry.fault("a lease could not be changed", error)


async def _outcome(run: Run, holding: Holding) -> Outcome:
    attempts, error = run.attempts, holding.error
    try:
        await recall(run)
        if holding.started:
            attempts.resume()
        if holding.allowed:
            attempts.allowed = holding.allowed
        if holding.suspicion and _cannot_run_alone(run):
            error = CrashError(f"The process ended while job {run.name!r} and others were running.")
        elif holding.suspicion:
            await attempts.suspect(holding.suspicion)
    except Exception as fault:
        run.fault("the job's attempts could not be counted", fault)
        return _ENDED
    if error is None:
        return _ENDED
    outcome = failed(run, error)
    # `Retry`'s `on` and `never` are about what a job raises.
    if isinstance(error, CrashError) and isinstance(outcome, Dead):
        return attempts.retry_or_die(error)
    return outcome


def _cannot_run_alone(run: Run) -> bool:
    """Only the table can mark a suspect. Without it, a job is forgiven two deliveries."""
    forgiven = run.system.optional_store or run.delivery.receives <= 2
    return not (run.delivery.source and forgiven)
