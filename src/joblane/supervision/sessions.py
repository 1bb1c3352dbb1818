"""The processes that a child's jobs have started, which are in the session that it leads."""

from __future__ import annotations

import contextlib
import os
import signal
from pathlib import Path
from time import monotonic, sleep

_PROC = Path("/proc")
#: A process that is stuck in the kernel runs no more of its own code, and is not waited for.
_DYING = 1


def has_others(leader: int) -> bool:
    """Where there is no /proc to ask, it may have."""
    return not _PROC.is_dir() or bool(_others(leader))


def end(leader: int) -> None:
    """Kill its process group, and those that programs such as `timeout` have made in it."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
    give_up = monotonic() + _DYING
    while (left := _others(leader)) and monotonic() < give_up:
        for pid in left:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        sleep(0.005)


def _others(leader: int) -> list[int]:
    found = []
    for folder in _PROC.glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (pid := int(folder.name)) != leader and os.getsid(pid) == leader:
                is_zombie = (folder / "stat").read_bytes().rpartition(b") ")[2].startswith(b"Z")
                found += [] if is_zombie else [pid]
    return found
