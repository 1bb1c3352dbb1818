"""Enqueueing: now, or once a `router.hold()` block has ended well."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from inspect import CO_GENERATOR
from types import FrameType
from typing import Any, TypeVar

from joblane.core.ports import Prepared
from joblane.core.produce import send
from joblane.core.system import System
from joblane.errors import BackendError, JoblaneError
from joblane.process.lazy import in_thread
from joblane.producer.bulk import EnqueueError, Unsent, as_prepared, send_many
from joblane.producer.handle import Handle, handle_of

T = TypeVar("T")

#: The innermost block that holds jobs back.
holding: ContextVar[Hold | None] = ContextVar("holding", default=None)


def enqueue(system: System, job: Prepared) -> Handle[Any]:
    if block := _open_block(system):
        block._jobs.append(job)
        return handle_of(system, job)
    try:
        system.drive(send(system, job))
    except BackendError as error:
        raise EnqueueError([], [Unsent(0, str(error), job)]) from error
    return handle_of(system, job)


def enqueue_many(
    system: System, items: Iterable[T], prepare: Callable[[T], Prepared] = as_prepared
) -> list[Handle[Any]]:
    if not (block := _open_block(system)):
        return send_many(system, items, prepare)
    jobs = list(map(prepare, items))
    block._jobs += jobs
    return [handle_of(system, job) for job in jobs]


def when_released(system: System, sender: Callable[[], None]) -> None:
    """Call a function that enqueues: now, or if the block that holds jobs back ends well."""
    if block := _open_block(system):
        block._senders.append(sender)
    else:
        sender()


class Hold:
    """Jobs are validated where they are enqueued, and sent when the outermost block ends."""

    def __init__(self, system: Callable[[], System]) -> None:
        self._system = system
        self._jobs: list[Prepared] = []
        self._senders: list[Callable[[], None]] = []
        self._open = False
        #: The block that this one is in, which may be another router's.
        self._outer: Hold | None = None

    def __enter__(self) -> None:
        if _is_resumed_by_a_thread_pool(sys._getframe(1)):
            raise JoblaneError(
                "router.hold() can hold nothing in a sync dependency or generator, since each step "
                "of one runs in a context of its own. Write it as `async def hold(): async with "
                "router.hold(): yield`, and let the sync dependency depend on that, with "
                'scope="function".'
            )
        self._enter()

    def __exit__(self, kind: object, *_: object) -> None:
        if self._leave(kind):
            self._release()

    async def __aenter__(self) -> None:
        self._enter()

    async def __aexit__(self, kind: object, *_: object) -> None:
        if self._leave(kind):
            await in_thread(self._release)

    def _enter(self) -> None:
        self._jobs, self._senders, self._open, self._outer = [], [], True, holding.get()
        self._token = holding.set(self)

    def _leave(self, error: object) -> bool:
        """Return whether there is something to send."""
        holding.reset(self._token)
        # A task that was started in the block and outlives it must send for itself.
        self._open = False
        return not error and bool(self._jobs or self._senders)

    def _release(self) -> None:
        if self._jobs:
            enqueue_many(self._system(), self._jobs)
        for sender in self._senders:
            when_released(self._system(), sender)


def _open_block(system: System) -> Hold | None:
    block = holding.get()
    while block and not (block._open and block._system() is system):
        block = block._outer
    return block


def _is_resumed_by_a_thread_pool(frame: FrameType | None) -> bool:
    """Whether a block will stay open after the thread's call has returned, as FastAPI has it."""
    paused = stacked = False
    while frame:
        module, code = str(frame.f_globals.get("__name__")), frame.f_code
        if module.startswith(("anyio.", "starlette.", "fastapi.")):
            return paused
        paused |= bool(code.co_flags & CO_GENERATOR)
        stacked |= code.co_name == "enter_context"  # The stack may be a generator's, further up.
        entering = stacked or module == "contextlib" or code.co_name == "__enter__"
        if not (entering or code.co_flags & CO_GENERATOR):
            return False
        frame = frame.f_back
    return False
