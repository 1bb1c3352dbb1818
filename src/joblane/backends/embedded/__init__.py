"""Queues and a store in one SQLite file, with SQS's rules, safe across processes."""

from joblane.backends.embedded.queues import EmbeddedBackend

__all__ = ["EmbeddedBackend"]
