"""The retry policy."""

from __future__ import annotations

from typing import NamedTuple

from joblane.model.queue import MAX_VISIBILITY
from joblane.units import HOUR, Duration, count, exception_types, seconds

ExceptionTypes = type[BaseException] | tuple[type[BaseException], ...]


class Retry(NamedTuple):
    """Run a job up to `attempts` times, doubling the wait from `backoff` to `max_backoff`.

    Jitter shortens each wait by up to half. An exception outside `on`, or in `never`, is
    dead-lettered at once. `max_backoff` defaults to an hour, or `backoff` if that is longer.
    """

    attempts: int = 10
    backoff: Duration = 10
    max_backoff: Duration | None = None
    jitter: bool = True
    on: ExceptionTypes = BaseException
    never: ExceptionTypes = ()

    def checked(self) -> Retry:
        """Return the policy with its values normalised, or raise `ValueError`."""
        first = seconds(self.backoff, "Retry's backoff")
        longest = max(first, HOUR) if self.max_backoff is None else self.max_backoff
        return Retry(
            count(self.attempts, "Retry's attempts"),
            first,
            seconds(longest, "Retry's max_backoff"),
            self.jitter,
            exception_types(self.on, "Retry's on"),
            exception_types(self.never, "Retry's never"),
        )

    def covers(self, *errors: BaseException) -> bool:
        """Whether to retry an error, given with the exception groups that it came in."""
        wanted = any(isinstance(each, self.on) for each in errors)
        return wanted and not any(isinstance(each, self.never) for each in errors)

    def wait(self, attempt: int, chance: float = 0) -> float:
        """Return the wait after `attempt` of a checked policy. `chance` is from 0 to 1."""
        assert isinstance(self.backoff, int | float)
        assert isinstance(self.max_backoff, int | float)
        wait = min(self.backoff * 2.0 ** min(attempt - 1, 64), self.max_backoff, MAX_VISIBILITY)
        return wait * (1 - chance / 2) if self.jitter else wait


DEFAULT_RETRY = Retry().checked()
