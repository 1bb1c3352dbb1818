"""An exception as bounded text that is safe to log and to store."""

from __future__ import annotations

import traceback
from collections.abc import Iterator
from types import TracebackType
from typing import NamedTuple

from pydantic_core import ValidationError

from joblane.declarations.codec import describe_invalid

MAX_MESSAGE = 1024
MAX_TRACEBACK = 8192
_MAX_CHAIN = 6


class Failure(NamedTuple):
    error: str
    message: str
    traceback: str


class RecordedError(Exception):
    """Stands for an exception of an earlier delivery."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(f"{failure.error}: {failure.message}")
        self.failure = failure


def describe(error: BaseException) -> Failure:
    if isinstance(error, RecordedError):
        return error.failure
    parts = []
    for each in _chain(error):
        frames = "".join(traceback.format_tb(_from_user_code(each.__traceback__), limit=-30))
        heading = "Traceback (most recent call last):\n" if frames else ""
        parts.append(f"{heading}{frames}{type(each).__name__}: {_message(each)}")
    text = "\n\nThat led to:\n\n".join(reversed(parts))
    return Failure(type(error).__name__[:200], _message(error), text[-MAX_TRACEBACK:])


def quotes_data(error: BaseException) -> bool:
    """Whether Python's own traceback for this would show a validation error's input."""
    return any(isinstance(each, ValidationError) for each in _chain(error))


def _from_user_code(trace: TracebackType | None) -> TracebackType | None:
    """Skip the frames by which Joblane called the job."""
    while trace and trace.tb_next and _is_ours(trace):
        trace = trace.tb_next
    return trace


def _is_ours(trace: TracebackType) -> bool:
    return str(trace.tb_frame.f_globals.get("__name__")).startswith("joblane.execution.")


def _chain(error: BaseException) -> Iterator[BaseException]:
    seen: set[int] = set()
    left = [error]
    while left and len(seen) < _MAX_CHAIN:
        each = left.pop(0)
        if id(each) in seen:
            continue
        seen.add(id(each))
        yield each
        if isinstance(each, BaseExceptionGroup):
            left += each.exceptions[:_MAX_CHAIN]
        cause = each.__cause__ if each.__suppress_context__ else each.__context__
        if cause is not None:
            left.append(cause)


def _message(error: BaseException) -> str:
    try:
        text = describe_invalid(error) if isinstance(error, ValidationError) else str(error)
    except BaseException:
        return "(its text could not be read)"
    return text[:MAX_MESSAGE].encode(errors="backslashreplace").decode()
