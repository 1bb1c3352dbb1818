"""A backend for Django's Tasks API: `"BACKEND": "joblane.django.JoblaneBackend"`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import django
from asgiref.sync import sync_to_async
from django.apps import apps
from django.db import connections, transaction
from django.tasks import TaskContext, TaskResult, TaskResultStatus, signals, task_backends
from django.tasks.backends.base import BaseTaskBackend
from django.utils import timezone
from django.utils.json import normalize_json
from django.utils.module_loading import autodiscover_modules

from joblane.declarations.context import Context
from joblane.declarations.errors import ConfigurationError
from joblane.declarations.queue import Queue
from joblane.router import Router

Args = Sequence[Any]
Kwargs = dict[str, Any]
_NONE: Kwargs = {}


def setup(alias: str = "default") -> Router:
    """Set up Django, import each app's `tasks` module, and return the router that runs them."""
    if not (apps.ready or apps.loading):
        django.setup()
    autodiscover_modules("tasks")
    return _router(alias)


class JoblaneBackend(BaseTaskBackend):  # type: ignore[misc]
    """`OPTIONS` takes `queues`, a list of `Queue`, and any option of `@router.job`."""

    supports_defer = True
    supports_async_task = True

    def __init__(self, alias: str, params: dict[str, Any]) -> None:
        super().__init__(alias, params)
        self.job_options = dict(self.options)
        given = self.job_options.pop("queues", None) or sorted(self.queues)
        self.declared = [Queue(each) if isinstance(each, str) else each for each in given]
        self.queues: set[str] = {queue.name for queue in self.declared} or {"default"}

    def validate_task(self, task: Any) -> None:
        # Django calls this as it makes each task, so that no name in a message is ever imported.
        super().validate_task(task)
        router = _router(self.alias)
        if task.module_path not in router.registry.names:
            router.job(task.module_path, queue=task.queue_name, **self.job_options)(_job(task))

    def enqueue(self, task: Any, args: Any, kwargs: Any) -> Any:
        self.validate_task(task)
        router = _router(self.alias)
        data = {"args": normalize_json(args), "kwargs": normalize_json(kwargs)}
        at = task.run_after
        at = timezone.make_aware(at) if at and timezone.is_naive(at) else at
        job = router.prepare(task.module_path, data, queue=task.queue_name, at=at)
        result = _result(task, job.message["id"], 0, **data)

        def send() -> None:
            router.enqueue_many([job])
            signals.task_enqueued.send(type(self), task_result=result)

        _after_commit(send, [each.alias for each in _connections() if each.in_atomic_block])
        return result


@cache
def _router(alias: str) -> Router:
    if not isinstance(backend := task_backends[alias], JoblaneBackend):
        raise ConfigurationError(
            f"Set the BACKEND of TASKS[{alias!r}] to {__name__}.JoblaneBackend."
        )
    router = Router(backend.declared)

    @router.middleware
    def fresh_connections(ctx: Context, call_next: Callable[[], Any]) -> Any:
        _close_stale_connections()
        try:
            return call_next()
        finally:
            _close_stale_connections()

    return router


def _job(task: Any) -> Callable[..., Any]:
    def arguments(ctx: Context, args: Args, kwargs: Kwargs) -> Args:
        result = _result(task, ctx.id, ctx.attempt, args, kwargs)
        return [TaskContext(task_result=result), *args] if task.takes_context else args

    def run(ctx: Context, args: Args = (), kwargs: Kwargs = _NONE) -> Any:
        return task.func(*arguments(ctx, args, kwargs), **kwargs)

    async def arun(ctx: Context, args: Args = (), kwargs: Kwargs = _NONE) -> Any:
        # The async ORM has its connections on a thread of its own.
        await sync_to_async(_close_stale_connections)()
        try:
            return await task.func(*arguments(ctx, args, kwargs), **kwargs)
        finally:
            await sync_to_async(_close_stale_connections)()

    job = arun if inspect.iscoroutinefunction(task.func) else run
    job.__doc__ = task.func.__doc__
    return job


def _result(task: Any, id: str, attempt: int, args: Any, kwargs: Any) -> Any:
    now = timezone.now()
    return TaskResult(
        task=task,
        id=id,
        status=TaskResultStatus.RUNNING if attempt else TaskResultStatus.READY,
        enqueued_at=None if attempt else now,
        started_at=now if attempt else None,
        last_attempted_at=now if attempt else None,
        finished_at=None,
        args=args,
        kwargs=kwargs,
        backend=task.backend,
        errors=[],
        worker_ids=["joblane"] * attempt,
    )


def _after_commit(send: Callable[[], None], aliases: list[str]) -> None:
    if aliases:
        transaction.on_commit(partial(_after_commit, send, aliases[1:]), using=aliases[0])
    else:
        send()


def _connections() -> Any:
    return connections.all(initialized_only=True)


def _close_stale_connections() -> None:
    for connection in _connections():
        if not connection.in_atomic_block:  # as it is throughout a Django TestCase
            connection.close_if_unusable_or_obsolete()
