"""What a source is, and the `handle` that it is given."""

from __future__ import annotations

import logging
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any, Protocol

from joblane.core.decode import decode
from joblane.core.run import Run
from joblane.errors import BusinessError, JobFailedError, WorkerStoppingError
from joblane.model.message import Message, encode, message_for, new_id
from joblane.worker.pool import STOPPING, Lane, Pool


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
        import asyncio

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
            content["headers"] = dict(headers or {})
            self.submit(message_for(name, key or new_id(), content), future)
        except WorkerStoppingError:
            raise
        except Exception as error:
            future.set_exception(error)
        return future

    def submit(self, message: Message, future: Future[Any], delay: float = 0) -> None:
        record = {"messageId": new_id(), "body": encode(message)[0]}
        run = decode(self.pool.system, None, record)
        run.kept = True
        cancelled = partial(_cancelled, future)
        self.pool.submit([Lane([run], partial(self._ended, future), lapsed=cancelled)], delay)

    def _ended(self, future: Future[Any], run: Run) -> None:
        assert run.outcome
        kind, output, error, delay, reason = run.outcome
        if future.cancelled():
            return None
        if kind in ("snoozed", "deferred") and run.outcome is not STOPPING:
            try:
                return self.submit({**run.message, "state": run.state}, future, delay)
            except Exception as refusal:
                error = refusal
        elif run.outcome is STOPPING:
            error = WorkerStoppingError(f"Job {run.name!r} was not started: {reason}.")
        if error is None:
            future.set_result(output)
        elif isinstance(error, BusinessError):
            future.set_exception(error.relayed(run.name))
        elif isinstance(error, Exception):
            future.set_exception(error)
        else:
            future.set_exception(JobFailedError(f"Job {run.name!r} raised {type(error).__name__}."))
        return None


def _cancelled(future: Future[Any], _: Run) -> bool:
    return not (future.running() or future.set_running_or_notify_cancel())
