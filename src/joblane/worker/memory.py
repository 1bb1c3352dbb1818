"""A source that the program itself feeds."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from typing import Any

from joblane.errors import JoblaneError
from joblane.worker.intake import Intake, JobFuture


class MemorySource:
    """Its jobs are not retried, and do not outlive the process."""

    _handle: Intake | None = None

    def start(
        self, handle: Intake, fail: Callable[[BaseException], None], logger: logging.Logger
    ) -> None:
        self._handle = handle

    def stop(self) -> None:
        """The worker itself refuses jobs from now on."""

    def add(
        self, name: str, data: Any = None, *, headers: Mapping[str, Any] | None = None
    ) -> JobFuture:
        """Return a future, which can also be awaited, for the job's output or error."""
        if self._handle is None:
            raise JoblaneError("Start the worker before adding jobs to its MemorySource.")
        return self._handle(name, data, headers=headers)
