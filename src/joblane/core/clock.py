"""The time, and waiting for the table with or without an event loop."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from math import inf
from typing import TypeVar

from joblane.process.lazy import in_thread, load_asyncio
from joblane.units import Duration, seconds

T = TypeVar("T")


class Clock:
    """The time that delays, leases and schedules go by. Deadlines go by real time."""

    def now(self) -> float:
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def wait(self, seconds: float) -> None:
        """Sleep while other processes get on with their jobs."""
        self.sleep(seconds)

    async def await_(self, seconds: float) -> None:
        await load_asyncio().sleep(seconds)

    def poll(self, read: Callable[[], T], timeout: Duration | None) -> T:
        """Return the first true value of `read`, or its last when the time is up."""
        pauses = self._pauses(timeout)
        while not (found := read()) and (pause := next(pauses, None)):
            self.wait(pause)
        return found

    async def apoll(self, read: Callable[[], T], timeout: Duration | None) -> T:
        pauses = self._pauses(timeout)
        while not (found := await in_thread(read)) and (pause := next(pauses, None)):
            await self.await_(pause)
        return found

    def _pauses(self, timeout: Duration | None) -> Iterator[float]:
        end, pause = inf if timeout is None else self.now() + seconds(timeout, "timeout"), 0.02
        while (left := end - self.now()) > 1e-3:
            yield min(pause, left)
            pause = min(pause * 1.5, 1)
