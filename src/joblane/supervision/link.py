"""A child's end of its link to the supervisor."""

from __future__ import annotations

import fcntl
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from joblane.core import inquest
from joblane.core.inquest import Holding
from joblane.core.leases import RENEWED
from joblane.core.run import Run
from joblane.core.system import System
from joblane.supervision import sessions
from joblane.supervision.journal import Journal
from joblane.supervision.reporter import Reporter


class Orders(NamedTuple):
    """What a child is told as it starts."""

    settings: Mapping[str, Any]
    #: What the child before it held when it ended.
    estate: Sequence[Holding] = ()
    #: For how many seconds at a time that one hid its messages.
    visibility: float = RENEWED
    #: Up to when that one took the ticks of its schedules.
    since: float | None = None
    #: How many seconds that one took to load the application.
    loading: float = 0
    #: Whether to settle the estate, and do nothing else.
    only_settles: bool = False


class Link(Reporter):
    """It takes over the descriptors that `Child` has put on the command line."""

    #: Hears of a job whose timeout has left the process unfit for others.
    on_interruption: Callable[[Run], None] | None = None

    def __init__(self, descriptors: Sequence[str]) -> None:
        journal, orders, lifeline = map(int, descriptors)
        os.set_inheritable(lifeline, False)
        _die_with_supervisor(lifeline)
        super().__init__(Journal(journal))
        os.close(journal)
        with open(orders, "rb") as stream:
            self.orders: Orders = pickle.load(stream)
        # Lines that wait in a buffer would be lost with the process.
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]

    def open(self, system: System, healthy: Callable[[], bool] = lambda: True) -> list[Run]:
        """Say that the application has loaded, and settle the estate. Return its runs."""
        self.begin(healthy)
        return inquest.settle(system, self.orders.estate)

    def returned(self, run: Run) -> None:
        watch = run.watch
        if watch.stopped and not (watch.starved or watch.abandoned):
            watch.interrupted |= sessions.has_others(os.getpid())
            if watch.interrupted and self.on_interruption:
                self.on_interruption(run)
        super().returned(run)


def _die_with_supervisor(lifeline: int) -> None:
    """Nothing is written to the lifeline, which only the supervisor has the other end of."""
    if hasattr(fcntl, "F_SETSIG"):  # Then the kernel does it, whoever has the GIL.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def watch() -> None:
        os.read(lifeline, 1)
        os.killpg(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, name="joblane-lifeline", daemon=True).start()
