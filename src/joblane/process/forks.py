"""Keeping Joblane out of the processes that jobs fork."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable
from typing import Any, NoReturn

from joblane.process.exiting import flush_output

#: The handlers that were there before ours.
_displaced: dict[int, Any] = {}
_forking = threading.local()


def handle_signal(number: int, handler: Callable[[int, Any], object]) -> None:
    """Handle a signal in this process, and not in its children."""
    _displaced.setdefault(number, signal.signal(number, handler))


def restore_signals() -> None:
    while _displaced:
        number, handler = _displaced.popitem()
        signal.signal(number, signal.SIG_DFL if handler is None else handler)


def end_child(error: BaseException | None) -> NoReturn:
    """End a child that has come out of its job, with the status that a script would have."""
    code = error.code if isinstance(error, SystemExit) else error
    flush_output()
    os._exit(code if isinstance(code, int) else int(code is not None))


def _before() -> None:
    # A signal that reached the child before its handlers were restored would be lost.
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [*_displaced])


def _after() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _after_in_child() -> None:
    restore_signals()
    _after()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_after, after_in_child=_after_in_child)
