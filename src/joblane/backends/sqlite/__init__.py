"""Queues and a store in one SQLite file, with SQS's rules, safe across processes."""

from joblane.backends.sqlite.queues import SqliteBackend

__all__ = ["SqliteBackend"]
