"""Changing one item of the store while others do the same."""

from __future__ import annotations

from collections.abc import Callable

from joblane.core.ports import Item, Key, Value
from joblane.core.system import System
from joblane.errors import BackendError

_TRIES = 25


class Cell:
    """One item, with the last sight of it. A write that guesses right needs no read.

    Unless the item is `expected`, the first guess is that it is absent. A wrong guess costs a
    write, which is five reads.
    """

    def __init__(
        self,
        system: System,
        key: Key,
        lifetime: float | Callable[[Value], float],
        expected: bool = False,
    ) -> None:
        self._expected = expected
        self._system = system
        self._key = key
        self._lifetime = lifetime
        self._seen: Item | None = None

    def update(self, change: Callable[[Value], Value | None]) -> Value:
        """Apply `change`, which gets {} for no item and returns None to leave it as it is."""
        store, clock = self._system.store, self._system.clock
        seen, fresh, self._seen = self._seen, False, None
        if seen is None and self._expected:
            seen, fresh = store.get(self._key), True
        for tries in range(_TRIES):
            value = change(seen.value if seen else {})
            if value is None and fresh:
                break
            if value is None:
                seen = store.get(self._key)
            else:
                lifetime = self._lifetime(value) if callable(self._lifetime) else self._lifetime
                written, seen = store.swap(self._key, seen, value, clock.now() + lifetime)
                if written:
                    break
                if tries > 1:
                    clock.sleep(self._system.chance() * 0.005 * tries)
            fresh = True
        else:
            raise BackendError("Too many writers are changing one item of the table.")
        self._seen = seen
        return seen.value if seen else {}
