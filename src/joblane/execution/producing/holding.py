"""Holding enqueues back until a block has ended well."""

from __future__ import annotations

from joblane.execution.producing import producer
from joblane.execution.producing.bulk import send_many
from joblane.execution.running.polling import in_thread
from joblane.execution.runtime import Runtime


class Hold:
    """Jobs are validated where they are enqueued, and sent when the outermost block ends."""

    def __init__(self, runtime: Runtime) -> None:
        self._held = producer.Held(runtime, [])

    def __enter__(self) -> None:
        self._token = producer.holding.set(self._held)

    def __exit__(self, kind: object, *_: object) -> None:
        if jobs := self._leave(kind):
            send_many(self._held.runtime, jobs, producer.as_prepared)

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, kind: object, *_: object) -> None:
        if jobs := self._leave(kind):
            await in_thread(send_many, self._held.runtime, jobs, producer.as_prepared)

    def _leave(self, error: object) -> list[producer.Prepared] | None:
        producer.holding.reset(self._token)
        # A task that was started in the block and outlives it must send for itself.
        jobs, self._held.jobs = self._held.jobs, None
        return None if error else jobs
