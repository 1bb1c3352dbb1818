"""Listing, sending back and deleting dead letters."""

from __future__ import annotations

import contextlib
import json
import math
import re
import sqlite3
import tempfile
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from itertools import islice
from typing import Any

from joblane.admin.letter import Letter, Selection
from joblane.admin.sweep import Sweep
from joblane.core.ports import Record
from joblane.core.produce import EnqueueError, as_prepared
from joblane.core.system import System
from joblane.errors import InvalidDataError, JoblaneError
from joblane.model import digits
from joblane.model.message import new_id
from joblane.model.queue import MAX_ENTRIES, Queue
from joblane.producer.bulk import send_many

_IMPORTED_AT_ONCE = 200

Batch = list[tuple[Letter, Record]]


class DeadLetters:
    """`progress` hears how many letters have been seen, and how many there are."""

    def __init__(
        self,
        system: System,
        queues: Sequence[Queue],
        selection: Selection,
        rotate: bool = False,
        progress: Callable[[int, int], None] = lambda seen, total: None,
    ) -> None:
        self._system = system
        self._queues = queues
        self._selection = selection
        self._rotate = rotate
        self.progress = progress
        self._id = new_id()
        #: By queue, how many letters the last operation could not reach.
        self.unseen: dict[Queue, int] = {}
        #: How many letters have been sent back or deleted.
        self.moved = 0
        #: The ids that were asked for, and that no letter has had.
        self.unmatched = set(selection.ids)
        self._shown = sqlite3.connect("")
        self._shown.execute("CREATE TABLE shown (letter TEXT PRIMARY KEY)")
        self._only_shown = False

    def look(self) -> Generator[Letter, None, None]:
        with contextlib.closing(self._sweep(MAX_ENTRIES)) as batches:
            for _, _, batch in batches:
                shown = [[letter.time + letter.id] for letter, _ in batch]
                self._shown.executemany("REPLACE INTO shown VALUES (?)", shown)
                yield from (letter for letter, _ in batch)
        # What comes after somebody has looked is not theirs to change, unless they saw a part.
        self._only_shown = not self.unseen

    def close(self) -> None:
        self._shown.close()

    def delete(self, rate: float | None = None) -> None:
        self._take(lambda queue, batch: None, rate)

    def redrive(self, rate: float | None = None) -> None:
        def send(queue: Queue, batch: Batch) -> None:
            jobs = [
                letter.revived(queue, self._id, record["messageId"]) for letter, record in batch
            ]
            send_many(self._system, jobs, as_prepared)

        self._take(send, rate)

    def _take(self, first: Callable[[Queue, Batch], None], rate: float | None) -> None:
        """Each letter is deleted only after `first` has worked for it."""
        began, size = time.monotonic(), min(math.ceil(rate or MAX_ENTRIES), MAX_ENTRIES)
        with contextlib.closing(self._sweep(size)) as batches:
            for sweep, queue, batch in batches:
                failed: set[int] = set()
                try:
                    first(queue, batch)
                except EnqueueError as error:
                    failed = {each.position for each in error.failed}
                    raise
                except BaseException:
                    failed = set(range(len(batch)))
                    raise
                finally:
                    taken = [record for n, (_, record) in enumerate(batch) if n not in failed]
                    sweep.remove(taken)
                    self.moved += len(taken)
                if rate:
                    time.sleep(max(began + self.moved / rate - time.monotonic(), 0))

    def _is_chosen(self, letter: Letter) -> bool:
        query, key = "SELECT 1 FROM shown WHERE letter = ?", [letter.time + letter.id]
        if self._only_shown and not self._shown.execute(query, key).fetchone():
            return False
        if chosen := self._selection.holds(letter):
            self.unmatched.discard(letter.id)
        return chosen

    def _sweep(self, size: int) -> Generator[tuple[Sweep, Queue, Batch], None, None]:
        self.unseen = {}
        for queue in self._queues:
            with Sweep(self._system, queue, self._id, self._rotate, size) as sweep:
                for records in sweep:
                    self.progress(sweep.seen, sweep.total)
                    read = [(Letter.of(queue, record), record) for record in records]
                    if batch := [pair for pair in read if self._is_chosen(pair[0])]:
                        yield sweep, queue, batch
                self.progress(0, 0)
                if sweep.unseen:
                    self.unseen[queue] = sweep.unseen


def causes(found: Iterable[Letter]) -> Generator[tuple[Any, ...], None, None]:
    """Yield job, count, first and last time, and an example of the error, commonest first.

    Errors that differ only in numbers or addresses count as one cause.
    """
    with contextlib.closing(sqlite3.connect("")) as spool:
        spool.execute("CREATE TABLE letters (job, cause, time, error)")
        rows = ((each.job, _cause(each), each.time, each.error[:300]) for each in found)
        spool.executemany("INSERT INTO letters VALUES (?, ?, ?, ?)", rows)
        yield from spool.execute(
            "SELECT job, count(*), min(time), max(time), min(error) FROM letters"
            " GROUP BY job, cause ORDER BY count(*) DESC, job, cause"
        )


def _cause(letter: Letter) -> str:
    words = ("#" if re.search(r"[\d@]", word) else word for word in letter.message[:300].split())
    return f"{letter.error_type} {' '.join(words)}"


def import_letters(system: System, lines: Iterable[bytes], dry_run: bool) -> int:
    """Check every line, then enqueue them in order. Return how many there are."""
    registry, sweep, count = system.registry, new_id(), 0
    with tempfile.TemporaryFile("w+") as checked:
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    print(json.dumps(Letter.imported(digits.parse(line), registry)), file=checked)
                    count += 1
            except (ValueError, TypeError, AttributeError, RecursionError) as error:
                why = (
                    "it is not one JSON object"
                    if isinstance(error, json.JSONDecodeError)
                    else error
                )
                raise InvalidDataError(f"Nothing was enqueued. Line {number}: {why}") from None
        checked.seek(0)
        for start in range(0, 0 if dry_run else count, _IMPORTED_AT_ONCE):
            some = (Letter(*json.loads(line)) for line in islice(checked, _IMPORTED_AT_ONCE))
            jobs = (each.revived(registry.queues[each.queue], sweep, new_id()) for each in some)
            try:
                send_many(system, jobs, as_prepared)
            except EnqueueError as error:
                raise JoblaneError(f"{start:,} were enqueued. Of the next, {error}") from None
    return count
