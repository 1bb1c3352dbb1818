"""A clock that moves only when it is told to."""

from __future__ import annotations

from joblane.execution.ports import Clock


class FakeClock(Clock):
    def __init__(self, start: float) -> None:
        self.time = start

    def now(self) -> float:
        return self.time

    def sleep(self, seconds: float) -> None:
        self.time += seconds
