"""How one job is delivered."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Protocol, TypedDict, runtime_checkable

from joblane.errors import InvalidDataError, suggest
from joblane.model.fidelity import only_json
from joblane.model.queue import LONGEST_DELAY, Queue
from joblane.units import Duration, seconds


@runtime_checkable
class Successor(Protocol):
    """A job, as `@router.job` and `job.options` return it."""

    name: str
    delivery: Options


class Named(Protocol):
    name: str


class Options(TypedDict, total=False):
    """The keywords of `job.options`."""

    delay: Duration | None
    at: datetime | None
    key: str | None
    group: str | None
    headers: Mapping[str, Any] | None
    channel: Named | str | None
    then: Successor | str | None
    on_error: Mapping[Any, Successor | str] | None


def channel_name(options: Options) -> Any:
    channel = options.get("channel")
    return getattr(channel, "name", channel)


def delay_of(job: str, queue: Queue, options: Options, now: float) -> float:
    """Check the options, and return the seconds for which the job must wait."""
    try:
        for name in options.keys() - Options.__annotations__.keys():
            raise ValueError(f"unknown option {name!r}. {suggest(name, Options.__annotations__)}")
        texts = {"key": options.get("key"), "group": options.get("group")}
        for name, text in (*texts.items(), ("channel", channel_name(options))):
            if text is not None and not (isinstance(text, str) and 0 < len(text) <= 256):
                raise ValueError(f"{name} must be a string of 1 to 256 characters")
        _check_headers(options.get("headers") or {})
        delay = _delay(options.get("delay"), options.get("at"), now)
        if delay and queue.fifo:
            raise ValueError(
                f"FIFO queue {queue.name!r} cannot delay one message, since that would reorder "
                "its group; use a standard queue, or Snooze in the job"
            )
    except (TypeError, ValueError) as error:
        raise InvalidDataError(f"Invalid options for job {job!r}: {error}") from None
    return delay


def _check_headers(headers: Mapping[str, Any]) -> None:
    for name, value in dict(headers).items():
        if not isinstance(name, str):
            raise ValueError("the names of headers must be strings")
        try:
            only_json(value)
        except ValueError as error:
            why = f"header {name!r} takes JSON values, and {error}"
            raise ValueError(f"{why}; convert it, or pass it as an argument") from None


def _delay(delay: Duration | None, at: datetime | None, now: float) -> float:
    if at is None:
        return seconds(delay or 0, "delay", 0, LONGEST_DELAY)
    if delay is not None:
        raise ValueError("give delay or at, not both")
    if not isinstance(at, datetime) or at.utcoffset() is None:
        raise ValueError("at needs a datetime with a time zone (tzinfo); a naive one is ambiguous")
    return seconds(max(at.timestamp() - now, 0), "the wait until at", 0, LONGEST_DELAY)
