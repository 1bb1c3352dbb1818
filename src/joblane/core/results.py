"""For features that store or pass on how a job ended."""

from __future__ import annotations

from joblane.core.failure import describe
from joblane.core.outcome import Finished, Outcome, error_of
from joblane.core.ports import MAX_VALUE, Value, as_stored
from joblane.errors import InvalidOutputError


def result_of(outcome: Outcome) -> Value:
    """Return an outcome's output, code or error as JSON, once features have reviewed it."""
    if isinstance(outcome, Finished):
        return outcome.result or {}
    error = error_of(outcome)
    return {} if error is None else dict(zip(("error", "message"), describe(error), strict=False))


def storable(job: str, result: Value) -> Value:
    """Return a result if it fits an item of the table, or raise `InvalidOutputError`."""
    if (size := len(as_stored(result))) > MAX_VALUE:
        raise InvalidOutputError(
            f"Job {job!r} returned {size:,} bytes, too large to store (the limit is "
            f"{MAX_VALUE:,}). Put it elsewhere, such as S3, and return its key."
        )
    return result
