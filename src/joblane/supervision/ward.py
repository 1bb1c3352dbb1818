"""A process that this one answers for: hearing its news, and keeping what it holds."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from functools import cache
from time import monotonic, sleep, time

from joblane.core import inquest, receipts
from joblane.core.calls import gather
from joblane.core.inquest import Holding
from joblane.core.leases import RENEWED
from joblane.core.system import System
from joblane.core.telemetry import Telemetry
from joblane.process.threads import spawn
from joblane.router import Router
from joblane.supervision.holdings import Holdings
from joblane.supervision.journal import Journal

#: How long news may gather, unless there is a lot of it.
_PAUSE, _PLENTY = 0.02, 2**19
#: Under a shorter visibility, there would be no time to load boto3 when it is needed.
_SHORT = 10


class Ward:
    has_loaded = False
    #: Up to when it has taken the ticks of its schedules.
    ticked_until: float | None = None
    _is_well = True

    def __init__(self, journal: Journal, visibility: float, telemetry: Telemetry) -> None:
        self.holdings = Holdings(visibility)
        self._journal, self._telemetry = journal, telemetry
        self._heard, self._read = monotonic(), 0
        #: The last keeping of what it holds, and when that began.
        self._keeping: tuple[Future[bool], float] | None = None
        self._is_prepared = False

    @property
    def silence(self) -> float:
        return monotonic() - self._heard

    def hear(self) -> float:
        """Take in the news, and return how long to wait for more."""
        written = self._journal.written
        sleep(0.001)
        for name, *details in self._journal.read(written):
            (getattr(self.holdings, name, None) or getattr(self, name))(*details)
        fresh, self._read = written - self._read, written
        if fresh:
            self._heard = monotonic()
        return _PAUSE if fresh < _PLENTY else 0

    def keep(self) -> None:
        """While it is silent, keep its messages hidden and its leases alive, in the background."""
        holdings = self.holdings
        if holdings.source and holdings.visibility < _SHORT and not self._is_prepared:
            self._is_prepared = True
            spawn(lambda source: _system(self._telemetry).backend.depth(source), holdings.source)
        # A worker leaves no message with much less than half of its visibility.
        if self.silence < holdings.visibility / 6 or not (unattended := self._unattended()):
            self._keeping = None
        elif self._is_keeping_due():
            self._keeping = spawn(self._keep, unattended), monotonic()

    def loaded(self, environment: Mapping[str, str]) -> None:
        os.environ.update(environment)  # The application may have set those that name its queues.
        self.has_loaded = True

    def ticked(self, until: float) -> None:
        self.ticked_until = until

    def beat(self, is_well: bool) -> None:
        self._is_well = is_well

    def _unattended(self) -> Sequence[Holding]:
        return self.holdings.under_way

    def _is_keeping_due(self) -> bool:
        if not self._keeping:
            return True
        last, began = self._keeping
        return last.done() and monotonic() > began + (RENEWED / 4 if last.result() else 1)

    def _keep(self, holdings: Sequence[Holding]) -> bool:
        try:
            system = _system(self._telemetry)
            for source in {each.source for each in holdings if each.source}:
                own = (each.record["receiptHandle"] for each in holdings if each.source == source)
                receipts.set_visibility(system, source, [(receipt, RENEWED) for receipt in own])
            until = time() + RENEWED
            system.drive(gather(inquest.prolong(system, each, until) for each in holdings))
        except Exception as error:
            self._telemetry.fault("a frozen process's messages could not be kept", error)
            return False
        return True


@cache
def _system(telemetry: Telemetry) -> System:
    return Router(logger=telemetry.logger).system
