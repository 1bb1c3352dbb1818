"""The store, in SQLite."""

from __future__ import annotations

import json
import sqlite3

from joblane.backends.sqlite.database import Database
from joblane.core.clock import Clock
from joblane.core.ports import Item, Key, Value, as_stored
from joblane.errors import BackendError
from joblane.model.message import new_id

_MAX_BYTES = 400_000  # DynamoDB's, so that what works here works there


class SqliteStore:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock

    def get(self, key: Key) -> Item | None:
        with self._database.transaction() as db:
            return self._read(db, key)

    def put(self, key: Key, value: Value, expires: float) -> None:
        with self._database.transaction() as db:
            self._write(db, key, value, expires)

    def swap(
        self, key: Key, seen: Item | None, value: Value, expires: float
    ) -> tuple[bool, Item | None]:
        with self._database.transaction() as db:
            item = self._read(db, key)
            if (item and item.version) != (seen and seen.version):
                return False, item
            return True, self._write(db, key, value, expires)

    def delete(self, key: Key) -> None:
        with self._database.transaction() as db:
            db.execute("DELETE FROM items WHERE pk = ? AND sk = ?", key)

    def increment(self, key: Key, expires: float, by: int = 1) -> int:
        with self._database.transaction() as db:
            item = self._read(db, key)
            number: int = (item.value["count"] if item else 0) + by
            self._write(db, key, {"count": number}, expires)
        return number

    def mark(self, key: Key, fields: Value, expires: float) -> Value:
        with self._database.transaction() as db:
            item = self._read(db, key)
            return self._write(db, key, fields | (item.value if item else {}), expires).value

    def scan(self, pk: str, after: str, limit: int) -> list[tuple[str, Value]]:
        with self._database.transaction() as db:
            rows = db.execute(
                "SELECT sk, value FROM items WHERE pk = ? AND sk > ? AND expires > ?"
                " ORDER BY sk LIMIT ?",
                (pk, after, self._clock.now(), limit),
            )
            return [(sk, json.loads(value)) for sk, value in rows]

    def starting(self, prefix: str) -> list[Value]:
        """Return every item whose `pk` begins so. DynamoDB has no such operation."""
        with self._database.transaction() as db:
            query = (
                "SELECT value FROM items WHERE pk >= ?1 AND pk < ?1 || char(0x10FFFF) ORDER BY sk"
            )
            return [json.loads(value) for (value,) in db.execute(query, (prefix,))]

    def _read(self, db: sqlite3.Connection, key: Key) -> Item | None:
        row = db.execute(
            "SELECT value, version FROM items WHERE pk = ? AND sk = ? AND expires > ?",
            (*key, self._clock.now()),
        ).fetchone()
        return Item(json.loads(row[0]), row[1]) if row else None

    def _write(self, db: sqlite3.Connection, key: Key, value: Value, expires: float) -> Item:
        item, text = Item(value, new_id()), as_stored(value)
        if len(text) > _MAX_BYTES:
            raise BackendError("The item is over the table's limit of 400 KB.")
        db.execute("DELETE FROM items WHERE expires <= ?", (self._clock.now(),))
        db.execute(
            "REPLACE INTO items VALUES (?, ?, ?, ?, ?)",
            (*key, item.version, expires, text.decode()),
        )
        return item
