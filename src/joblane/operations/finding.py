"""What `joblane check` reports."""

from typing import NamedTuple


class Finding(NamedTuple):
    """An error can lose, repeat or stall jobs. A warning costs a guarantee in rarer cases."""

    level: str
    subject: str
    problem: str
    fix: str
