"""The side that Django calls: enqueueing tasks, and reading their results."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import django
from django.apps import apps
from django.db import connections, transaction
from django.tasks import signals, task_backends
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist
from django.utils import timezone
from django.utils.module_loading import autodiscover_modules

from joblane.django import results
from joblane.django.runner import Runner
from joblane.django.values import pack
from joblane.errors import ConfigurationError, JoblaneError
from joblane.model.queue import Queue
from joblane.producer.enqueue import when_released
from joblane.router import Router

_LONGEST_ID = 512


def setup(alias: str = "default") -> Router:
    """Set up Django, import each app's `tasks` module, and return the router that runs them."""
    if not (apps.ready or apps.loading):
        django.setup()
    _discover(_runner(alias))
    return _runner(alias).router


class JoblaneBackend(BaseTaskBackend):  # type: ignore[misc]
    """`OPTIONS` takes `queues`, a list of `Queue`; `results`; and any option of `@router.job`."""

    supports_defer = True
    supports_async_task = True

    def __init__(self, alias: str, params: dict[str, Any]) -> None:
        super().__init__(alias, params)
        self.job_options = dict(self.options)
        self.supports_get_result = self.job_options.pop("results", True)
        given = self.job_options.pop("queues", None) or sorted(self.queues)
        self.declared = [Queue(each) if isinstance(each, str) else each for each in given]
        #: To Django, none means that any name will do.
        self.queues: set[str] = {queue.name for queue in self.declared}

    def validate_task(self, task: Any) -> None:
        # Django calls this as it makes each task, so that no name in a message is ever imported.
        super().validate_task(task)
        _runner(self.alias).add(task)

    def enqueue(self, task: Any, args: Any, kwargs: Any) -> Any:
        self.validate_task(task)
        runner, at = _runner(self.alias), task.run_after
        if task.queue_name not in runner.router.registry.queues:
            _discover(runner)
        if task.queue_name not in runner.router.registry.queues:
            raise InvalidTask(
                f"No task is declared on queue {task.queue_name!r}, so nothing would consume it. "
                "Name it in a task's decorator, or list every queue in QUEUES."
            )
        at = timezone.make_aware(at) if at and timezone.is_naive(at) else at
        data = {"args": pack(args), "kwargs": pack(kwargs)}
        job = runner.router.prepare(task.module_path, data, queue=task.queue_name, at=at)
        id, record = job.envelope.fields["id"], results.new_record(task, data)
        record |= {"enqueued_at": runner.records.now(), "run_after": at and at.timestamp()}
        result = runner.result(id, record)

        def send() -> None:
            runner.records.write(id, record)
            try:
                runner.router.enqueue_many([job])
            except JoblaneError as error:
                end = {"status": "FAILED", "finished_at": runner.records.now()}
                runner.records.write(id, results.with_error(record, error) | end)
                raise
            signals.task_enqueued.send(type(self), task_result=result)

        _after_commit(partial(when_released, runner.router.system, send))
        return result

    def get_result(self, result_id: Any) -> Any:
        if not self.supports_get_result:
            return super().get_result(result_id)
        runner, id = _runner(self.alias), str(result_id)
        record = runner.records.read(id) if len(id.encode()) <= _LONGEST_ID else None
        if record and record["task"] not in runner.tasks:
            _discover(runner)
        if not (record and record["task"] in runner.tasks):
            raise TaskResultDoesNotExist(result_id)
        return runner.result(id, record)


def _discover(runner: Runner) -> None:
    autodiscover_modules("tasks")
    runner.add_imported()


@cache
def _runner(alias: str) -> Runner:
    if not isinstance(backend := task_backends[alias], JoblaneBackend):
        raise ConfigurationError(
            f"Set the BACKEND of TASKS[{alias!r}] to joblane.django.JoblaneBackend."
        )
    return Runner(backend)


def _after_commit(send: Callable[[], None]) -> None:
    """Call a function once every database that is in a transaction has committed."""
    known = connections.all(initialized_only=True)
    left = {each.alias for each in known if each.in_atomic_block}

    def committed(alias: str) -> None:
        left.discard(alias)
        if not left:
            send()

    for alias in left:
        transaction.on_commit(partial(committed, alias), using=alias)
    if not left:
        send()
