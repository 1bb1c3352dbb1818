"""What `joblane check` reports."""

from typing import Literal, NamedTuple

Level = Literal["error", "warning", "unchecked"]


class Finding(NamedTuple):
    """An error can lose, repeat or stall jobs. A warning costs a guarantee in rarer cases.

    What is unchecked could not be seen from here, and may be right or wrong.
    """

    level: Level
    subject: str
    problem: str
    fix: str


class Report(list[Finding]):
    """The findings about one subject."""

    def __init__(self, subject: str) -> None:
        super().__init__()
        self._subject = subject

    def add(self, problem: str, fix: str, level: Level = "error") -> None:
        self.append(Finding(level, self._subject, problem, fix))
