"""A process's news, in memory that it shares with its reader.

A write to a pipe for each job would hand the GIL to another thread, which costs more than a small
job does. And what is written here outlives the writer, however it ends.
"""

from __future__ import annotations

import mmap
import os
import pickle
import tempfile
import threading
from collections.abc import Callable, Iterator
from time import sleep
from typing import Any

#: Two counts of bytes, written and read, come before a ring of this size.
_RING = 2**21
_HEADER = 16
_LENGTH = 4


class Journal:
    """One process writes, and another reads for as long as `has_reader` says."""

    def __init__(self, descriptor: int, has_reader: Callable[[], bool] = lambda: True) -> None:
        self._has_reader = has_reader
        self._memory = mmap.mmap(descriptor, _HEADER + _RING)
        self._counts = memoryview(self._memory)[:_HEADER].cast("Q")
        self._lock = threading.Lock()
        self._unread = bytearray()

    @staticmethod
    def create() -> int:
        """Return the descriptor of an empty journal."""
        if hasattr(os, "memfd_create"):  # A container may have no folder to write in.
            descriptor = os.memfd_create("joblane")
        else:
            descriptor, path = tempfile.mkstemp()
            os.unlink(path)
        os.ftruncate(descriptor, _HEADER + _RING)
        return descriptor

    @property
    def written(self) -> int:
        return self._counts[0]

    def write(self, *news: Any) -> None:
        """Wait for the reader, if the ring is full."""
        data = pickle.dumps(news)
        data = len(data).to_bytes(_LENGTH) + data
        with self._lock:
            while data:
                written, read = self._counts
                at = written % _RING
                if size := min(len(data), _RING - at, _RING - written + read):
                    self._memory[_HEADER + at : _HEADER + at + size] = data[:size]
                    self._counts[0], data = written + size, data[size:]
                elif self._has_reader():
                    sleep(0.001)
                else:
                    return

    def read(self, written: int) -> Iterator[Any]:
        """Yield the news up to a count that `written` gave a moment ago.

        That moment lets the bytes arrive on a processor that reorders its writes.
        """
        while (read := self._counts[1]) < written:
            at = read % _RING
            size = min(written - read, _RING - at)
            self._unread += self._memory[_HEADER + at : _HEADER + at + size]
            self._counts[1] = read + size
        unread, start = self._unread, 0
        while (end := start + _LENGTH + int.from_bytes(unread[start : start + _LENGTH])) <= len(
            unread
        ):
            yield pickle.loads(unread[start + _LENGTH : end])
            start = end
        del unread[:start]
