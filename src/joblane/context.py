"""What a running job can see and do."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from joblane.units import Duration


class Context:
    """Supplied by Joblane to a job whose first parameter is annotated with it."""

    #: The job's id: its `key`, if it was given one. It is the same on every attempt.
    id: str
    name: str
    #: Counts runs, from 1.
    attempt: int
    #: What the last `Snooze` passed, or None.
    state: Any

    @property
    def is_last_attempt(self) -> bool:
        return self.attempts_left == 0

    #: Attempts left after this one. Assign to it to change them for this job.
    attempts_left: int

    @property
    def data(self) -> Any:
        """The job's data as JSON values, before validation."""
        raise NotImplementedError

    @property
    def headers(self) -> Mapping[str, Any]:
        raise NotImplementedError

    @property
    def scheduled_at(self) -> datetime | None:
        """The time of the tick, in UTC, or None when no schedule sent the job."""
        raise NotImplementedError

    @property
    def remaining(self) -> float:
        """Seconds until the job is stopped."""
        raise NotImplementedError

    @property
    def logger(self) -> logging.LoggerAdapter[logging.Logger]:
        """The router's logger, with `job`, `job_id` and `attempt` on every line."""
        raise NotImplementedError

    def emit(self, data: Any) -> None:
        """Send progress to the job's channel, if it has one. It never raises."""
        raise NotImplementedError

    def hand_off(self, timeout: Duration) -> str:
        """Return a token for `router.complete` or `router.fail`.

        The job then returns without finishing, and is retried if no answer comes in time.
        """
        raise NotImplementedError

    def extend(self, duration: Duration) -> None:
        """Have at least `duration` left from now, as far as Lambda's own timeout allows."""
        raise NotImplementedError
