"""The SQLite file and its schema."""

from __future__ import annotations

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from joblane.errors import BackendError, ConfigurationError

VERSION = 1
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS messages (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    queue TEXT NOT NULL,
    id TEXT NOT NULL,
    grp TEXT,
    head INTEGER NOT NULL,  -- 0 while an earlier message of its FIFO group is there
    sent_at REAL NOT NULL,
    visible_at REAL NOT NULL,
    receives INTEGER NOT NULL DEFAULT 0,
    holder INTEGER,  -- the process that received it, until that sets its visibility
    attributes TEXT,
    body TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS heads ON messages (queue, visible_at, seq) WHERE head;
CREATE INDEX IF NOT EXISTS groups ON messages (queue, grp, seq) WHERE grp IS NOT NULL;
CREATE TABLE IF NOT EXISTS sent (
    queue TEXT, dedup TEXT, until REAL NOT NULL, PRIMARY KEY (queue, dedup)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS sent_until ON sent (until);
CREATE TABLE IF NOT EXISTS items (
    pk TEXT, sk TEXT, version TEXT NOT NULL, expires REAL NOT NULL, value TEXT NOT NULL,
    PRIMARY KEY (pk, sk)
);
CREATE INDEX IF NOT EXISTS items_expires ON items (expires);
PRAGMA user_version = {VERSION};
COMMIT;
"""


class Database:
    def __init__(self, path: str) -> None:
        self._lock = threading.Lock()
        try:
            if path != ":memory:":
                file = Path(path).expanduser()
                file.parent.mkdir(parents=True, exist_ok=True)
                if not file.exists():
                    file.touch(0o600)  # It holds job data.
                path = str(file)
            self._connection = sqlite3.connect(
                path, timeout=30, isolation_level=None, check_same_thread=False
            )
            self._set_up(path)
        except (OSError, sqlite3.Error) as error:
            raise ConfigurationError(f"JOBLANE_LOCAL: cannot use {path!r}: {error}.") from None

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                with self._connection as connection:
                    connection.execute("BEGIN IMMEDIATE")
                    yield connection
            except sqlite3.Error as error:
                raise BackendError(f"The local database failed: {error}.") from error

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _set_up(self, path: str) -> None:
        (version,) = self._connection.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise ConfigurationError(f"JOBLANE_LOCAL: {path!r} is from a later Joblane.")
        self._connection.execute("PRAGMA synchronous = NORMAL")
        if version == VERSION:
            return
        for tries_left in reversed(range(100)):
            try:
                self._connection.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError:
                # This pragma ignores the busy timeout when two processes create the file.
                if not tries_left:
                    raise
                time.sleep(0.02)
        self._connection.executescript(_SCHEMA)
