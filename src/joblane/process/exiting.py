"""Ending the process, so that it is replaced."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from functools import cache
from typing import NoReturn

_TEST_RUNNERS = ("_pytest.", "unittest.case", "unittest.suite")


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def exit_process(code: int = 1) -> NoReturn:
    """End the process and its `multiprocessing` children, without waiting for its threads."""
    if multiprocessing := sys.modules.get("multiprocessing"):
        for child in multiprocessing.active_children():
            child.kill()
    flush_output()
    os._exit(code)


@cache
def in_a_test() -> bool:
    """Whether a test runner is on the main thread's stack. A variable would be inherited."""
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    while frame and not str(frame.f_globals.get("__name__")).startswith(_TEST_RUNNERS):
        frame = frame.f_back
    return frame is not None
