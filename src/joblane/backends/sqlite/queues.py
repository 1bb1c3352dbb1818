"""The queues, in SQLite. Unlike SQS they give any delay, and never expire a message."""

from __future__ import annotations

import json
import os
import re
import sqlite3
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from joblane.backends.sqlite.database import Database
from joblane.backends.sqlite.store import SqliteStore
from joblane.core.clock import Clock
from joblane.core.letters import REFUSED_BY_SQS
from joblane.core.ports import Address, Depth, Outgoing, Record, Rejection
from joblane.errors import BackendError
from joblane.model.message import new_id, size_of
from joblane.model.queue import (
    DEDUP_WINDOW,
    MAX_ATTRIBUTES,
    MAX_BYTES,
    MAX_ENTRIES,
    MAX_VISIBILITY,
)

_MAX_PAYLOAD = 6 * MAX_BYTES  # Lambda's, for one batch
_STALE = Rejection("ReceiptHandleIsInvalid", False)


class _Row(NamedTuple):
    seq: int
    id: str
    grp: str | None
    sent_at: float
    visible_at: float
    receives: int
    attributes: str | None
    body: str


_SELECT = f"SELECT {', '.join(_Row._fields)} FROM messages"


class SqliteBackend:
    width = 1

    def __init__(self, path: str, clock: Clock | None = None) -> None:
        self._clock = clock or Clock()
        self._database = Database(path)
        self.store = SqliteStore(self._database, self._clock)

    @property
    def stage(self) -> str | None:
        return os.environ.get("JOBLANE_STAGE")

    def metrics_variables(self) -> dict[str, str]:
        return {}

    def settle_in(self) -> None:
        pass

    def soon(self, work: Callable[[], None]) -> None:
        work()

    def send(self, to: Address, messages: Sequence[Outgoing]) -> dict[int, Rejection]:
        size = sum(len(m.body.encode()) + size_of(m.attributes or {}) for m in messages)
        if len(messages) > MAX_ENTRIES or size > MAX_BYTES:
            raise BackendError("A batch is at most ten messages and 1 MiB.")
        rejected, now = {}, self._clock.now()
        with self._database.transaction() as db:
            for index, message in enumerate(messages):
                if problem := _problem(to, message):
                    rejected[index] = Rejection(problem, False)
                elif not (message.dedup and _repeats(db, to, message.dedup, now)):
                    attributes = json.dumps(message.attributes) if message.attributes else None
                    due = now + message.delay
                    _insert(
                        db,
                        to,
                        _Row(0, new_id(), message.group, now, due, 0, attributes, message.body),
                    )
        return rejected

    def receive(
        self, source: Address, limit: int, wait: float = 0, visibility: int | None = None
    ) -> list[Record]:
        give_up = time.monotonic() + wait
        while not (records := self._receive(source, limit, visibility)):
            if time.monotonic() >= give_up:
                break
            time.sleep(0.02)
        return records

    def delete(self, source: Address, receipts: Sequence[str]) -> dict[int, Rejection]:
        # As in SQS, a stale receipt succeeds and deletes nothing.
        with self._database.transaction() as db:
            for receipt in receipts:
                _remove(db, source, *_parse(receipt))
        return {}

    def hide(self, source: Address, changes: Sequence[tuple[str, int]]) -> dict[int, Rejection]:
        rejected, now = {}, self._clock.now()
        with self._database.transaction() as db:
            for index, (receipt, seconds) in enumerate(changes):
                if not 0 <= seconds <= MAX_VISIBILITY:
                    rejected[index] = Rejection("InvalidParameterValue", False)
                elif not db.execute(
                    "UPDATE messages SET visible_at = ?, holder = NULL"
                    " WHERE seq = ? AND receives = ?",
                    (now + seconds, *_parse(receipt)),
                ).rowcount:
                    rejected[index] = _STALE
        return rejected

    def depth(self, of: Address) -> Depth:
        with self._database.transaction() as db:
            counts = db.execute(
                "SELECT total(visible_at <= :now), total(visible_at > :now AND receives),"
                " total(visible_at > :now AND NOT receives) FROM messages WHERE queue = :queue",
                {"now": self._clock.now(), "queue": _name(of)},
            ).fetchone()
        return Depth(*map(int, counts))

    def oldest_age(self, of: Address) -> float | None:
        query = (
            "SELECT :now - min(sent_at) FROM messages"
            " WHERE queue = :queue AND (receives OR visible_at <= :now)"
        )
        with self._database.transaction() as db:
            age: float | None = db.execute(
                query, {"now": self._clock.now(), "queue": _name(of)}
            ).fetchone()[0]
        return age

    def visibility(self, of: Address) -> int:
        return of.queue.visibility

    def hand_over(self, to: Address, body: str) -> Record:
        """Send a message in a group of its own, and receive it at once."""
        now, id = self._clock.now(), new_id()
        row = _Row(
            0, id, id if to.queue.fifo else None, now, now + to.queue.visibility, 1, None, body
        )
        with self._database.transaction() as db:
            return _record(to, row._replace(seq=_insert(db, to, row)))

    def peek(self, source: Address) -> list[Record]:
        """Return every message, visible or not, without receiving any."""
        with self._database.transaction() as db:
            rows = db.execute(f"{_SELECT} WHERE queue = ? ORDER BY seq", (_name(source),))
            return [_record(source, _Row(*row)) for row in rows]

    def next_due(self, source: Address) -> float | None:
        """Return the next time at which a hidden message may become receivable."""
        where = "grp IS NOT NULL" if source.queue.fifo else "head"
        with self._database.transaction() as db:
            due: float | None = db.execute(
                f"SELECT min(visible_at) FROM messages WHERE queue = ? AND {where}"
                " AND visible_at > ?",
                (_name(source), self._clock.now()),
            ).fetchone()[0]
        return due

    def reclaim(self, pid: int) -> None:
        """Make visible what a process that has died was holding."""
        with self._database.transaction() as db:
            db.execute(
                "UPDATE messages SET visible_at = ?, holder = NULL WHERE holder = ?",
                (self._clock.now(), pid),
            )

    def close(self) -> None:
        self._database.close()

    def _receive(self, source: Address, limit: int, visibility: int | None) -> list[Record]:
        now, queue = self._clock.now(), source.queue
        until = now + (queue.visibility if visibility is None else visibility)
        taken: list[_Row] = []
        with self._database.transaction() as db:
            spent, size = [], 0
            with closing(_receivable(db, source, now)) as rows:
                for row in rows:
                    if row.receives >= queue.max_receives and not source.dead:
                        spent.append(row)
                        continue
                    size += len(row.body)
                    if size > _MAX_PAYLOAD and taken:
                        break
                    taken.append(row._replace(receives=row.receives + 1))
                    if len(taken) == limit:
                        break
            for row in spent:
                _remove(db, source, row.seq, row.receives)
                _insert(db, Address(queue, dead=True), row._replace(visible_at=now))
            db.executemany(
                "UPDATE messages SET visible_at = ?, receives = ?, holder = ? WHERE seq = ?",
                [(until, row.receives, os.getpid(), row.seq) for row in taken],
            )
        return [_record(source, row) for row in taken]


def _receivable(db: sqlite3.Connection, source: Address, now: float) -> Generator[_Row, None, None]:
    name = _name(source)
    query = f"{_SELECT} WHERE queue = ? AND head AND visible_at <= ? ORDER BY visible_at, seq"
    with closing(db.execute(query, (name, now))) as heads:
        for head in map(_Row._make, heads):
            if not source.queue.fifo:
                yield head
                continue
            query = f"{_SELECT} WHERE queue = ? AND grp = ? ORDER BY seq LIMIT {MAX_ENTRIES}"
            group = [_Row(*row) for row in db.execute(query, (name, head.grp))]
            if all(row.visible_at <= now for row in group):
                yield from group


def _insert(db: sqlite3.Connection, to: Address, row: _Row) -> int:
    name = _name(to)
    query = "SELECT 1 FROM messages WHERE queue = ? AND grp = ? LIMIT 1"
    head = not (to.queue.fifo and db.execute(query, (name, row.grp)).fetchone())
    inserted = db.execute(
        f"INSERT INTO messages (queue, head, {', '.join(_Row._fields[1:])})"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (name, head, *row[1:]),
    )
    return inserted.lastrowid or 0


def _remove(db: sqlite3.Connection, source: Address, seq: int, receives: int) -> None:
    query = "DELETE FROM messages WHERE seq = ? AND receives = ? RETURNING queue, grp"
    for removed in db.execute(query, (seq, receives)).fetchall():
        if source.queue.fifo:
            db.execute(
                "UPDATE messages SET head = 1"
                " WHERE seq = (SELECT min(seq) FROM messages WHERE queue = ? AND grp = ?)",
                removed,
            )


def _repeats(db: sqlite3.Connection, to: Address, dedup: str, now: float) -> bool:
    db.execute("DELETE FROM sent WHERE until <= ?", (now,))
    entry = (_name(to), dedup, now + DEDUP_WINDOW)
    return not db.execute("INSERT OR IGNORE INTO sent VALUES (?, ?, ?)", entry).rowcount


def _problem(to: Address, message: Outgoing) -> str | None:
    if not message.body or re.search(REFUSED_BY_SQS, message.body):
        return "InvalidMessageContents"
    if len(message.attributes or ()) > MAX_ATTRIBUTES:
        return "A message has at most ten attributes."
    if to.queue.fifo and (message.delay or not (message.group and message.dedup)):
        return "A FIFO message needs a group and a deduplication id, and takes no delay."
    return None


def _name(address: Address) -> str:
    return f"{address.queue.name}{'.dead' * address.dead}{'.fifo' * address.queue.fifo}"


def _parse(receipt: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,18})/(\d{1,18})", receipt)
    return (int(match[1]), int(match[2])) if match else (0, 0)


def _record(source: Address, row: _Row) -> Record:
    attributes: dict[str, Any] = {
        "ApproximateReceiveCount": str(row.receives),
        "SentTimestamp": str(int(row.sent_at * 1000)),
    }
    if row.grp:
        attributes["MessageGroupId"] = row.grp
    return {
        "messageId": row.id,
        "receiptHandle": f"{row.seq}/{row.receives}",
        "body": row.body,
        "attributes": attributes,
        "messageAttributes": json.loads(row.attributes) if row.attributes else {},
        "eventSource": "aws:sqs",
        "eventSourceARN": f"arn:aws:sqs:local:000000000000:{_name(source)}",
    }
