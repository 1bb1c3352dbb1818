"""Reusable daemon threads. The standard executor's would keep a stuck job's process alive."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextvars import copy_context
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")
R = TypeVar("R")

_idle: list[SimpleQueue[Any]] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def spawn(function: Callable[..., R], *args: Any) -> Future[R]:
    """Call a function on another thread, with this one's context variables."""
    from concurrent.futures import Future

    future: Future[R] = Future()
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="joblane", daemon=True).start()
    inbox.put((future, copy_context(), function, args))
    return future


def each(function: Callable[[T], object], items: Sequence[T], width: int) -> None:
    """Call a function on every item, `width` at a time."""
    left = deque(items)

    def work() -> None:
        while left:
            try:
                item = left.popleft()
            except IndexError:  # Another thread took the last.
                return
            function(item)

    helpers = [spawn(work) for _ in range(min(width, len(items)) - 1)]
    work()
    for helper in helpers:
        helper.result()


def _serve(inbox: SimpleQueue[Any]) -> None:
    while True:
        future, context, function, args = inbox.get()
        try:
            finish, result = future.set_result, context.run(function, *args)
        except BaseException as error:
            finish, result = future.set_exception, error
        _idle.append(inbox)
        finish(result)
        del future, context, function, args, finish, result
