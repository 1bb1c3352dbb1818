"""A child's end of its link to the supervisor."""

from __future__ import annotations

import contextlib
import fcntl
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from time import sleep
from typing import Any, NamedTuple

from joblane.core import inquest
from joblane.core.inquest import Holding
from joblane.core.leases import RENEWED
from joblane.core.run import Run
from joblane.core.system import System
from joblane.core.witness import Claim
from joblane.supervision.journal import Journal

#: A child that has said nothing for several beats is frozen.
BEAT = 0.1


class Orders(NamedTuple):
    """What a child is told as it starts."""

    settings: Mapping[str, Any]
    #: What the child before it held when it ended.
    estate: Sequence[Holding] = ()
    #: For how many seconds at a time that one hid its messages.
    visibility: float = RENEWED
    #: When that one stopped taking work, by the system's clock.
    since: float | None = None
    #: Whether to settle the estate, and do nothing else.
    only_settles: bool = False


class Link:
    """The child's `Witness`. Each piece of news names a method of `Child` or of its `Holdings`."""

    #: Hears of a job whose timeout has left the process unfit for others.
    on_interruption: Callable[[Run], None] | None = None

    def __init__(self, descriptors: Sequence[str]) -> None:
        journal, orders, lifeline = map(int, descriptors)
        os.set_inheritable(lifeline, False)
        _die_with_supervisor(lifeline)
        self.tell = Journal(journal).write
        os.close(journal)
        with open(orders, "rb") as stream:
            self.orders: Orders = pickle.load(stream)
        # Lines that wait in a buffer would be lost with the process.
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]

    def open(self, system: System, healthy: Callable[[], bool] = lambda: True) -> list[Run]:
        """Say that the application has loaded, and settle the estate. Return its runs."""
        self.tell("loaded", dict(os.environ))
        threading.Thread(
            target=self._beat, args=[healthy], name="joblane-link", daemon=True
        ).start()
        return inquest.settle(system, self.orders.estate)

    def received(self, runs: Sequence[Run], visibility: float) -> None:
        if runs:
            records = {id(run): run.delivery.record for run in runs}
            self.tell("received", runs[0].delivery.source, records, visibility)

    def took(self, run: Run) -> None:
        self.tell("took", id(run))

    def claimed(self, run: Run, claim: Claim) -> None:
        self.tell("claimed", id(run), claim)

    def released(self, run: Run) -> None:
        self.tell("released", id(run))

    def began(self, run: Run) -> None:
        self.tell("began", id(run), run.delivery.name, run.started, run.watch.deadline)

    def returned(self, run: Run) -> None:
        watch = run.watch
        if watch.abandoned:
            return
        if watch.stopped and not watch.starved:
            watch.interrupted |= _has_children()
            if watch.interrupted and self.on_interruption:
                self.on_interruption(run)
        self.tell("returned", id(run))

    def settled(self, run: Run) -> None:
        if run.acknowledged and run.delivery.source and not run.told:
            self.tell("acknowledged", id(run))
        else:
            self.tell("gone", [id(run)])

    def deleted(self, runs: Iterable[Run]) -> None:
        self.tell("gone", [*map(id, runs)])

    def _beat(self, healthy: Callable[[], bool]) -> None:
        while True:
            self.tell("beat", healthy())
            sleep(BEAT)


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


def _has_children() -> bool:
    if hasattr(os, "waitid"):
        with contextlib.suppress(ChildProcessError):
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            return True
    return not hasattr(os, "waitid")
