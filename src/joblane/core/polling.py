"""Waiting for the store, with or without an event loop."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from math import inf
from typing import ParamSpec, TypeVar

from joblane.core.ports import Clock
from joblane.units import Duration, seconds

P = ParamSpec("P")
T = TypeVar("T")


def poll(clock: Clock, read: Callable[[], T], timeout: Duration | None) -> T:
    """Return the first true value of `read`, or its last when the time is up."""
    pauses = _pauses(clock, timeout)
    while not (found := read()) and (pause := next(pauses, None)):
        clock.wait(pause)
    return found


async def apoll(clock: Clock, read: Callable[[], T], timeout: Duration | None) -> T:
    pauses = _pauses(clock, timeout)
    while not (found := await in_thread(read)) and (pause := next(pauses, None)):
        await clock.await_(pause)
    return found


async def in_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    import asyncio

    return await asyncio.to_thread(function, *args, **kwargs)


def _pauses(clock: Clock, timeout: Duration | None) -> Iterator[float]:
    end, pause = inf if timeout is None else clock.now() + seconds(timeout, "timeout"), 0.02
    while (left := end - clock.now()) > 1e-3:
        yield min(pause, left)
        pause = min(pause * 1.5, 1)
