"""What `enqueue` returns."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

from joblane.core.ports import Prepared, Value
from joblane.core.system import System
from joblane.errors import BusinessError, JobFailedError
from joblane.features import tracking
from joblane.process.lazy import in_thread
from joblane.units import Duration

R_co = TypeVar("R_co", covariant=True)
_ENDS = ("finished", "dead", "cancelled", "failed", "unsent")


class Handle(Generic[R_co]):
    """A job that the queue has accepted. The methods need a job declared with `track=True`."""

    __slots__ = ("_system", "id", "job")

    def __init__(self, system: System, job: str, id: str) -> None:
        self._system = system
        self.job = job
        self.id = id

    def status(self) -> str:
        """Return queued, running, retrying, snoozed, handed_off, finished, dead, cancelled,
        failed (outside a queue) or unsent."""
        return str(self._read()["status"])

    def result(self, timeout: Duration | None = None) -> R_co:
        """Wait for the output. Raises the job's `BusinessError`, `JobFailedError` if it is dead
        or cancelled, or `TimeoutError`."""
        output: R_co = self._output(self._system.clock.poll(self._ended, timeout))
        return output

    def cancel(self) -> bool:
        """Keep the job from running. Return False if it has already started."""
        return tracking.cancel(self._system, self.job, self.id)

    async def astatus(self) -> str:
        """Like `status`, for async code."""
        return await in_thread(self.status)

    async def aresult(self, timeout: Duration | None = None) -> R_co:
        """Like `result`, for async code."""
        output: R_co = self._output(await self._system.clock.apoll(self._ended, timeout))
        return output

    async def acancel(self) -> bool:
        """Like `cancel`, for async code."""
        return await in_thread(self.cancel)

    def __repr__(self) -> str:
        return f"Handle({self.job!r}, {self.id!r})"

    def _read(self) -> Value:
        return tracking.read(self._system, self.job, self.id)

    def _ended(self) -> Value | None:
        record = self._read()
        return record if record["status"] in _ENDS else None

    def _output(self, record: Value | None) -> Any:
        match record:
            case None:
                raise TimeoutError(f"Job {self.job!r} ({self.id}) has not ended yet.")
            case {"status": "cancelled"}:
                raise JobFailedError(f"Job {self.job!r} was cancelled.")
            case {"status": "unsent"}:
                raise JobFailedError(f"Job {self.job!r} was not accepted by its queue.")
            case {"error": error, "message": message}:
                ended = "is dead" if record["status"] == "dead" else "failed"
                raise JobFailedError(f"Job {self.job!r} {ended}. {error}: {message}")
            case {"code": code, "message": message}:
                raise BusinessError(code, message).relayed(self.job)
        spec = self._system.registry.names.get(self.job)
        return spec.signature.output.load(record) if spec else record.get("output")


def handle_of(system: System, job: Prepared) -> Handle[Any]:
    return Handle(system, job.envelope.fields["job"], job.envelope.fields["id"])
