"""Going once through a dead-letter queue, in flat memory.

SQS can only be read by receiving. Letters are hidden while the sweep lasts, with their receipts
in a temporary file, and are made visible again at the end.
"""

from __future__ import annotations

import contextlib
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Self

from joblane.core import letters
from joblane.core.ports import Address, Record
from joblane.core.produce import pack, send
from joblane.core.system import System
from joblane.errors import BackendError
from joblane.model.message import Envelope, digest, new_id
from joblane.model.queue import MAX_ENTRIES, Queue
from joblane.process.threads import each

_CLOCK_SKEW = 60


class Sweep:
    """Yields batches of letters that it has not yielded before. `remove` takes some away.

    A FIFO queue shows only the first ten letters of a group. With `rotate`, which copies one,
    letters that stay are sent to the back of their group. That shows the next and, in the end,
    keeps their order.
    """

    def __init__(
        self,
        system: System,
        queue: Queue,
        id: str,
        rotate: Callable[[Record], Envelope] | None,
        size: int,
    ) -> None:
        self._system, self._backend = system, system.backend
        self._source = Address(queue, dead=True)
        self._id, self._rotate, self._size = id, rotate if queue.fifo else None, size
        self.total = sum(self._backend.depth(self._source))
        self.seen = 0
        #: How many letters could not be reached, once the sweep has ended.
        self.unseen = 0
        self._began = time.time()
        # Short, since a sweep that is killed leaves its letters hidden for this long.
        self._visibility = 10 + self.total // 200
        self._held = sqlite3.connect("", isolation_level=None)
        self._held.execute("CREATE TABLE held (id TEXT PRIMARY KEY, receipt TEXT)")
        self._held.execute("CREATE TABLE rotated (content TEXT PRIMARY KEY)")
        self._removed: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.closing(self._held):
            receipts = self._held.execute("SELECT receipt FROM held")
            while rows := receipts.fetchmany(32 * MAX_ENTRIES):
                chunks = [rows[n : n + MAX_ENTRIES] for n in range(0, len(rows), MAX_ENTRIES)]
                each(
                    lambda chunk: self._show([row[0] for row in chunk]), chunks, self._backend.width
                )

    def __iter__(self) -> Iterator[list[Record]]:
        patience = time.monotonic() + self._visibility + 20
        repeats = 0
        while True:
            records = self._backend.receive(self._source, self._size, self._wait, self._visibility)
            fresh = [record for record in records if self._hold(record)]
            # A letter that has come since must not stand in for one that is hidden.
            self.seen += sum(_sent(record) <= self._began for record in fresh)
            self._removed = set()
            if fresh:
                patience = time.monotonic() + self._visibility + 20
                yield fresh
            if self._source.queue.fifo:
                self._slide(records, fresh)
            if records and not (fresh or self._removed) and (repeats := repeats + 1) % 50 == 1:
                self._visibility = min(2 * self._visibility, 3600)  # They came back too soon.
            if fresh or (records and self.seen < self.total and time.monotonic() < patience):
                continue
            depth = self._backend.depth(self._source)
            [(ours,)] = self._held.execute("SELECT count(*) FROM held")
            self.unseen = max(min(self.total - self.seen, sum(depth) - ours), 0)
            # Another sweep, perhaps one that was killed, may be hiding some.
            hidden = depth.in_flight > ours or not self._source.queue.fifo
            if not (self.unseen and hidden and time.monotonic() < patience):
                return
            time.sleep(0.2)

    def remove(self, records: Sequence[Record]) -> None:
        refused = self._backend.delete(self._source, [each["receiptHandle"] for each in records])
        for index, record in enumerate(records):
            if index not in refused:
                self._removed.add(record["messageId"])
                self._held.execute("DELETE FROM held WHERE id = ?", [record["messageId"]])
        for refusal in refused.values():
            raise BackendError(f"A letter could not be deleted. {refusal.reason}")

    @property
    def _wait(self) -> float:
        # Only a long poll asks all of SQS's servers.
        return 1 if self._backend.width > 1 else 0

    def _hold(self, record: Record) -> bool:
        """Note a receipt, and return whether the letter is new to us and was there before us."""
        id, receipt = record["messageId"], record["receiptHandle"]
        if self._held.execute("UPDATE held SET receipt = ? WHERE id = ?", [receipt, id]).rowcount:
            return False
        self._held.execute("INSERT INTO held VALUES (?, ?)", [id, receipt])
        query = "SELECT 1 FROM rotated WHERE content = ?"
        if self._rotate and self._held.execute(query, [_content(record)]).fetchone():
            return False
        died_again = letters.redriven_by(letters.own_attributes(record)) == self._id
        return not died_again and _sent(record) < self._began + _CLOCK_SKEW

    def _slide(self, records: list[Record], fresh: list[Record]) -> None:
        """Let a FIFO group's next letters through, which those in flight hold back."""
        for record in fresh:
            if self._rotate and record["messageId"] not in self._removed:
                copy = pack(self._system, self._source, self._rotate(record), dedup=new_id())
                self._system.drive(send(self._system, copy, new=False))
                content = _content(record | {"messageAttributes": copy.envelope.attributes})
                self._held.execute("REPLACE INTO rotated VALUES (?)", [content])
                self.remove([record])
        if self._removed:
            self._show([r["receiptHandle"] for r in records if r["messageId"] not in self._removed])

    def _show(self, receipts: list[str]) -> None:
        if receipts:
            self._backend.hide(self._source, [(receipt, 0) for receipt in receipts])


def _sent(record: Record) -> float:
    return int(record["attributes"]["SentTimestamp"]) / 1000


def _content(record: Record) -> str:
    return digest(
        record["attributes"]["MessageGroupId"], record["body"], record["messageAttributes"]
    )
