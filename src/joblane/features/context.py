"""The context of a job that Joblane runs."""

from __future__ import annotations

import logging
from datetime import UTC, datetime
from typing import Any

from joblane.context import Context
from joblane.core.run import Run
from joblane.features.handoff import HandOff
from joblane.model.message import tick_of
from joblane.units import Duration, count, seconds


class RunContext(Context):
    def __init__(self, run: Run) -> None:
        # Not through `Context.__init__`, whose keywords would cost a fifth of a plain job.
        self._run, delivery, attempts = run, run.delivery, run.attempts
        fields = delivery.envelope.fields
        self.id, self.name, self.attempt = delivery.id, delivery.name, attempts.number
        self.data, self.headers = fields.get("data"), fields.get("headers") or {}
        self.state, tick = attempts.state, tick_of(fields)
        self.scheduled_at = None if tick is None else datetime.fromtimestamp(tick, UTC)

    @property
    def attempts_left(self) -> int:
        return max(self._run.attempts.allowed - self._run.attempts.number, 0)

    @attempts_left.setter
    def attempts_left(self, value: int) -> None:
        self._run.allow(count(value, "attempts_left", 0))

    @property
    def remaining(self) -> float:
        return self._run.watch.remaining

    @property
    def logger(self) -> logging.LoggerAdapter[logging.Logger]:
        return self._run.logger

    def emit(self, data: Any) -> None:
        self._run.announce("progress", data)

    def hand_off(self, timeout: Duration) -> str:
        return self._run.feature(HandOff).begin(timeout)

    def extend(self, duration: Duration) -> None:
        self._run.extend(seconds(duration, "extend's duration"))
