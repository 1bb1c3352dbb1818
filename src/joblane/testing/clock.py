"""A clock that moves only when it is told to."""

from __future__ import annotations

from collections.abc import Callable

from joblane.core.clock import Clock


class FakeClock(Clock):
    """`advance` runs jobs while somebody waits for them."""

    def __init__(self, start: float, advance: Callable[[float], object] | None = None) -> None:
        self.time = start
        self._advance = advance or self.sleep

    def wait(self, seconds: float) -> None:
        self._advance(seconds)

    async def await_(self, seconds: float) -> None:
        self.wait(seconds)

    def now(self) -> float:
        return self.time

    def sleep(self, seconds: float) -> None:
        self.time += seconds
