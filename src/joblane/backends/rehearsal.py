"""A backend for local invocations: it says what would be done, and calls nothing."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence

from joblane.backends.sqlite import SqliteBackend
from joblane.core.ports import Address, Outgoing, Rejection


class RehearsalBackend(SqliteBackend):
    def __init__(self) -> None:
        super().__init__(":memory:")

    def send(self, to: Address, messages: Sequence[Outgoing]) -> dict[int, Rejection]:
        for message in messages:
            if to.dead:
                _say(f"would send a dead letter from queue {to.queue.name!r}")
            else:
                job = json.loads(message.body)["job"]
                delay = f" after {message.delay:g} s" if message.delay else ""
                _say(f"would send {job!r} ({message.size} bytes) to queue {to.queue.name!r}{delay}")
        return {}

    def hide(self, source: Address, changes: Sequence[tuple[str, int]]) -> dict[int, Rejection]:
        for _, seconds in changes:
            _say(f"would return a message to queue {source.queue.name!r}, visible in {seconds} s")
        return {}

    def delete(self, source: Address, receipts: Sequence[str]) -> dict[int, Rejection]:
        _say(f"would delete {len(receipts)} messages from queue {source.queue.name!r}")
        return {}


def _say(text: str) -> None:
    print(f"joblane: {text}", file=sys.stderr)
