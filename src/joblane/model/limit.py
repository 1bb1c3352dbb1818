"""Limits that hold across all instances."""

from __future__ import annotations

from typing import NamedTuple

from joblane.units import DAY, Duration, count, seconds


class Limit(NamedTuple):
    """At most `concurrent` runs at once, and at most `rate` starts in any span of `per`.

    With `by`, each value of that parameter has its own allowance.
    """

    concurrent: int | None = None
    rate: int | None = None
    per: Duration = 1
    by: str | None = None

    @property
    def span(self) -> float:
        return seconds(self.per, "Limit's per", 0.001, 7 * DAY)

    def checked(self) -> Limit:
        if self.concurrent is None and self.rate is None:
            raise ValueError("a Limit needs concurrent= or rate=")
        if self.concurrent is not None:
            count(self.concurrent, "Limit's concurrent", 1, 1000)
        if self.rate is not None:
            count(self.rate, "Limit's rate")
        return self._replace(per=self.span)
