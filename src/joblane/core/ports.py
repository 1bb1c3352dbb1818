"""What the core needs from a backend."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol

from joblane.model.message import Attributes, Envelope
from joblane.model.queue import Queue

#: One message, in the shape that Lambda gives it.
Record = dict[str, Any]
#: The table's `pk` and `sk`.
Key = tuple[str, str]
Value = dict[str, Any]

#: The most bytes of a user's JSON that go in one item, under DynamoDB's 400 KB.
MAX_VALUE = 350_000

#: How the `pk` begins of an item that may hold a waiting message, in `fields`.
KEPT = "kept#"

#: The monotonic time after which nobody waits for a backend call.
answer_by: ContextVar[float | None] = ContextVar("answer_by", default=None)


def as_stored(value: Any) -> bytes:
    """Return a value as the table holds it, which is also how every size is measured."""
    # The escape that this gives a lone surrogate is JSON's own.
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(
        errors="backslashreplace"
    )


class Address(NamedTuple):
    """A queue or its dead-letter queue. `arn` is where a delivery said that it came from."""

    queue: Queue
    dead: bool = False
    arn: str | None = None


class Outgoing(NamedTuple):
    """A message as a queue takes it."""

    body: str
    size: int
    delay: float = 0
    group: str | None = None
    dedup: str | None = None
    attributes: Attributes | None = None
    #: An X-Ray trace header.
    trace: str | None = None


class Prepared(NamedTuple):
    """A validated job that has not been sent."""

    to: Address
    envelope: Envelope
    outgoing: Outgoing

    def __repr__(self) -> str:
        return f"Prepared({self.envelope.fields['job']!r}, {self.envelope.fields.get('id')!r})"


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

    def increment(self, key: Key, expires: float, by: int = 1) -> int:
        """Add to a count, and return it. A call that is retried may add twice."""

    def mark(self, key: Key, fields: Value, expires: float) -> Value:
        """Set up to 64 fields, each unless it is set, and return all the item's fields."""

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

    def metrics_variables(self) -> Mapping[str, str]:
        """Return the settings under which these queues' alarms look for metrics."""

    def settle_in(self) -> None:
        """Hear that this process is Joblane's own, and does nothing but serve these queues."""

    def soon(self, work: Callable[[], None]) -> None:
        """Do some work now or, if calls are slow, on another thread once more has gathered."""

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
