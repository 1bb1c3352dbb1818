"""Limits: `book` has the rules, `line` calls the jobs that wait, and `slot` is the feature."""

from joblane.features.limits.book import Limit
from joblane.features.limits.slot import Slot

__all__ = ["Limit", "Slot"]
