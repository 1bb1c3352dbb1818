"""What every step of the lifecycle shares."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from joblane.core.ports import Backend, Clock, Store
from joblane.core.telemetry import Telemetry
from joblane.errors import ConfigurationError
from joblane.model.registry import Registry

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop


def _chance() -> float:
    # Not `random`, whose state SnapStart clones.
    return os.urandom(1)[0] / 256


@dataclass(eq=False, repr=False)
class System:
    registry: Registry
    telemetry: Telemetry
    #: Returns the backend, or None when the environment names none.
    connect: Callable[[], Backend | None]
    max_hops: int
    clock: Clock = field(default_factory=Clock)
    chance: Callable[[], float] = _chance
    #: An application's loop, to run async jobs on in place of Joblane's.
    loop: AbstractEventLoop | None = None
    #: Whether a test is driving it, whose process must not be ended.
    sandboxed: bool = False
    #: Hears that the queue will never take a deletion or a change of visibility.
    refused: Callable[[ConfigurationError], None] | None = None

    @property
    def backend(self) -> Backend:
        if backend := self.connect():
            return backend
        raise ConfigurationError(
            "Joblane does not know where jobs go. Set JOBLANE_QUEUE_<NAME> to a queue's URL, "
            "JOBLANE_STACK to a deployed stack's name, or JOBLANE_LOCAL to a SQLite file."
        )

    @property
    def width(self) -> int:
        backend = self.connect()
        return backend.width if backend else 1

    @property
    def stage(self) -> str | None:
        backend = self.connect()
        return backend.stage if backend else os.environ.get("JOBLANE_STAGE")

    @property
    def optional_store(self) -> Store | None:
        backend = self.connect()
        return backend.store if backend else None

    @property
    def store(self) -> Store:
        if store := self.optional_store:
            return store
        raise ConfigurationError(
            "This needs Joblane's table. Set JOBLANE_TABLE, JOBLANE_STACK or JOBLANE_LOCAL."
        )
