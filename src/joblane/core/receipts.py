"""Telling the queue about settled messages, ten at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from joblane.core.calls import Merged, gather
from joblane.core.ports import Address, Backend, Rejection
from joblane.core.run import Run
from joblane.core.system import System
from joblane.errors import BackendError, ConfigurationError
from joblane.model.queue import MAX_ENTRIES
from joblane.process.threads import each


async def tell(run: Run) -> None:
    """Delete a settled run's message, or hide it until it is due."""
    await Merged(_tell, run.delivery.source, item=run)


def whereabouts(run: Run) -> list[str]:
    """Return what `wake` needs to reach a run's message, for as long as that stays hidden."""
    assert run.delivery.source
    return [run.delivery.source.queue.name, run.delivery.record["receiptHandle"]]


async def wake(system: System, where: Sequence[str], seconds: int) -> bool:
    """Have a hidden message come in so many seconds. Return False if it is no longer there."""
    queue = system.registry.queues.get(where[0])
    return bool(
        queue and await Merged(set_visibility, system, Address(queue), item=(where[1], seconds))
    )


def set_visibility(system: System, source: Address, changes: list[tuple[str, int]]) -> list[Any]:
    """Hide messages that have no run here. For each, return whether it is there, or an error."""
    results: list[Any] = [True] * len(changes)
    for start in range(0, len(changes), MAX_ENTRIES):
        for index, why in system.backend.hide(source, changes[start : start + MAX_ENTRIES]).items():
            results[start + index] = BackendError(why.reason) if why.retryable else False
    return results


def hide(runs: Sequence[Run], seconds: int | None = None) -> list[Run]:
    """Set messages' visibility to `seconds`, or to their outcomes' delays."""

    def call(backend: Backend, source: Address, chunk: Sequence[Run]) -> dict[int, Rejection]:
        changes = [
            (run.delivery.record["receiptHandle"], seconds or _visibility(run)) for run in chunk
        ]
        rejected = backend.hide(source, changes)
        # A job may finish, and its delete overtake an extension.
        return {index: why for index, why in rejected.items() if not chunk[index].acknowledged}

    again = _in_batches(runs, call, "visibility could not be set, so the queue's timeout applies")
    if seconds is None and (waiting := [run for run in runs if run.features]):
        complaint = "the message will wait for its whole delay"
        steps = (
            run.logging_failure(complaint, f.hidden()) for run in waiting for f in run.features
        )
        waiting[0].system.drive(gather(steps))
        for run in set(waiting).difference(again):
            run.close()
    return again


def delete(runs: Sequence[Run]) -> list[Run]:
    def call(backend: Backend, source: Address, chunk: Sequence[Run]) -> dict[int, Rejection]:
        rejected = backend.delete(source, [run.delivery.record["receiptHandle"] for run in chunk])
        if witness := chunk[0].system.witness:
            again = {index for index, why in rejected.items() if why.retryable}
            witness.deleted(run for index, run in enumerate(chunk) if index not in again)
        return rejected

    return _in_batches(runs, call, "a settled message could not be deleted, and may come again")


def _tell(_: Address, runs: Sequence[Run]) -> list[None]:
    delete([run for run in runs if run.acknowledged])
    hide([run for run in runs if not run.acknowledged])
    return [None] * len(runs)


def _in_batches(
    runs: Sequence[Run],
    call: Callable[[Backend, Address, Sequence[Run]], dict[int, Rejection]],
    complaint: str,
) -> list[Run]:
    """Make a batch call for runs that share a source. Return those worth trying again."""
    again: list[Run] = []
    if not runs or not (source := runs[0].delivery.source):
        return again
    system = runs[0].system

    def attempt(chunk: Sequence[Run]) -> None:
        try:
            for index, rejection in call(system.backend, source, chunk).items():
                chunk[index].logger.warning(complaint, extra={"error": rejection.reason})
                if rejection.retryable:
                    again.append(chunk[index])
        except Exception as error:
            system.telemetry.fault(complaint, error)
            if not isinstance(error, ConfigurationError):
                again.extend(chunk)
            elif system.refused:
                system.refused(error)

    chunks = [runs[start : start + MAX_ENTRIES] for start in range(0, len(runs), MAX_ENTRIES)]
    each(attempt, chunks, system.width)
    return again


def _visibility(run: Run) -> int:
    return min(math.ceil(run.delay), run.delivery.longest_visibility(run.duration))
