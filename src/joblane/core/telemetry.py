"""Logs, metrics and listeners."""

from __future__ import annotations

import contextlib
import inspect
import logging
import os
import sys
import threading
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from functools import cached_property, partial
from math import inf
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic_core import to_json

from joblane.core.failure import describe
from joblane.core.ports import answer_by
from joblane.errors import BusinessError
from joblane.process.deadline import Stoppable, watchdog

if TYPE_CHECKING:
    from joblane.core.run import Run

#: Stands for every name that no job has, so that senders cannot create metrics.
UNKNOWN = "(unknown)"
NAMESPACE = "Joblane"
#: Summed over any period, this is above zero only if over nine runs in ten failed.
NET_FAILURES = "NetFailures"
_WEIGHTS = {"retrying": 1, "dead": 1, "failed": 1, "finished": -9, "snoozed": -9, "handed_off": -9}
_MAX_VALUES = 100  # of one metric in one record
_MARGIN = 0.05
_MAX_LATE_LINES = 1000
#: For an extra field with one of these names, `logging` raises or a line's own field wins.
_RESERVED = {
    *vars(logging.makeLogRecord({})),
    *("message", "asctime", "level", "location", "timestamp", "job", "job_id", "attempt"),
}
_LOGGING_KEYWORDS = ("exc_info", "stack_info", "stacklevel")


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


class JobLogger(logging.LoggerAdapter[logging.Logger]):
    """Adds one job's fields to each line. Like Powertools, it takes more as keywords."""

    def __init__(self, run: Run, fields: Mapping[str, Any]) -> None:
        super().__init__(run.system.telemetry.logger, fields)
        self._run = run

    def isEnabledFor(self, level: int) -> bool:
        run, enabled = self._run, super().isEnabledFor(level)
        if enabled and run.lingers and run.thread == threading.get_ident():
            # Nothing can stop a thread that runs away, and it would flood the log.
            run.late_lines += 1
            return run.late_lines <= _MAX_LATE_LINES
        return enabled

    def process(
        self, msg: Any, kwargs: MutableMapping[str, Any]
    ) -> tuple[Any, MutableMapping[str, Any]]:
        own = {name: kwargs.pop(name) for name in _LOGGING_KEYWORDS if name in kwargs}
        extra = kwargs.pop("extra", None) or {}
        given = {**extra, **kwargs}
        fields = {f"{key}_" if key in _RESERVED else str(key): given[key] for key in given}
        return msg, {**own, "extra": fields | dict(self.extra or {})}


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
        self._warned: set[str] = set()

    @property
    def logger(self) -> logging.Logger:
        if self._logger is None:
            from aws_lambda_powertools import Logger

            stream: Any = _Stdout()
            self._logger = Logger(stream=stream)
        logger: logging.Logger = self._logger
        return logger

    def report(self, run: Run) -> None:
        """Log a run's outcome. Plain success is left to `flush`, which is cheaper."""
        assert run.outcome
        kind, _, error, delay, reason = run.outcome
        fields: dict[str, Any] = {"outcome": kind}
        level = logging.INFO
        if isinstance(error, BusinessError):
            fields["code"] = error.code
            level = logging.WARNING if run.unhandled else level
        elif error is not None:
            level = logging.WARNING if kind == "retrying" else logging.ERROR
            fields |= _failure_fields(error)
        if kind in ("retrying", "snoozed", "deferred"):
            fields["delay"] = round(delay, 3)
        if run.duration is not None:
            fields["duration_ms"] = round(run.duration * 1e3, 1)
        if reason:
            fields["reason"] = reason
        with contextlib.suppress(Exception):
            run.logger.log(level, f"job {kind}", extra=fields)

    def warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self.logger.warning(text)

    def fault(self, what: str, error: BaseException, run: Run | None = None) -> None:
        """Log a failure that is not a job's own."""
        with contextlib.suppress(Exception):
            (run.logger if run else self.logger).error(what, extra=_failure_fields(error))

    def flush(self, runs: Sequence[Run]) -> None:
        """Write one record for each job name, with its metrics and its ids."""
        if self.line_per_job:
            return
        by_name: dict[str, list[Run]] = {}
        for run in runs:
            by_name.setdefault(run.name, []).append(run)
        try:
            for name, named in by_name.items():
                for start in range(0, len(named), _MAX_VALUES):
                    self._write(name, named[start : start + _MAX_VALUES])
        except Exception as error:
            self.fault("metrics could not be written", error)

    @cached_property
    def _provider(self) -> Any:
        if not self.metrics:
            return None
        from aws_lambda_powertools.metrics.functions import is_metrics_disabled
        from aws_lambda_powertools.metrics.provider.cloudwatch_emf.cloudwatch import (
            AmazonCloudWatchEMFProvider,
        )

        namespace = os.environ.get("POWERTOOLS_METRICS_NAMESPACE") or NAMESPACE
        return None if is_metrics_disabled() else AmazonCloudWatchEMFProvider(namespace=namespace)

    def _write(self, name: str, runs: list[Run]) -> None:
        ids: dict[str, list[str]] = {}
        durations, waits = [], []
        for run in runs:
            assert run.outcome
            ids.setdefault(run.outcome.kind, []).append(run.id)
            if run.outcome.error is not None and run.unhandled and run.outcome.kind == "finished":
                ids.setdefault("unhandled_code", []).append(run.id)
            if run.duration is not None:
                durations.append(int(run.duration * 1e6) / 1e3)
                if run.receives == 1 and (attributes := run.record.get("attributes")):
                    sent = attributes.get("SentTimestamp")
                    if sent:
                        waits.append(max(int(run.started * 1e3) - int(sent), 0))
        provider = self._provider
        if provider is None:
            self.logger.info("jobs settled", extra={"job": name, "job_ids": ids})
            return
        metrics: dict[str, Any] = {
            kind.title().replace("_", ""): {"Unit": "Count", "Value": len(each)}
            for kind, each in ids.items()
        }
        if net := sum(_WEIGHTS.get(kind, 0) * len(each) for kind, each in ids.items()):
            metrics[NET_FAILURES] = {"Unit": "None", "Value": net}
        if durations:
            metrics["Duration"] = {"Unit": "Milliseconds", "Value": durations}
        if waits:
            metrics["QueueWait"] = {"Unit": "Milliseconds", "Value": waits}
        dimensions = (
            {"service": provider.service, "job": name} if provider.service else {"job": name}
        )
        record = provider.serialize_metric_set(metrics, dimensions, {"job_ids": ids})
        sys.stdout.write(to_json(record).decode() + "\n")


def notify(run: Run, kind: str) -> None:
    """Tell listeners. Nothing that they do changes the outcome."""
    system = run.system
    event = None
    for hook in system.registry.hooks(system.registry.listeners, run.name):
        if hook.event != kind:
            continue
        if event is None:
            details = (*run.outcome[1:], run.duration) if run.outcome else ()
            event = Event(kind, run.name, run.id, run.attempt, run.headers, *details)
        listening = Stoppable()
        listening.grace, listening.ceiling = run.grace, run.ceiling
        listening.deadline = min(run.ceiling + run.grace, (answer_by.get() or inf) - _MARGIN)
        try:
            if monotonic() < listening.deadline:
                call = partial(_listen, hook.function, event, system.loop)
                watchdog.call(listening, call)
        except BaseException as error:
            system.telemetry.fault("a listener failed", error, run)
        run.interrupted |= listening.interrupted


def _listen(listener: Callable[[Event], Any], event: Event, loop: Any, watched: Stoppable) -> None:
    if inspect.isawaitable(result := listener(event)):
        from joblane.process.loop import process_loop

        process_loop.run(result, watched, loop)


def _failure_fields(error: BaseException) -> dict[str, str]:
    # Not `exc_info`: Python's own traceback would quote a validation error's input.
    failure = describe(error)
    return {
        "exception_name": failure.error,
        "error": failure.message,
        "exception": failure.traceback,
    }
