"""Django's tasks as the jobs of a router."""

from __future__ import annotations

import contextlib
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any

from asgiref.sync import sync_to_async
from django.db import connections
from django.tasks import Task, TaskContext, signals

from joblane.context import Context
from joblane.core.failure import quotes_data
from joblane.core.ports import Value
from joblane.core.telemetry import Event
from joblane.django import results
from joblane.django.values import unpack
from joblane.errors import BackendError, DeclarationError, Permanent
from joblane.model.queue import Queue
from joblane.router import Router

Args = Sequence[Any]
Kwargs = dict[str, Any]
_NONE: Kwargs = {}
_STATUSES = {
    **dict.fromkeys(("retrying", "snoozed", "deferred"), "READY"),
    **dict.fromkeys(("dead", "failed"), "FAILED"),
    "finished": "SUCCESSFUL",
}
_result: ContextVar[Any] = ContextVar("result")


class BadReturnValue(Permanent):
    """The task ran, and running it again would not mend its return value."""


class Runner:
    """One for each alias in `TASKS`. Django makes a backend for each thread."""

    def __init__(self, backend: Any) -> None:
        self._backend = backend
        self.router = Router(backend.declared)
        self.records = results.Records(self.router, backend.supports_get_result)
        self.tasks: dict[str, Any] = {}
        #: The records of the runs under way, by id.
        self._running: dict[str, Value] = {}
        self.router.middleware(self._around)
        for kind in _STATUSES:
            self.router.on(kind)(self._ended)

    def add(self, task: Any) -> None:
        """Declare a task's job, and with `"QUEUES": []` its queue."""
        queues = self.router.registry.queues
        if task.module_path not in self.tasks:
            if not self._backend.queues and task.queue_name not in queues:
                self.router.include(Router([Queue(task.queue_name)]))
            queue = task.queue_name if task.queue_name in queues else next(iter(queues))
            self.router.job(task.module_path, queue=queue, **self._backend.job_options)(_job(task))
            self.tasks[task.module_path] = task

    def add_imported(self) -> None:
        """Declare other backends' tasks too, since `using(backend=)` can send any of them here."""
        for module in list(sys.modules.values()):
            for value in list(getattr(module, "__dict__", {}).values()):
                # By its type, since `isinstance` would wake Django's lazy objects.
                if issubclass(type(value), Task):
                    with contextlib.suppress(DeclarationError):  # Enqueueing it says why.
                        self.add(value)

    def result(self, id: str, record: Value) -> Any:
        task = self.tasks[record["task"]]
        if record["queue"] not in self.router.registry.queues:
            record = record | {"queue": self.router.registry.find(record["task"]).queue}
        return results.task_result(task, self._backend.alias, id, record)

    def _around(self, ctx: Context, call_next: Callable[[], Any]) -> Any:
        _close_stale_connections()
        try:
            return self._run(ctx, call_next) if ctx.name in self.tasks else call_next()
        finally:
            _close_stale_connections()

    def _run(self, ctx: Context, call_next: Callable[[], Any]) -> Any:
        records, data = self.records, ctx.data or {}
        known = None
        with self._optional():
            known = records.read(ctx.id) if records.are_kept else None
        record = (known or results.new_record(self.tasks[ctx.name], data)) | {"data": data}
        record = self._running[ctx.id] = results.started(record, ctx.attempt, records.now())
        with self._optional():
            records.write(ctx.id, record)
        _result.set(result := self.result(ctx.id, record))
        signals.task_started.send_robust(type(self._backend), task_result=result)
        output = call_next()
        try:
            record["returned"] = results.returned(output)
        except (TypeError, ValueError, RecursionError) as error:
            if records.are_kept:
                raise BadReturnValue(
                    f"The task ran, but its return value cannot be kept. {error}"
                ) from error
        return output

    def _ended(self, event: Event) -> None:
        records, status = self.records, _STATUSES[event.kind]
        record = self._running.pop(event.id, None)
        if record is None and status == "FAILED" and event.job in self.tasks and records.are_kept:
            record = records.read(event.id)  # Such as one that crashed its process.
        if record is None:
            return
        error = event.error.__cause__ if isinstance(event.error, BadReturnValue) else event.error
        if error is not None:
            record = results.with_error(record, error)
            status = "FAILED" if status == "SUCCESSFUL" else status
        record |= {"status": status, "finished_at": None if status == "READY" else records.now()}
        with self._optional():
            record = records.write(event.id, record)
        if status != "READY":
            failed = record["status"] == "FAILED" and error and not quotes_data(error)
            self._announce_end(self.result(event.id, record), error if failed else None)

    def _announce_end(self, result: Any, error: BaseException | None) -> None:
        send = partial(signals.task_finished.send_robust, type(self._backend), task_result=result)
        if error is None:
            send()
            return
        try:
            raise error
        except BaseException:  # Django's receiver logs the exception that is being handled.
            send()

    @contextlib.contextmanager
    def _optional(self) -> Iterator[None]:
        """A task does not fail for want of its record."""
        try:
            yield
        except BackendError as error:
            self.router.system.telemetry.fault("a task's record could not be kept", error)


def _job(task: Any) -> Callable[..., Any]:
    def call(args: Args, kwargs: Kwargs) -> Any:
        context = [TaskContext(task_result=_result.get())] if task.takes_context else []
        return task.func(*context, *unpack(args), **unpack(kwargs))

    def run(args: Args = (), kwargs: Kwargs = _NONE) -> Any:
        return call(args, kwargs)

    async def arun(args: Args = (), kwargs: Kwargs = _NONE) -> Any:
        # The async ORM has its connections on a thread of its own.
        await sync_to_async(_close_stale_connections)()
        try:
            return await call(args, kwargs)
        finally:
            await sync_to_async(_close_stale_connections)()

    job = arun if inspect.iscoroutinefunction(task.func) else run
    job.__doc__ = task.func.__doc__
    return job


def _close_stale_connections() -> None:
    for connection in connections.all(initialized_only=True):
        if not connection.in_atomic_block:  # as it is throughout a Django TestCase
            connection.close_if_unusable_or_obsolete()
