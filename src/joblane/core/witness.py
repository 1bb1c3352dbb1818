"""What another process must know, to answer for this one when it freezes or dies."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from joblane.core.ports import Key, Value

if TYPE_CHECKING:
    from joblane.core.run import Run


class Claim(NamedTuple):
    """A run's hold on an item, in a form that any process can move the end of."""

    key: Key
    owner: str
    #: Gets the item, the owner and the new end. It returns None to leave the item.
    #: The end is 0 once the run's process has ended.
    prolonged: Callable[[Value, str, float], Value | None]

    def until(self, end: float) -> Callable[[Value], Value | None]:
        return lambda value: self.prolonged(value, self.owner, end)


class Witness(Protocol):
    """Hears of each run before anything can happen that only this process would know of."""

    def received(self, runs: Sequence[Run], visibility: float) -> None:
        """Their messages came from one queue, and are hidden for so many seconds at a time."""

    def took(self, run: Run) -> None:
        """The run's turn has come, and it makes calls before its job is called."""

    def claimed(self, run: Run, claim: Claim) -> None: ...

    def released(self, run: Run) -> None:
        """Its leases are no longer to be renewed."""

    def began(self, run: Run) -> None:
        """Its job is about to be called, or its deadline has moved."""

    def allowed(self, run: Run) -> None:
        """Its job has changed how many attempts it has."""

    def returned(self, run: Run) -> None:
        """This raises `Abandoned` if the run is to be settled only after the process has ended."""

    def settled(self, run: Run) -> None: ...

    def ticked(self, until: float) -> None:
        """The schedules' ticks up to this time, by the system's clock, have all been taken."""

    def deleted(self, runs: Iterable[Run]) -> None: ...
