"""A child's end of its link to the supervisor."""

from __future__ import annotations

import contextlib
import fcntl
import os
import pickle
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from time import monotonic, sleep
from typing import Any, NamedTuple

from joblane.core import inquest
from joblane.core.inquest import Holding
from joblane.core.leases import RENEWED
from joblane.core.run import Run
from joblane.core.system import System
from joblane.core.witness import Claim

#: A child that has said nothing for several beats is frozen.
BEAT = 0.1
#: How long news may wait for the next job's start, which it shares a write with.
_LINGER = 0.02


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
        channel, lifeline = map(int, descriptors)
        for descriptor in (channel, lifeline):
            os.set_inheritable(descriptor, False)
        _die_with_supervisor(lifeline)
        self._socket = socket.socket(fileno=channel)
        self._news: list[tuple[Any, ...]] = []
        self._lock = threading.Lock()
        with self._socket.makefile("rb") as stream:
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

    def tell(self, *news: Any) -> None:
        self._news.append(news)
        self.flush()

    def flush(self) -> None:
        with self._lock:
            if count := len(self._news):
                self._socket.sendall(pickle.dumps(self._news[:count]))
                del self._news[:count]

    def received(self, runs: Iterable[Run], visibility: float) -> None:
        if messages := [(id(run), run.delivery.source, run.delivery.record) for run in runs]:
            self._news.append(("received", messages, visibility))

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
        self._news.append(("returned", id(run)))

    def settled(self, run: Run) -> None:
        to_delete = run.acknowledged and run.delivery.source and not run.told
        self._news.append(("acknowledged", id(run)) if to_delete else ("gone", [id(run)]))
        if not to_delete or run.watch.stopped or run.fatal:
            self.flush()

    def deleted(self, runs: Iterable[Run]) -> None:
        self._news.append(("gone", [*map(id, runs)]))

    def _beat(self, healthy: Callable[[], bool]) -> None:
        due = 0.0
        while True:
            if monotonic() > due:
                due = monotonic() + BEAT
                self._news.append(("beat", healthy()))
            self.flush()
            sleep(_LINGER)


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
