"""A process that keeps a worker's messages and leases while a job has that worker's GIL."""

from __future__ import annotations

import os
import subprocess
import sys
from time import sleep

from joblane.core.leases import RENEWED
from joblane.core.telemetry import Telemetry
from joblane.supervision.journal import Journal
from joblane.supervision.reporter import Reporter
from joblane.supervision.ward import Ward

#: In a frozen application, `sys.executable` is the application itself.
IS_POSSIBLE = os.name == "posix" and not hasattr(sys, "frozen")


class Keeper(Reporter):
    """The worker's end. If the keeper dies, the worker goes on without it."""

    def __init__(self) -> None:
        descriptor = Journal.create()
        code = f"from {__name__} import serve; serve({descriptor}, {os.getpid()})"
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", code],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            pass_fds=[descriptor],
            start_new_session=True,
        )
        super().__init__(Journal(descriptor, lambda: self._process.poll() is None))
        os.close(descriptor)

    def close(self) -> None:
        self._is_over = True
        self._process.kill()
        self._process.wait()


def serve(descriptor: int, worker: int) -> None:
    ward = Ward(Journal(descriptor), RENEWED, Telemetry())
    while os.getppid() == worker:
        sleep(ward.hear())
        ward.keep()
