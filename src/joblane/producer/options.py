"""The types of `@router.job` and `job.options`, for type checkers. Features check their own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, Protocol, TypedDict

from joblane.features.chains import Successor
from joblane.features.limits import Limit
from joblane.model.retry import ExceptionTypes, Retry
from joblane.model.schedule import Schedule
from joblane.model.triggers import Trigger
from joblane.units import Duration


class Named(Protocol):
    name: str


class JobOptions(TypedDict, total=False):
    """The keywords of `@router.job`."""

    queue: str
    retry: Retry
    timeout: Duration | None
    schedule: Schedule | Sequence[Schedule] | None
    aliases: Sequence[str]
    on: Trigger | Sequence[Trigger] | None
    shutdown_on: ExceptionTypes
    once: bool
    overlap: Literal["skip", "allow"]
    limit: Limit | None
    track: bool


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
