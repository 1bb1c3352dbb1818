"""What became of each task: a record in the table, and Django's `TaskResult` for it."""

from __future__ import annotations

import dataclasses
from datetime import UTC, datetime
from typing import Any

from django.conf import settings
from django.tasks import DEFAULT_TASK_QUEUE_NAME, TaskResult, TaskResultStatus
from django.tasks.base import DEFAULT_TASK_PRIORITY, TaskError
from django.utils import timezone

from joblane.core.failure import describe
from joblane.core.ports import Key, Value, as_stored
from joblane.django.values import pack, unpack
from joblane.errors import InvalidOutputError
from joblane.model.queue import REMEMBERED
from joblane.router import Router

# Together these fit in one item.
_MAX_ARGUMENTS, _MAX_RETURNED, _MAX_ERRORS = 100_000, 200_000, 10
_TIMES = ("enqueued_at", "started_at", "last_attempted_at", "finished_at")


class Records:
    """Unless they are `kept` in a table, records last only as long as a run."""

    def __init__(self, router: Router, kept: bool) -> None:
        self._router = router
        self._kept = kept

    @property
    def are_kept(self) -> bool:
        return self._kept and self._router.system.optional_store is not None

    def now(self) -> float:
        return self._router.system.clock.now()

    def read(self, id: str) -> Value | None:
        item = self._router.system.store.get(_key(id))
        return item.value if item else None

    def write(self, id: str, record: Value) -> Value:
        """Return the record that stands. A duplicate's run does not hide a success."""
        if not self.are_kept:
            return record
        data = record["data"]
        if len(as_stored(data)) > _MAX_ARGUMENTS:
            record = record | {"data": {}}
        wait = max((record.get("run_after") or 0) - self.now(), 0)
        system = self._router.system
        writing = system.cell(_key(id)).update(
            lambda was: None if was.get("status") == "SUCCESSFUL" else record,
            REMEMBERED + wait,
            expected="started_at" in record,
        )
        return system.drive(writing) | {"data": data}


def new_record(task: Any, data: Any) -> Value:
    return {"task": task.module_path, "queue": task.queue_name, "data": data, "status": "READY"}


def started(record: Value, attempt: int, now: float) -> Value:
    times = {"started_at": record.get("started_at", now), "last_attempted_at": now}
    return record | times | {"status": "RUNNING", "attempts": attempt, "finished_at": None}


def with_error(record: Value, error: BaseException) -> Value:
    kind = type(error)
    added = [f"{kind.__module__}.{kind.__qualname__}", describe(error).traceback]
    return record | {"errors": [*record.get("errors", []), added][-_MAX_ERRORS:]}


def returned(value: Any) -> Any:
    """Return a task's value as a record holds it."""
    packed = pack(value)
    if len(as_stored(packed)) > _MAX_RETURNED:
        raise InvalidOutputError(f"It is over {_MAX_RETURNED:,} bytes, and too large to store.")
    return packed


def task_result(task: Any, alias: str, id: str, record: Value) -> Any:
    task = dataclasses.replace(
        task,
        backend=alias,
        priority=DEFAULT_TASK_PRIORITY,
        queue_name=record.get("queue") or DEFAULT_TASK_QUEUE_NAME,
        run_after=_time(record.get("run_after")),
    )
    data = unpack(record["data"])
    result = TaskResult(
        task=task,
        id=id,
        status=TaskResultStatus(record["status"]),
        args=data.get("args", []),
        kwargs=data.get("kwargs", {}),
        backend=alias,
        errors=[
            TaskError(exception_class_path=path, traceback=text)
            for path, text in record.get("errors", ())
        ],
        worker_ids=["joblane"] * record.get("attempts", 0),
        **{name: _time(record.get(name)) for name in _TIMES},
    )
    object.__setattr__(result, "_return_value", unpack(record.get("returned")))
    return result


def _time(moment: float | None) -> datetime | None:
    if moment is None:
        return None
    aware = datetime.fromtimestamp(moment, UTC)
    return aware if settings.USE_TZ else timezone.make_naive(aware)


def _key(id: str) -> Key:
    return f"track#django#{id}", "-"
