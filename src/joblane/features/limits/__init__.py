"""Limits. `book` has the rules, `line` calls the jobs that wait, and `slot` is the feature.

`siding` takes a FIFO group out of its queue meanwhile, and `entries` are the messages so kept.
"""

from joblane.features.limits.book import Limit
from joblane.features.limits.siding import Siding
from joblane.features.limits.slot import Slot

__all__ = ["Limit", "Siding", "Slot"]
