"""What `enqueue` returns."""

from __future__ import annotations

from typing import Generic, TypeVar

from joblane.execution.runtime import Runtime

R_co = TypeVar("R_co", covariant=True)


class Handle(Generic[R_co]):
    """A job that the queue has accepted."""

    __slots__ = ("_runtime", "id", "job")

    def __init__(self, runtime: Runtime, job: str, id: str) -> None:
        self._runtime = runtime
        self.job = job
        self.id = id

    def __repr__(self) -> str:
        return f"Handle({self.job!r}, {self.id!r})"
