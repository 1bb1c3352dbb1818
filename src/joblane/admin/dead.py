"""Dead letters as an operator sees them: listing, sending back, deleting and importing."""

from __future__ import annotations

import contextlib
import json
import math
import re
import sqlite3
import tempfile
import time
from collections.abc import Callable, Collection, Generator, Iterable, Sequence
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from joblane.admin.sweep import Sweep
from joblane.core import letters
from joblane.core.ports import Address, Prepared, Record
from joblane.core.produce import pack
from joblane.core.system import System
from joblane.errors import InvalidDataError, JoblaneError
from joblane.model import digits
from joblane.model.message import (
    Attributes,
    Envelope,
    Fields,
    digest,
    escape_for_sqs,
    format_time,
    new_id,
    parse_time,
    size_of,
)
from joblane.model.queue import MAX_ATTRIBUTES, MAX_BYTES, MAX_ENTRIES, Queue
from joblane.producer.bulk import EnqueueError, send_many

_IMPORTED_AT_ONCE = 200
_NO_REASON = {"error": "MovedBySqs", "message": "it was received too often, and has no reason"}


class Letter(NamedTuple):
    id: str
    job: str
    queue: str
    error_type: str
    message: str
    attempts: int | None
    time: str
    traceback: str
    body: str
    attributes: Attributes
    group: str | None

    @classmethod
    def of(cls, system: System, queue: Queue, record: Record) -> Letter:
        reason, sqs = letters.reason(record), record["attributes"]
        reason = reason if "error" in reason else reason | _NO_REASON
        named = "job" in reason and "id" in reason
        known = {} if named else fields_in(system, record["body"])
        attempts = reason.get("attempts", "")
        return cls(
            reason.get("id") or known.get("id") or record["messageId"],
            reason.get("job") or known.get("job") or "(unreadable)",
            queue.name,
            reason.get("error", ""),
            reason.get("message", ""),
            int(attempts) if attempts.isdecimal() else None,
            reason.get("time") or format_time(int(sqs["SentTimestamp"]) / 1000),
            reason.get("traceback", ""),
            record["body"],
            letters.own_attributes(record),
            sqs.get("MessageGroupId"),
        )

    @classmethod
    def imported(cls, system: System, fields: Any) -> Letter:
        """Read a line that `exported` wrote, and somebody may have edited."""
        if not (isinstance(fields, dict) and fields.get("body") and "queue" in fields):
            raise InvalidDataError('It needs a "queue" and a "body".')
        body = fields["body"] if isinstance(fields["body"], str) else digits.write(fields["body"])
        message, registry = fields_in(system, body), system.registry
        if message and (spec := registry.names.get(message["job"])):
            spec.signature.read(message)
        if len(body.encode()) > MAX_BYTES:
            raise InvalidDataError("Its body is over 1 MiB.")
        attributes = letters.own_attributes({"messageAttributes": fields.get("attributes")})
        id, queue = str(fields.get("id") or new_id()), registry.queue(fields["queue"]).name
        return cls(id, "", queue, "", "", None, "", "", body, attributes, fields.get("group"))

    @property
    def error(self) -> str:
        return f"{self.error_type}: {self.message}" if self.message else self.error_type

    def summary(self) -> dict[str, Any]:
        names = ("id", "job", "queue", "error", "error_type", "attempts", "time")
        return {name: getattr(self, name) for name in names}

    def exported(self) -> dict[str, Any]:
        """The body is given as JSON, which is easier to edit, wherever that loses nothing."""
        body: Any = self.body
        try:
            parsed = json.loads(body)
            exact = json.loads(json.dumps(parsed), parse_float=Decimal)
            if (
                isinstance(parsed, dict)
                and parsed
                and exact == json.loads(body, parse_float=Decimal)
            ):
                body = parsed
        except (ValueError, RecursionError):
            pass
        rest = {"attributes": self.attributes, "group": self.group, "traceback": self.traceback}
        return {**self.summary(), "body": body, **rest}

    def revived(self, system: System, queue: Queue, sweep: str, seed: str) -> Prepared:
        """Return the job with its id and fresh attempts. `sweep` marks who sent it back, and
        sending one `seed` twice to a FIFO queue makes one job."""
        body, message = self.body, fields_in(system, self.body)
        if message and ("data" in message or "v" in message):
            fields = digits.parse(body.removeprefix("\ufeff"))
            fresh = {k: v for k, v in fields.items() if k not in ("runs", "allowed", "hops")}
            renewed = escape_for_sqs(
                digits.write(fresh | {"id": message.get("id") or self.id}).encode()
            )
            changed = fresh != fields or not message.get("id")
            body = renewed.decode() if changed and len(renewed) <= MAX_BYTES else body
        attributes: Attributes = {**self.attributes, **letters.redrive_note(sweep, self.id)}
        size = len(body.encode())
        if len(attributes) > MAX_ATTRIBUTES or size + size_of(attributes) > MAX_BYTES:
            attributes = self.attributes
        envelope = Envelope(
            {"job": self.job, **message, "id": self.id}, attributes, self.group, body
        )
        return pack(system, Address(queue), envelope, dedup=digest("redrive", seed))


class Selection(NamedTuple):
    """Letters that meet every condition that is given."""

    ids: Collection[str] = ()
    jobs: Collection[str] = ()
    error: str | None = None
    since: float | None = None

    def holds(self, letter: Letter) -> bool:
        return (
            (not self.ids or letter.id in self.ids)
            and (not self.jobs or letter.job in self.jobs)
            and (self.error or "").lower() in letter.error.lower()
            and (self.since is None or parse_time(letter.time) >= self.since)
        )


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
                letter.revived(self._system, queue, self._id, record["messageId"])
                for letter, record in batch
            ]
            send_many(self._system, jobs)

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
            copy = partial(with_identity, self._system, queue) if self._rotate else None
            with Sweep(self._system, queue, self._id, copy, size) as sweep:
                for records in sweep:
                    self.progress(sweep.seen, sweep.total)
                    read = [(Letter.of(self._system, queue, record), record) for record in records]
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
                    print(json.dumps(Letter.imported(system, digits.parse(line))), file=checked)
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
            jobs = (
                each.revived(system, registry.queues[each.queue], sweep, new_id()) for each in some
            )
            try:
                send_many(system, jobs)
            except EnqueueError as error:
                raise JoblaneError(f"{start:,} were enqueued. Of the next, {error}") from None
    return count


def with_identity(system: System, queue: Queue, record: Record) -> Envelope:
    """A letter that SQS moved takes its id and time from the message, which a copy would lose."""
    letter, attributes = Letter.of(system, queue, record), record["messageAttributes"]
    added = {
        letters.PREFIX + name: {"dataType": "String", "stringValue": value}
        for name, value in (("id", letter.id), ("time", letter.time))
    } | attributes
    size = len(record["body"].encode()) + size_of(added)
    fits = len(added) <= MAX_ATTRIBUTES and size <= MAX_BYTES
    fields = {"job": letter.job, "id": letter.id}
    return Envelope(fields, added if fits else attributes, letter.group, letter.body)


def fields_in(system: System, body: str) -> Fields:
    """Return a body's fields, or none if it is not in Joblane's format."""
    try:
        return system.features.format.decode(body)
    except JoblaneError:
        return {}
