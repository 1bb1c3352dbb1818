"""Keeping a child at work in each place. No job, and none of the application, runs here."""

from __future__ import annotations

import contextlib
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from time import monotonic
from typing import Any

from joblane.core.inquest import Holding
from joblane.core.telemetry import Telemetry
from joblane.supervision.child import Child
from joblane.supervision.link import Orders

#: How often `tend` should be called.
TICK = 0.05
#: So many children in a row may die soon after their start, with no job to blame.
_EARLY_DEATHS, _EARLY = 5, 10
#: How long a child that only settles an estate may take to load and do it.
_SETTLING = 5


class Supervisor:
    """Runs `module` once for each of `places`, which are the settings that each child gets.

    When a child must end, its jobs have `patience` to finish.
    """

    def __init__(
        self,
        module: str,
        places: Sequence[Mapping[str, Any]],
        patience: float,
        telemetry: Telemetry,
        environment: Mapping[str, str],
    ) -> None:
        self._module, self._patience, self._telemetry = module, patience, telemetry
        self._environment = dict(environment)
        self._children = {place: self._start(Orders(each)) for place, each in enumerate(places)}
        self._early_deaths: Counter[int] = Counter()
        self.is_stopping = self.has_failed = False
        #: Why no child can be started, if that is so.
        self.problem: str | None = None

    @property
    def children(self) -> list[Child]:
        return [*self._children.values()]

    def tend(self) -> list[Child]:
        """Do what has become due, and return the children that have ended."""
        self._reap()
        ended = []
        for place, child in [*self._children.items()]:
            if child.code is None:
                child.enforce(self._patience)
                child.keep()
            else:
                ended.append(child)
                self._replace(place, child)
            self.has_failed |= child.has_failed
        return ended

    def stop(self) -> None:
        """Start no more work. `tend` must still be called until no child is left."""
        if not self.is_stopping:
            self.is_stopping = True
            for child in self.children:
                child.stop(self._patience)

    def kill(self) -> None:
        for child in self.children:
            child.kill()

    def _start(self, orders: Orders) -> Child:
        return Child(self._module, orders, self._environment, self._telemetry)

    def _reap(self) -> None:
        """A container's first process also inherits every orphan, and must reap those."""
        known = {child.pid: child for child in self.children}
        options = os.WNOHANG | os.WUNTRACED | os.WCONTINUED
        for wanted in [-1] if os.getpid() == 1 else known:
            with contextlib.suppress(ChildProcessError):
                while (found := os.waitpid(wanted, options))[0]:
                    if child := known.get(found[0]):
                        child.note_status(found[1])

    def _replace(self, place: int, child: Child) -> None:
        estate, orders = child.bury(), child.orders
        del self._children[place]
        self._report(child, estate)
        if not self.is_stopping:
            self._judge(place, child)
        ends = self.is_stopping or self.has_failed or child.has_failed
        if not ends or (estate and not (self.problem or orders.only_settles)):
            since = child.ticked_until or orders.since
            orders = orders._replace(
                estate=estate, visibility=child.holdings.visibility, since=since, only_settles=ends
            )
            heir = self._children[place] = self._start(orders)
            if ends:
                heir.allow(_SETTLING)

    def _report(self, child: Child, estate: Sequence[Holding]) -> None:
        if not child.has_loaded or (self.is_stopping and not (estate and child.crash)):
            return
        logger = self._telemetry.logger
        reason = f"it {child.crash}" if child.crash else child.reason
        running = sorted({each.job for each in estate if each.running})
        log = logger.error if running else logger.warning if child.crash else logger.info
        fields = {"pid": child.pid, "reason": reason or "it was told to stop"}
        log("worker process ended", extra=fields | ({"jobs": running} if running else {}))

    def _judge(self, place: int, child: Child) -> None:
        """Give up on children that cannot start. One that is killed may just be unlucky."""
        early = not child.has_loaded or monotonic() - child.born < _EARLY
        in_vain = early and child.crash and not child.holdings.has_begun
        self._early_deaths[place] = self._early_deaths[place] + 1 if in_vain else 0
        refused = not child.has_loaded and (child.code or 0) >= 0
        if refused or self._early_deaths[place] == _EARLY_DEATHS:
            times = "" if refused else f", as did the {_EARLY_DEATHS - 1} before it"
            self.problem = f"A worker process could not start: it {child.crash}{times}."
            self.has_failed = True
