"""What a sandbox reports, and the assertions on it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from joblane.core.failure import describe
from joblane.errors import BusinessError

_ANY: Any = object()


@dataclass(frozen=True)
class Queued:
    """A waiting job, or a dead letter, whose `error` is its type and message."""

    name: str
    id: str
    data: Any
    headers: Mapping[str, Any] = field(default_factory=dict)
    error: str | None = None
    attempts: int | None = None


@dataclass(frozen=True)
class Result:
    """One run. `outcome` is an event's name, such as finished, retrying or dead, or killed."""

    name: str
    id: str
    attempt: int
    outcome: str
    data: Any = None
    output: Any = None
    error: BaseException | None = None
    #: Seconds until a job that is coming back is due.
    delay: float = 0
    reason: str = ""

    def assert_completed(self, output: Any = _ANY) -> None:
        __tracebackhide__ = True
        finished = self.outcome == "finished" and self.error is None
        wanted = "complete" if output is _ANY else f"complete with output {output!r}"
        self._expect(finished and (output is _ANY or self.output == output), wanted)

    def assert_failed(
        self, error: type[BaseException] | str = BaseException, match: str = ""
    ) -> None:
        """`error` is a type, or a regular expression to find in the error's type and message."""
        __tracebackhide__ = True
        kind, pattern = (BaseException, error) if isinstance(error, str) else (error, match)
        failed = self.outcome in ("retrying", "dead") and isinstance(self.error, kind)
        found = re.search(pattern, f"{type(self.error).__name__}: {self.error}")
        self._expect(failed and bool(found), f"fail with {kind.__name__} matching {pattern!r}")

    def assert_business_error(self, code: str) -> None:
        __tracebackhide__ = True
        coded = isinstance(self.error, BusinessError) and self.error.code == code
        self._expect(coded, f"finish with business error {code!r}")

    def __str__(self) -> str:
        text = f"{self.name} attempt {self.attempt}: {self.outcome}"
        if self.error is not None:
            return f"{text}\n{describe(self.error).traceback}"
        return f"{text} ({self.reason})" if self.reason else f"{text} with output {self.output!r}"

    def _expect(self, held: bool, wanted: str) -> None:
        __tracebackhide__ = True
        if not held:
            raise AssertionError(f"Expected {self.name} to {wanted}. What happened:\n{self}")
