"""Where logs and metrics go, and the line that each outcome gets."""

import contextlib
import logging
import os
import sys
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from pydantic_core import to_json

from joblane.context import JobLogger
from joblane.core.delivery import Delivery
from joblane.core.failure import describe
from joblane.core.metrics import Records, Tally, are_disabled
from joblane.core.outcome import Finished, Outcome, error_of


class Event(NamedTuple):
    """What a listener is told. `duration` and `delay` are seconds."""

    kind: str
    job: str
    id: str
    attempt: int
    headers: Mapping[str, Any]
    output: Any = None
    error: BaseException | None = None
    delay: float = 0
    reason: str = ""
    duration: float | None = None


class _Stdout:
    """Whatever `sys.stdout` is at the time, since test runners replace it."""

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stdout, name)


class Telemetry:
    """`line_per_job` is for people at a terminal, and takes the place of metrics."""

    def __init__(
        self, logger: Any = None, metrics: bool = True, line_per_job: bool = False
    ) -> None:
        self.line_per_job = line_per_job
        self.given_logger = self._logger = logger
        self.metrics = metrics
        #: What holds for metrics where a variable is not set.
        self.defaults: Mapping[str, str] = {}
        self._warned: set[str] = set()

    @property
    def logger(self) -> logging.Logger:
        if self._logger is None:
            from aws_lambda_powertools import Logger

            stream: Any = _Stdout()
            self._logger = Logger(stream=stream)
        logger: logging.Logger = self._logger
        return logger

    def report(self, delivery: Delivery, event: Event, outcome: Outcome) -> None:
        """Log a run's outcome. Plain success is left to `flush`, which is cheaper."""
        fields: dict[str, Any] = {"outcome": event.kind}
        level = logging.INFO
        with contextlib.suppress(Exception):
            if isinstance(outcome, Finished) and outcome.error is not None:
                fields["code"] = outcome.error.code
                level = level if outcome.handled else logging.WARNING
            elif (error := error_of(outcome)) is not None:
                level = logging.WARNING if event.kind == "retrying" else logging.ERROR
                fields |= _failure_fields(error)
            if event.kind in ("retrying", "snoozed", "deferred"):
                fields["delay"] = round(event.delay, 3)
            if event.duration is not None:
                fields["duration_ms"] = round(event.duration * 1e3, 1)
            if event.reason:
                fields["reason"] = event.reason
            logger = JobLogger(self.logger, event.job, event.id, event.attempt)
            logger.log(level, f"job {event.kind}", extra=fields)

    def warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self.logger.warning(text)

    def fault(self, what: str, error: BaseException, logger: Any = None) -> None:
        """Log a failure that is not a job's own."""
        with contextlib.suppress(Exception):
            (logger or self.logger).error(what, extra=_failure_fields(error))

    def flush(self, tally: Tally) -> None:
        """Write one record for each job name, with its metrics and its ids."""
        try:
            for name, measures in () if self.line_per_job else (*tally.full, *tally.open.items()):
                if self._records:
                    sys.stdout.write(to_json(self._records.of(name, measures)).decode() + "\n")
                else:
                    self.logger.info("jobs settled", extra={"job": name, "job_ids": measures.ids})
        except Exception as error:
            self.fault("metrics could not be written", error)

    @cached_property
    def _records(self) -> Records | None:
        variables = {**self.defaults, **{name: text for name, text in os.environ.items() if text}}
        return Records(variables) if self.metrics and not are_disabled(variables) else None


def _failure_fields(error: BaseException) -> dict[str, str]:
    # Not `exc_info`: Python's own traceback would quote a validation error's input.
    failure = describe(error)
    return {
        "exception_name": failure.error,
        "error": failure.message,
        "exception": failure.traceback,
    }
