"""The table as steps use it."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from joblane.core.calls import Call, Merged, Shared
from joblane.core.clock import Clock
from joblane.core.ports import Item, Key, Store, Value
from joblane.errors import BackendError

#: Gets {} for no item, and returns None to leave the item as it is. It may be called again.
Change = Callable[[Value], Value | None]
Lifetime = float | Callable[[Value], float]

#: One of the writers wins each round, so only a crowd of hundreds can keep another out.
_TRIES = 200


class Table:
    """One round's calls on an item are made in order. A `lifetime` is seconds until it expires."""

    def __init__(self, store: Callable[[], Store], clock: Clock, chance: Callable[[], float]):
        self.store = store
        self.clock = clock
        self.chance = chance

    async def get(self, key: Key) -> Value | None:
        item = await Shared(self._get, key).on(key)
        return item.value if item else None

    def put(self, key: Key, value: Value, lifetime: float) -> Call[None]:
        return Call(self.store().put, key, value, self.clock.now() + lifetime).on(key)

    def delete(self, key: Key) -> Call[None]:
        return Call(self.store().delete, key).on(key)

    def _get(self, key: Key) -> Item | None:
        return self.store().get(key)


class _Update:
    result: Value | Exception | None = None

    def __init__(self, change: Change, lifetime: Lifetime, expected: bool) -> None:
        self.change = change
        self.lifetime = lifetime
        self.expected = expected


class Cell:
    """One item that others may be changing too, with the last sight of it.

    A write that guesses right needs no read, and the changes that meet in this process go in
    one write.
    """

    def __init__(self, table: Table, key: Key) -> None:
        self._table = table
        self.key = key
        self._seen: Item | None = None
        #: When that was, or None if the item may be anything.
        self._seen_at: float | None = None
        self._waiting: list[_Update] = []
        self._lock = threading.Lock()

    def sight(self) -> Value:
        """Return the item as it was last seen, reading it only if it has not been."""
        with self._lock:
            if self._seen_at is None:
                self._read()
            return self._seen.value if self._seen else {}

    async def seen(self) -> Value:
        """`sight`, as a step."""
        if self._seen_at is None:
            await self.look()
        return self.sight()

    def recent(self, seconds: float) -> Value | None:
        """Return the item if it was seen this lately. That makes no call."""
        seen, at = self._seen, self._seen_at
        return seen.value if seen and at and self._table.clock.now() - at < seconds else None

    def look(self) -> Shared[None]:
        """Read the item ahead of an update."""
        return Shared(self._look).on(self.key)

    def update(self, change: Change, lifetime: Lifetime, expected: bool = False) -> Merged[Value]:
        """Apply `change`, and give the item's value after it.

        Unless the item is `expected`, the first guess is that it is absent. A wrong guess costs
        a write, which is five reads.
        """
        return Merged(self._update, item=_Update(change, lifetime, expected)).on(self.key)

    def _look(self) -> None:
        with self._lock:
            self._read()

    def _read(self) -> None:
        self._seen, self._seen_at = self._table.store().get(self.key), self._table.clock.now()

    def _update(self, updates: list[_Update]) -> list[Any]:
        self._waiting += updates
        with self._lock:
            if updates[0].result is None:  # Or another thread has taken them along.
                taken = [self._waiting.pop(0) for _ in range(len(self._waiting))]
                results: list[Any] = [BackendError("The write was cut short.")] * len(taken)
                try:
                    results = self._write(taken)
                except Exception as error:
                    results, self._seen, self._seen_at = [error] * len(taken), None, None
                finally:
                    for update, result in zip(taken, results, strict=True):
                        update.result = result
        return [update.result for update in updates]

    def _write(self, updates: list[_Update]) -> list[Value | Exception]:
        table = self._table
        fresh = self._seen_at is None and all(update.expected for update in updates)
        if fresh:
            self._read()
        for tries in range(_TRIES):
            results, changed = _applied(updates, self._seen.value if self._seen else {})
            if changed:
                value, lifetime = changed
                expires = table.clock.now() + lifetime
                written, self._seen = table.store().swap(self.key, self._seen, value, expires)
                self._seen_at = table.clock.now()
                if written:
                    return results
                if tries > 1:
                    table.clock.sleep(table.chance() * min(0.002 * tries, 0.1))
            elif fresh:
                return results
            else:
                self._read()
            fresh = True
        raise BackendError("Too many writers are changing one item of the table.")


def _applied(
    updates: list[_Update], value: Value
) -> tuple[list[Value | Exception], tuple[Value, float] | None]:
    """Return each update's result, and the value to write with its lifetime, if any."""
    results: list[Value | Exception] = []
    changed = None
    for update in updates:
        try:
            if (new := update.change(value)) is not None:
                lifetime = update.lifetime
                value, changed = new, (new, lifetime(new) if callable(lifetime) else lifetime)
            results.append(value)
        except Exception as error:
            results.append(error)
    return results, changed
