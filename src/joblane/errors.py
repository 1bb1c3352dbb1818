"""What a job raises to steer its outcome, and what Joblane raises."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import Enum
from typing import Any

from joblane.units import Duration, seconds


class Permanent(Exception):
    """Dead-letter the job now."""


class RetryAfter(Exception):
    """Spend this attempt, and retry after `delay` in place of the backoff."""

    def __init__(self, delay: Duration) -> None:
        self.delay = seconds(delay, "RetryAfter's delay")
        super().__init__(self.delay)

    def __str__(self) -> str:
        return f"asked to retry after {self.delay:g} s"


class Snooze(Exception):
    """Run again after `delay`, spending no attempt. JSON `state` comes back as `ctx.state`.

    Without `state`, the job keeps the one that it has.
    """

    def __init__(self, delay: Duration = 0, state: Any = ...) -> None:
        self.delay = seconds(delay, "Snooze's delay")
        self.keeps_state = state is ...
        self.state = None if self.keeps_state else state
        super().__init__(self.delay)


def code_of(code: str | int | Enum) -> str:
    """Return a business error's code as it travels."""
    value = code.value if isinstance(code, Enum) else code
    if not isinstance(value, str | int):
        raise InvalidDataError(f"A code is a string, a number or an enum, not {code!r}.")
    return str(value)


class BusinessError(Exception):
    """Finish with a code. The job is neither retried nor dead."""

    #: The job that ended with it, when it is raised to somebody who waited for that job.
    relayed_from: str | None = None

    def __init__(self, code: str | int | Enum, message: str = "") -> None:
        self.code = code_of(code)
        super().__init__(self.code, message)
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}" if self.message else self.code

    def relayed(self, job: str) -> BusinessError:
        """Return a copy for whoever waited for `job`. It cannot finish another job."""
        copy = type(self).__new__(type(self), *self.args)
        vars(copy).update(vars(self), relayed_from=job)
        return copy


class JoblaneError(Exception):
    """The base of every error that Joblane raises."""


class DeclarationError(JoblaneError, ValueError):
    """A job, queue or template is declared in a way that cannot work."""


class ConfigurationError(JoblaneError):
    """The environment lacks a variable, a resource or a permission."""


class BackendError(JoblaneError):
    """A call to the queue or the table failed, and may work later."""


class UnknownJobError(JoblaneError, LookupError):
    """No job has this name or id."""


class UnknownEventError(JoblaneError, ValueError):
    """The handler was invoked with an event that it does not understand."""


class InvalidMessageError(JoblaneError, ValueError):
    """A message body is not a job."""


class NewerMessageError(JoblaneError):
    """A message is in a later release's format."""


class InvalidDataError(JoblaneError, ValueError):
    """Data or delivery options do not fit the job."""


class InvalidOutputError(JoblaneError, ValueError):
    """A job's output does not fit its return annotation, or cannot be passed on."""


class JobTooLargeError(InvalidDataError):
    """A message is larger than SQS accepts."""


class JobTimeoutError(JoblaneError, TimeoutError):
    """A job was stopped at its deadline."""


class CrashError(JoblaneError):
    """The process died while a job was running."""


class HopLimitError(JoblaneError):
    """A chain of jobs that enqueue jobs has run away."""


class JobFailedError(JoblaneError):
    """A job that somebody is waiting for did not finish."""


class WorkerStoppingError(JoblaneError):
    """The worker is stopping, and did not start this job."""


class BatchFailedError(JoblaneError):
    """Fails an invocation whose mapping may ignore partial-batch reports."""


def suggest(word: object, known: Iterable[str]) -> str:
    """Return a sentence that names the nearest known word, or else the choices."""
    import difflib

    choices = {name.lower(): name for name in sorted(known)}
    if close := difflib.get_close_matches(str(word)[:200].lower(), choices, n=1):
        return f"Did you mean {choices[close[0]]!r}?"
    return f"Known: {listing([*choices.values()]) or 'none'}."


def listing(names: Sequence[str]) -> str:
    """Return the first dozen names, for a message."""
    return ", ".join(names[:12]) + ", ..." * (len(names) > 12)
