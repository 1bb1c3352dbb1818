"""The inputs of the `wide` and `growth` benchmarks."""

from typing import NamedTuple

from benchmarks.events import BATCH, arguments, body

_LINE = {"product": {"name": "tea", "price": "4.50", "tags": ["green", "loose"]}, "quantity": 2}


class Shape(NamedTuple):
    """`jobs` calls of a job of the `wide` apps. `size` is the bytes in a body."""

    job: str = "plain"
    jobs: int = 5000
    batch: int = BATCH
    size: int = 0
    groups: int = 0

    def data(self, number):
        data = arguments(number)
        if self.job == "nested":
            basket = {"order": data, "placed": "2025-01-01T12:00:00Z", "lines": [_LINE] * 20}
            return {"basket": basket}
        if self.size:
            data["to"] = "x" * (self.size - len(body("Joblane", self.job, data))) + data["to"]
        return data

    def group(self, number):
        return f"group-{number % self.groups}" if self.groups else None
