"""Holding enqueues back until a block has ended well."""

from __future__ import annotations

import sys
from inspect import CO_GENERATOR
from types import FrameType

from joblane.core import produce as producer
from joblane.core.polling import in_thread
from joblane.core.system import System
from joblane.errors import JoblaneError
from joblane.producer.bulk import send_many


class Hold:
    """Jobs are validated where they are enqueued, and sent when the outermost block ends."""

    def __init__(self, system: System) -> None:
        self._held = producer.Held(system, [])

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
        if (jobs := self._leave(kind)) is not None:
            self._send(jobs)

    async def __aenter__(self) -> None:
        self._enter()

    async def __aexit__(self, kind: object, *_: object) -> None:
        if (jobs := self._leave(kind)) is not None and (jobs or self._held.senders):
            await in_thread(self._send, jobs)

    def _send(self, jobs: list[producer.Prepared]) -> None:
        if jobs:
            send_many(self._held.system, jobs, producer.as_prepared)
        for send in self._held.senders:
            producer.when_released(self._held.system, send)

    def _enter(self) -> None:
        self._held.outer = producer.holding.get()
        self._token = producer.holding.set(self._held)

    def _leave(self, error: object) -> list[producer.Prepared] | None:
        producer.holding.reset(self._token)
        # A task that was started in the block and outlives it must send for itself.
        jobs, self._held.jobs = self._held.jobs, None
        return None if error else jobs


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
