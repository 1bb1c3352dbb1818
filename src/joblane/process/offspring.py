"""The tasks that an async job creates, and the work that it gives to threads."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextvars import ContextVar
from time import monotonic
from typing import Any, TypeVar

from joblane.process.deadline import Watch

Work = TypeVar("Work", Future[Any], asyncio.Task[Any])
owner: ContextVar[Watch | None] = ContextVar("owner", default=None)
# More than asyncio's own few, which a handful of stuck jobs would use up.
_THREADS = 64


def watch(loop: Any) -> None:
    """Have a loop note what each job starts. An application's own work is left as it is."""
    if getattr(loop, "_joblane_watched", False):
        return
    make_task, run_in_executor = loop.get_task_factory(), loop.run_in_executor
    threads = ThreadPoolExecutor(_THREADS, "joblane")

    def create_task(loop: Any, coroutine: Any, **options: Any) -> asyncio.Task[Any]:
        if make_task:
            task: asyncio.Task[Any] = make_task(loop, coroutine, **options)
            return _adopt(task)
        return _adopt(asyncio.Task(coroutine, loop=loop, **options))

    def offload(executor: Executor | None, function: Callable[..., Any], *args: Any) -> Any:
        if owner.get() is None:
            return run_in_executor(executor, function, *args)
        work = _adopt((executor or threads).submit(function, *args))
        waiter = vars(work)["waiter"] = asyncio.wrap_future(work, loop=loop)
        return waiter

    loop.set_task_factory(create_task)
    loop.run_in_executor, loop._joblane_watched = offload, True


async def outlast(job: Watch) -> None:
    """Cancel what a job has left behind, and wait for its end.

    After a mere failure that is only what the job had been waiting for. Any other task may serve
    a client that later jobs share, so cancelling one of those calls for a new process.
    """
    cancelled: set[object] = set()
    while monotonic() < job.bounds.ceiling + 2 * job.bounds.grace:
        left = {work for work in [*job.offspring] if job.stopped or _was_awaited(work)}
        if not left:
            return
        for work in left.difference(cancelled):
            job.interrupted |= isinstance(work, asyncio.Task) and not _was_awaited(work)
            work.cancel()
        cancelled |= left
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(0.002)


def _was_awaited(work: Future[Any] | asyncio.Task[Any]) -> bool:
    if isinstance(work, Future):
        waiter = vars(work).get("waiter")
        return bool(waiter and waiter.cancelled())
    # When one task of a `gather` fails, the others go on, and still have its callback.
    callbacks = getattr(work, "_callbacks", None) or ()
    gathered = any(getattr(each, "__module__", "") == "asyncio.tasks" for each, _ in callbacks)
    return gathered or bool(work.cancelling())


def _adopt(work: Work) -> Work:
    job = owner.get()
    if job and isinstance(job.offspring, set):
        job.offspring.add(work)
        work.add_done_callback(job.offspring.discard)
    return work
