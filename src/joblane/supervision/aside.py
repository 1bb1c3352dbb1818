"""Logging on another thread, since a supervisor must go on when nobody reads its output."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import Any


class LoggerAside:
    """Stands for a logger, whose methods it calls in order."""

    def __init__(self, logger: Any) -> None:
        self._logger = logger
        self._thread = ThreadPoolExecutor(1, "joblane-log")

    def __getattr__(self, name: str) -> Callable[..., object]:
        return partial(self._thread.submit, getattr(self._logger, name))

    def has_caught_up(self, seconds: float) -> bool:
        return bool(wait([self._thread.submit(lambda: None)], seconds).done)
