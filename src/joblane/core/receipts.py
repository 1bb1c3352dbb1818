"""Telling the queue about settled messages, ten at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from joblane.core.ports import Address, Backend, Rejection
from joblane.core.run import Run
from joblane.errors import ConfigurationError
from joblane.model.queue import MAX_ENTRIES, MAX_VISIBILITY


def hide(runs: Sequence[Run], seconds: int | None = None) -> list[Run]:
    """Set messages' visibility to `seconds`, or to their outcomes' delays."""

    def call(backend: Backend, source: Address, chunk: Sequence[Run]) -> dict[int, Rejection]:
        changes = [(run.record["receiptHandle"], seconds or _visibility(run)) for run in chunk]
        rejected = backend.hide(source, changes)
        # A job may finish, and its delete overtake an extension.
        return {index: why for index, why in rejected.items() if not chunk[index].acknowledged}

    again = _in_batches(runs, call, "visibility could not be set, so the queue's timeout applies")
    for run in runs if seconds is None else ():
        if run.token:
            from joblane.features import handoff

            run.guarded("an answer will take effect only at the timeout", handoff.park, run)
    return again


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
    from joblane.process.threads import each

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
    assert run.outcome
    return min(math.ceil(run.outcome.delay), longest_visibility(run))


def longest_visibility(run: Run) -> int:
    # SQS counts its twelve hours from the receive, which a throttle can put well before the run.
    assert run.source
    held = run.source.queue.visibility + (run.duration or 0) + 60
    return max(int(MAX_VISIBILITY - held), 0)
