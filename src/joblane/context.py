"""What a running job can see and do."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from joblane.units import Duration, count, seconds


class Context:
    """Supplied by Joblane to a job whose first parameter is annotated with it.

    A test can make one to call a job directly: `charge(Context(attempt=3), order="17")`.
    Such a context keeps no time, and `emit` and `hand_off` reach nobody.
    """

    def __init__(
        self,
        *,
        id: str = "test",
        name: str = "test",
        attempt: int = 1,
        attempts_left: int = 9,
        data: Any = None,
        headers: Mapping[str, Any] | None = None,
        state: Any = None,
        scheduled_at: datetime | None = None,
        remaining: Duration | None = None,
    ) -> None:
        #: The job's id: its `key`, if it was given one. It is the same on every attempt.
        self.id = id
        self.name = name
        #: Counts runs, from 1.
        self.attempt = attempt
        #: The job's data as JSON values, before validation.
        self.data = data
        self.headers: Mapping[str, Any] = headers or {}
        #: What the last `Snooze` passed, or None.
        self.state = state
        #: The time of the tick, in UTC, or None when no schedule sent the job.
        self.scheduled_at = scheduled_at
        self._attempts_left = count(attempts_left, "attempts_left", 0)
        self._remaining = math.inf if remaining is None else seconds(remaining, "remaining")

    @property
    def attempts_left(self) -> int:
        """Attempts left after this one. Assign to it to change them for this job."""
        return self._attempts_left

    @attempts_left.setter
    def attempts_left(self, value: int) -> None:
        self._attempts_left = count(value, "attempts_left", 0)

    @property
    def is_last_attempt(self) -> bool:
        """Whether a failure now makes the job a dead letter."""
        return self.attempts_left == 0

    @property
    def remaining(self) -> float:
        """Seconds until the job is stopped."""
        return self._remaining

    @property
    def logger(self) -> logging.LoggerAdapter[logging.Logger]:
        """The router's logger, with `job`, `job_id` and `attempt` on every line."""
        return JobLogger(logging.getLogger("joblane"), self.name, self.id, self.attempt)

    def emit(self, data: Any) -> None:
        """Send progress to the job's channel, if it has one. It never raises."""

    def hand_off(self, timeout: Duration) -> str:
        """Return a token for `router.complete` or `router.fail`.

        The job then returns without finishing, and is retried if no answer comes in time.
        """
        seconds(timeout, "hand_off's timeout", 1)
        return f"token-{self.id}"

    def extend(self, duration: Duration) -> None:
        """Have at least `duration` left from now, as far as Lambda's own timeout allows."""
        self._remaining = max(self._remaining, seconds(duration, "extend's duration"))


#: For an extra field with one of these names, `logging` raises or a line's own field wins.
_RESERVED = {
    *vars(logging.makeLogRecord({})),
    *("message", "asctime", "level", "location", "timestamp", "job", "job_id", "attempt"),
}
_LOGGING_KEYWORDS = ("exc_info", "stack_info", "stacklevel")


class JobLogger(logging.LoggerAdapter[logging.Logger]):
    """Adds one job's fields to each line. Like Powertools, it takes more as keywords."""

    def __init__(self, logger: logging.Logger, job: str, id: str, attempt: int) -> None:
        super().__init__(logger, {"job": job, "job_id": id, "attempt": attempt})

    def process(self, msg: Any, kwargs: Any) -> tuple[Any, Any]:
        own = {name: kwargs.pop(name) for name in _LOGGING_KEYWORDS if name in kwargs}
        extra = kwargs.pop("extra", None) or {}
        given = {**extra, **kwargs}
        fields = {f"{key}_" if key in _RESERVED else str(key): given[key] for key in given}
        return msg, {**own, "extra": fields | dict(self.extra or {})}
