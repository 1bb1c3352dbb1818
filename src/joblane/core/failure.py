"""An exception as bounded text that is safe to log and to store."""

from __future__ import annotations

import gc
import re
import traceback
from collections import deque
from collections.abc import Iterator
from itertools import islice
from types import TracebackType
from typing import Any, NamedTuple

from pydantic_core import ValidationError

from joblane.errors import BusinessError
from joblane.model.invalid import describe_invalid

MAX_MESSAGE = 1024
MAX_TRACEBACK = 8192
_MAX_CHAIN = 6
_CALLERS = ("joblane.core.", "joblane.features.", "joblane.process.")
#: The attribute by which an error that decided an outcome knows the group that it came in.
GROUP = "_joblane_group"
# How `str()`, `errors()` and `json()` of a validation error begin. All of them quote the input.
_PYDANTICS_TEXT = re.compile(r"""\d{1,9} validation errors? for |\[?\{.type.: ?.\w+., ?.loc.""")


class Failure(NamedTuple):
    error: str
    message: str
    traceback: str


class RecordedError(Exception):
    """Stands for an exception that has been let go of, or that an earlier delivery raised."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(f"{failure.error}: {failure.message}")
        self.failure = failure


def describe(error: BaseException) -> Failure:
    if isinstance(error, RecordedError):
        return error.failure
    parts = []
    for each in islice(related(error), _MAX_CHAIN):
        frames = "".join(traceback.format_tb(_from_user_code(each.__traceback__), limit=-30))
        heading = "Traceback (most recent call last):\n" if frames else ""
        parts.append(f"{heading}{frames}{type(each).__name__}: {_message(each)}")
    text = "\n\nThat led to:\n\n".join(reversed(parts))
    return Failure(type(error).__name__[:200], _message(error), text[-MAX_TRACEBACK:])


def business_result(error: BusinessError) -> dict[str, Any]:
    return {"code": _storable(error.code), "message": _storable(str(error.message))}


def quotes_data(error: BaseException) -> bool:
    """Whether Python's own traceback for this would show a validation error's input."""
    return any(
        isinstance(each, ValidationError) or _PYDANTICS_TEXT.search(str(each.args))
        for each in related(error)
    )


def clear_frames(error: BaseException | None) -> None:
    """A traceback holds each frame's locals, often in a cycle that only a collection would find."""
    for each in [] if error is None else [*related(error, hidden=True)]:
        vars(each).pop(GROUP, None)
        trace = each.__traceback__
        while trace:
            # Python tracks a frame once it has ended. Clearing a paused one would close it.
            if gc.is_tracked(trace.tb_frame):
                trace.tb_frame.clear()
            trace = trace.tb_next


def _from_user_code(trace: TracebackType | None) -> TracebackType | None:
    """Skip the frames by which Joblane called the job."""
    while trace and trace.tb_next and _is_ours(trace):
        trace = trace.tb_next
    return trace


def _is_ours(trace: TracebackType) -> bool:
    return str(trace.tb_frame.f_globals.get("__name__")).startswith(_CALLERS)


def related(error: BaseException, hidden: bool = False) -> Iterator[BaseException]:
    """Yield an error, then those that led to it or were raised together with it.

    With `hidden`, also those that `raise ... from` keeps out of a traceback.
    """
    seen: set[int] = set()
    left = deque([error])
    while left:
        if id(each := left.popleft()) in seen:
            continue
        seen.add(id(each))
        yield each
        if isinstance(each, BaseExceptionGroup):
            left += each.exceptions
        context = each.__context__ if hidden or not each.__suppress_context__ else None
        others = (each.__cause__, context, vars(each).get(GROUP))
        left += (other for other in others if other is not None)


def _message(error: BaseException) -> str:
    try:
        text = describe_invalid(error) if isinstance(error, ValidationError) else str(error)
    except BaseException:
        return "(its text could not be read)"
    if quoted := _PYDANTICS_TEXT.search(text[: 2 * MAX_MESSAGE]):
        sources = (
            each
            for each in (*error.args, *related(error, hidden=True))
            if isinstance(each, ValidationError)
        )
        why = next(map(describe_invalid, sources), "(a validation error, without its input)")
        text = text[: quoted.start()] + why
    return _storable(text)


def _storable(text: str) -> str:
    return text[:MAX_MESSAGE].encode(errors="backslashreplace").decode()
