"""Noticing that the process was frozen, as it is while a job keeps the GIL."""

from math import inf
from time import monotonic

#: A longer gap between two beats is a freeze.
_GAP = 0.5


class Pulse:
    def __init__(self) -> None:
        self._last = inf
        #: The start and the end of the last freeze.
        self._freeze = (0.0, 0.0)

    def beat(self) -> None:
        self._freeze, self._last = self._latest(), monotonic()

    def frozen_since(self, moment: float) -> float:
        """Return the length of the last freeze, if that ended after a monotonic time."""
        began, ended = self._latest()
        return ended - began if ended > moment else 0

    def _latest(self) -> tuple[float, float]:
        last, now = self._last, monotonic()
        return (last, now) if now - last > _GAP else self._freeze
