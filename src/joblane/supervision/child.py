"""One child process, as its supervisor sees it."""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from math import inf
from time import monotonic, sleep

from joblane.core.inquest import Holding
from joblane.core.telemetry import Telemetry
from joblane.process.threads import spawn
from joblane.supervision import sessions
from joblane.supervision.journal import Journal
from joblane.supervision.link import Orders
from joblane.supervision.ward import Ward

#: How long a child that has no job left may take to exit.
_EXITING = 5
#: After so long a silence, an overdue job can be stopped only from here.
_FROZEN = 2
#: How long a child may be silent with no job running, or late in starting, and count as well.
_IDLE_SILENCE, _STARTING = 5, 15


class Child(Ward):
    """It leads a session, and nothing in that session outlives it."""

    is_working = has_failed = is_suspended = False
    #: Why it takes no more work.
    reason: str | None = None
    _ends_on_purpose = False
    _jobs_end_by = inf

    def __init__(
        self, module: str, orders: Orders, environment: Mapping[str, str], telemetry: Telemetry
    ) -> None:
        self.orders, self.born = orders, monotonic()
        journal = Journal.create()
        given, giving = os.pipe()
        lifeline, self._lifeline = os.pipe()
        super().__init__(Journal(journal), orders.visibility, telemetry)
        descriptors = (journal, given, lifeline)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, *map(str, descriptors)],
            env=environment,
            pass_fds=descriptors,
            start_new_session=True,
        )
        for descriptor in descriptors:
            os.close(descriptor)
        self.pid = self._process.pid
        self._listener = spawn(self._listen, giving)

    def can_work(self, stuck_after: float | None) -> bool:
        """A job may hold the GIL for as long as it may run."""
        if self.is_suspended:
            return False
        if not self.has_loaded:
            return monotonic() - self.born < _STARTING + 2 * self.orders.loading
        if self.holdings.running and self.silence > _FROZEN:
            return self.silence < (stuck_after or inf)
        return self._is_well and self.silence < _IDLE_SILENCE

    def stop(self, seconds: float) -> None:
        """Have it take no more work, and give its jobs so long to finish."""
        self.allow(seconds)
        if not self.orders.only_settles:
            os.kill(self.pid, signal.SIGTERM)

    def allow(self, seconds: float) -> None:
        self._jobs_end_by = min(self._jobs_end_by, monotonic() + seconds)

    def enforce(self, patience: float) -> None:
        """Kill it if its time is up. A job that has overrun leaves the others `patience`."""
        if self._listener.done():
            self._listener.result()  # Without it the child would soon be stuck.
        running = self.holdings.running
        if any(run.overran for run in running):
            self.allow(patience)
        if self.silence > _FROZEN and self.holdings.has_overdue:
            self.reason = self.reason or "it froze, and a job is past its timeout"
            self.allow(0)
        if monotonic() >= self._jobs_end_by + (0 if running else _EXITING):
            self._ends_on_purpose = True
            self.kill()

    def kill(self) -> None:
        sessions.end(self.pid)

    def note_status(self, status: int) -> None:
        """Take in what `waitpid` has said of it."""
        self.is_suspended = os.WIFSTOPPED(status)
        if os.WIFEXITED(status) or os.WIFSIGNALED(status):
            self._process.returncode = os.waitstatus_to_exitcode(status)

    @property
    def code(self) -> int | None:
        """Its exit code, or the negative of the signal that ended it."""
        return self._process.returncode

    @property
    def crash(self) -> str | None:
        """How it has ended, unless that was on purpose."""
        code = self.code or 0
        if self._ends_on_purpose:
            return None
        if code >= 0:
            return f"exited with code {code}"
        if code == -signal.SIGKILL:
            return "was killed by SIGKILL (which often means that it ran out of memory)"
        return f"was killed by {signal.Signals(-code).name if -code < 32 else f'signal {-code}'}"

    def bury(self) -> list[Holding]:
        """Once it has ended: end the rest of its session, and return what it has left."""
        self.kill()
        os.close(self._lifeline)
        self._listener.result()
        if not self.has_loaded:
            return [*self.orders.estate]
        return self.holdings.estate(self.crash, self.silence)

    def loaded(self, environment: Mapping[str, str]) -> None:
        self.orders = self.orders._replace(estate=(), loading=monotonic() - self.born)
        super().loaded(environment)

    def working(self) -> None:
        self.is_working = True

    def retiring(self, reason: str) -> None:
        self.reason = reason

    def failed(self) -> None:
        self.has_failed = True

    def leaving(self) -> None:
        self._ends_on_purpose = True
        self.allow(0 if self.holdings.running else _EXITING)

    def _unattended(self) -> Sequence[Holding]:
        return self.orders.estate or super()._unattended()

    def _listen(self, giving: int) -> None:
        with contextlib.suppress(BrokenPipeError), open(giving, "wb") as stream:
            pickle.dump(self.orders, stream)
        while self.code is None:
            sleep(self.hear())
        self.hear()
