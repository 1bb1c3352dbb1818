"""What a source is, and the `handle` that it is given."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any, Protocol

from joblane.core.decode import Decoder
from joblane.core.leases import RENEWED
from joblane.core.lifecycle import STOPPING
from joblane.core.outcome import Deferred, Finished, Snoozed, error_of
from joblane.core.ports import Record
from joblane.core.run import Run
from joblane.errors import BusinessError, JobFailedError, WorkerStoppingError
from joblane.model.message import Fields, encode, new_id
from joblane.worker.pool import Origin, Pool


class Source(Protocol):
    """Brings jobs to a worker. Either method may be async.

    A source may also have `close()`, which is called once the running jobs have ended.
    """

    def start(
        self, handle: Intake, fail: Callable[[BaseException], None], logger: logging.Logger
    ) -> object:
        """Begin delivering, and return. `fail` stops the whole worker."""

    def stop(self) -> object:
        """Deliver nothing more."""


class JobFuture(Future[Any]):
    """A future that can also be awaited."""

    def __await__(self) -> Generator[Any, None, Any]:
        return asyncio.wrap_future(self).__await__()


class Intake:
    def __init__(self, pool: Pool) -> None:
        self.pool = pool

    def __call__(
        self,
        name: str,
        data: Any = None,
        *,
        headers: Mapping[str, Any] | None = None,
        key: str | None = None,
    ) -> JobFuture:
        """Run a job when a thread is free, with no retries. Return its output or error.

        Raises `WorkerStoppingError` once the worker is stopping. The future fails with the
        same error if the worker stops before the job starts.
        """
        future = JobFuture()
        try:
            signature = self.pool.system.registry.find(name).signature
            content = signature.carry({} if data is None else data, headers or {})
            fields = {"job": name, "id": key or new_id(), **content, "headers": dict(headers or {})}
            self.submit(fields, future)
        except WorkerStoppingError:
            raise
        except Exception as error:
            future.set_exception(error)
        return future

    def submit(self, fields: Fields, future: Future[Any], delay: float = 0) -> None:
        due = self.pool.system.clock.now() + delay
        self.submit_record({"messageId": new_id(), "body": encode(fields)[0], "due": due}, future)

    def submit_record(self, record: Record, future: Future[Any]) -> None:
        """Take a job that has no queue, perhaps from a process that could not run it."""
        system = self.pool.system
        run = Decoder(system, None, kept=True)(record)
        if system.witness:
            system.witness.received([run], RENEWED)
        origin = Origin(partial(self._ended, future), partial(_cancelled, future))
        self.pool.submit([run], origin, max(record["due"] - system.clock.now(), 0))

    def _ended(self, future: Future[Any], run: Run) -> None:
        assert run.outcome
        outcome, error = run.outcome, error_of(run.outcome)
        if future.cancelled():
            return None
        if outcome is STOPPING:
            error = WorkerStoppingError(f"Job {run.name!r} was not started: {STOPPING.reason}.")
        elif isinstance(outcome, Snoozed | Deferred):
            state = outcome.state if isinstance(outcome, Snoozed) else run.attempts.state
            try:
                return self.submit({**run.fields, "state": state}, future, outcome.delay)
            except Exception as refusal:
                error = refusal
        if error is None:
            future.set_result(outcome.output if isinstance(outcome, Finished) else None)
        elif isinstance(error, BusinessError):
            future.set_exception(error.relayed(run.name))
        elif isinstance(error, Exception):
            future.set_exception(error)
        else:
            future.set_exception(JobFailedError(f"Job {run.name!r} raised {type(error).__name__}."))
        return None


def _cancelled(future: Future[Any], _: Run) -> bool:
    return not (future.running() or future.set_running_or_notify_cancel())
