"""A router's jobs, with the collaborators that run and send them."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakValueDictionary

from joblane.core.calls import Step, drive
from joblane.core.clock import Clock
from joblane.core.ports import Backend, Key, Store
from joblane.core.table import Cell, Table
from joblane.core.telemetry import Telemetry
from joblane.core.witness import Witness
from joblane.errors import ConfigurationError
from joblane.model.registry import Registry
from joblane.model.spec import JobSpec

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from joblane.core.feature import Features

T = TypeVar("T")

_KEPT_CELLS = 256


def _chance() -> float:
    # Not `random`, whose state SnapStart clones.
    return os.urandom(1)[0] / 256


@dataclass(frozen=True, eq=False, repr=False)
class System:
    """The sandbox and the commands make their own with `dataclasses.replace`."""

    registry: Registry
    features: Features
    telemetry: Telemetry
    #: Returns the backend, or None when the environment names none.
    connect: Callable[[], Backend | None]
    max_hops: int
    clock: Clock = field(default_factory=Clock)
    chance: Callable[[], float] = _chance
    #: By name, declarations to run jobs by in place of the registry's.
    overrides: Mapping[str, JobSpec] = field(default_factory=dict)
    #: An application's loop, to run async jobs on in place of Joblane's.
    loop: AbstractEventLoop | None = None
    #: Whether a test is driving it, whose process must not be ended.
    sandboxed: bool = False
    #: Hears that the queue will never take a deletion or a change of visibility.
    refused: Callable[[ConfigurationError], None] | None = None
    #: A supervisor, which answers for this process if it freezes or dies.
    witness: Witness | None = None
    _shared: WeakValueDictionary[Hashable, Any] = field(
        init=False, default_factory=WeakValueDictionary
    )
    _kept: deque[Cell] = field(init=False, default_factory=lambda: deque(maxlen=_KEPT_CELLS))
    _lock: threading.RLock = field(init=False, default_factory=threading.RLock)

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

    @cached_property
    def table(self) -> Table:
        return Table(lambda: self.store, self.clock, self.chance)

    def drive(self, step: Step[T]) -> T:
        """Take a step to its end, from code that is not itself a step."""
        return drive(step, self.connect)

    def cell(self, key: Key, busy: bool = False) -> Cell:
        """Return an item's cell. That of a `busy` item is remembered between batches."""
        cell = self.shared(key, lambda: Cell(self.table, key))
        if busy:
            self._kept.append(cell)
        return cell

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return this process's one object for a key, for as long as anything holds it."""
        with self._lock:
            found: T | None = self._shared.get(own := (os.getpid(), key))
            if found is None:
                found = self._shared[own] = make()
        return found
