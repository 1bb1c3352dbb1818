"""What execution needs from a backend."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol

from joblane.model.queue import Queue

#: One message, in the shape that Lambda gives it.
Record = dict[str, Any]
#: Message attributes, in the shape that Lambda gives them.
Attributes = Mapping[str, Mapping[str, Any]]
#: The table's `pk` and `sk`.
Key = tuple[str, str]
Value = dict[str, Any]

#: The most bytes of a user's JSON that go in one item, under DynamoDB's 400 KB.
MAX_VALUE = 350_000

#: The monotonic time after which nobody waits for a backend call.
answer_by: ContextVar[float | None] = ContextVar("answer_by", default=None)


def as_stored(value: Any) -> bytes:
    """Return a value as the table holds it, which is also how every size is measured."""
    # The escape that this gives a lone surrogate is JSON's own.
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(
        errors="backslashreplace"
    )


class Clock:
    """The time that delays, leases and schedules go by. Deadlines go by real time."""

    def now(self) -> float:
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def wait(self, seconds: float) -> None:
        """Sleep while other processes get on with their jobs."""
        self.sleep(seconds)

    async def await_(self, seconds: float) -> None:
        import asyncio

        await asyncio.sleep(seconds)


class Address(NamedTuple):
    """A queue or its dead-letter queue. `arn` is where a delivery said that it came from."""

    queue: Queue
    dead: bool = False
    arn: str | None = None


class Outgoing(NamedTuple):
    body: str
    size: int
    delay: float = 0
    group: str | None = None
    dedup: str | None = None
    attributes: Attributes | None = None
    #: An X-Ray trace header.
    trace: str | None = None


class Rejection(NamedTuple):
    reason: str
    retryable: bool


class Depth(NamedTuple):
    waiting: int
    in_flight: int
    delayed: int


class Item(NamedTuple):
    value: Value
    version: str


class Store(Protocol):
    """Items that count as absent once they expire. Reads are consistent."""

    def get(self, key: Key) -> Item | None: ...

    def put(self, key: Key, value: Value, expires: float) -> None: ...

    def swap(
        self, key: Key, seen: Item | None, value: Value, expires: float
    ) -> tuple[bool, Item | None]:
        """Write if the item is still `seen`. Return whether it was, and the item as it is now."""

    def delete(self, key: Key) -> None: ...

    def increment(self, key: Key, expires: float) -> int:
        """Return the next of 1, 2, 3... A call that is retried may skip one."""

    def mark(self, key: Key, field: str, value: Any, expires: float) -> Value:
        """Set a field unless it is set, and return all the item's fields."""

    def scan(self, pk: str, after: str, limit: int) -> list[tuple[str, Value]]:
        """Return the next items by `sk`: up to `limit`, and none only at the end."""


class Backend(Protocol):
    """Queues with SQS's rules. A batch is at most ten entries and 1 MiB.

    A failed call raises `BackendError`, or `ConfigurationError` when trying again cannot help.
    """

    #: How many calls are worth making at once.
    width: int

    @property
    def store(self) -> Store | None: ...

    @property
    def stage(self) -> str | None:
        """The stage that these queues belong to, if one is named."""

    def send(self, to: Address, messages: Sequence[Outgoing]) -> dict[int, Rejection]:
        """Return the entries that were refused. A delay over 15 minutes may end early."""

    def receive(
        self, source: Address, limit: int, wait: float = 0, visibility: int | None = None
    ) -> list[Record]: ...

    def delete(self, source: Address, receipts: Sequence[str]) -> dict[int, Rejection]: ...

    def hide(self, source: Address, changes: Sequence[tuple[str, int]]) -> dict[int, Rejection]:
        """Set each receipt's visibility timeout."""

    def depth(self, of: Address) -> Depth: ...

    def oldest_age(self, of: Address) -> float | None:
        """Return the seconds for which the oldest message has been there, if that is known."""

    def visibility(self, of: Address) -> int:
        """Return the queue's own visibility timeout."""
