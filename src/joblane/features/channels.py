"""Channels: two numbered logs, of events and of results.

A writer takes the next numbers from a counter and then writes under them. A reader that meets a
missing number voids it, which sends a slow writer to new ones. So no cursor passes an entry.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from joblane.core.calls import Call, Shared, attempt_all, gather
from joblane.core.feature import Feature, Needs, for_producers
from joblane.core.outcome import Finished, Outcome, Retrying, Skipped, Snoozed
from joblane.core.ports import MAX_VALUE, Key, Value, as_stored
from joblane.core.produce import check_text
from joblane.core.results import result_of, storable
from joblane.core.run import Run
from joblane.core.system import System
from joblane.errors import BackendError, InvalidDataError
from joblane.model.message import NAME, Fields
from joblane.model.queue import LONGEST_DELAY
from joblane.units import DAY, HOUR, Duration

_LIFETIME = 7 * DAY
_PAGE = 500
_TRIES = 10
_MAX_WRITERS = 1000
#: How many entries are written at once, and how many may wait before their job does.
_BLOCK, _BACKLOG = 32, 128
#: How long a reader gives a writer that has taken a number.
_PATIENCE = 0.2


class Update(NamedTuple):
    """An entry of a channel. Pass its `cursor` to go on after it."""

    kind: str
    job: str
    id: str
    attempt: int
    headers: Mapping[str, Any]
    data: Any
    time: datetime
    cursor: str


class Channel:
    """Streams start after `cursor`, or at the beginning, and end after `timeout` of silence."""

    def __init__(self, system: Callable[[], System], name: str) -> None:
        self._system = system
        self.name = name

    def events(
        self, cursor: str | None = None, timeout: Duration | None = None
    ) -> Iterator[Update]:
        """Yield what jobs emit, and when they are taken, finished, retrying or dead."""
        return self._stream("events", cursor, timeout)

    def results(
        self, cursor: str | None = None, timeout: Duration | None = None
    ) -> Iterator[Update]:
        """Yield each job's end. `data` holds `output`, or `code` or `error` with `message`."""
        return self._stream("results", cursor, timeout)

    def aevents(
        self, cursor: str | None = None, timeout: Duration | None = None
    ) -> AsyncIterator[Update]:
        """Like `events`, for `async for`."""
        return self._astream("events", cursor, timeout)

    def aresults(
        self, cursor: str | None = None, timeout: Duration | None = None
    ) -> AsyncIterator[Update]:
        """Like `results`, for `async for`."""
        return self._astream("results", cursor, timeout)

    def _stream(
        self, stream: str, cursor: str | None, timeout: Duration | None
    ) -> Iterator[Update]:
        reader = _Reader(system := self._system(), _log(self.name, stream), cursor)
        while updates := system.clock.poll(reader.read, timeout):
            yield from updates

    async def _astream(
        self, stream: str, cursor: str | None, timeout: Duration | None
    ) -> AsyncIterator[Update]:
        reader = _Reader(system := self._system(), _log(self.name, stream), cursor)
        while updates := await system.clock.apoll(reader.read, timeout):
            for update in updates:
                yield update


class Events(Feature):
    """Writes a run's updates behind it. A write that fails is logged, and changes nothing."""

    needs = Needs("a channel", for_producers("channel#*"))
    send_options = inherited = ("channel",)
    fields = {"channel": NAME}

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._writers: dict[str, _Writer] = {}

    @classmethod
    def outgoing(cls, system: System, fields: Fields, options: Mapping[str, Any]) -> Fields:
        if (channel := options.get("channel")) is None:
            return {}
        check_text("channel", name := getattr(channel, "name", channel))
        return {"channel": name}

    def can_do_without_table(self) -> bool:
        return True

    def hear(self, kind: str, data: Any) -> None:
        writer = self._add(kind, data)
        if self.run.watch.forked or len(writer.waiting) > _BACKLOG:
            writer.flush()
        elif not writer.is_posted:
            writer.is_posted = True
            self.run.courier.post(self._flush)

    def review(self, outcome: Outcome) -> Outcome:
        spec = self.run.delivery.spec
        if not (spec and isinstance(outcome, Finished)):
            return outcome
        result = outcome.result or {"output": spec.signature.output.show(outcome.output)}
        return outcome._replace(result=storable(spec.name, result))

    async def commit(self, outcome: Outcome) -> None:
        if isinstance(outcome, Skipped):
            self._add(outcome.kind, {"reason": outcome.reason})
        else:
            shown = {key: each for key, each in result_of(outcome).items() if key != "unset"}
            self._add(outcome.kind, shown, stream="results")
            event = {key: each for key, each in shown.items() if key != "output"}
            successor = isinstance(outcome, Finished) and outcome.next
            self._add(outcome.kind, event | ({"next": successor} if successor else {}))
        await self._flush()

    async def observe(self, outcome: Outcome) -> None:
        if isinstance(outcome, Retrying):
            self._add(outcome.kind, result_of(outcome) | {"delay": outcome.delay})
        if not self.run.acknowledged:
            await self._flush()

    async def secure(self, outcome: Outcome) -> None:
        # Or its copy's updates could overtake them.
        if isinstance(outcome, Snoozed):
            await self._flush()

    def _add(self, kind: str, data: Any, stream: str = "events") -> _Writer:
        run, log = self.run, _log(self.run.fields["channel"], stream)
        writer = self._writers[log] = self.system.shared(log, lambda: _Writer(self.system, log))
        try:
            data, headers = to_jsonable_python(data, bytes_mode="base64"), run.fields.get("headers")
            update = [kind, run.delivery.job, run.id, run.attempts.number, headers or {}, data]
            if len(as_stored(update)) > 1.1 * MAX_VALUE:
                raise InvalidDataError(f"An event is at most {MAX_VALUE:,} bytes.")
            writer.waiting.append({"at": self.system.clock.now(), "update": update})
        except Exception as error:
            run.fault("an event could not be written", error)
        return writer

    async def _flush(self) -> None:
        await gather(writer.flushed() for writer in [*self._writers.values()])


class _Writer:
    """All that this process writes to one log goes through one writer, in order."""

    def __init__(self, system: System, log: str) -> None:
        self.waiting: deque[Value] = deque()
        #: Whether a flush is on its way that will take what is added now.
        self.is_posted = False
        self._system = system
        self._log = log
        self._lock = threading.Lock()

    async def flushed(self) -> None:
        await Shared(self.flush)

    def flush(self) -> None:
        self.is_posted = False
        with self._lock:
            left = len(self.waiting)  # Jobs may add more for ever.
            while left:
                block = [self.waiting.popleft() for _ in range(min(left, _BLOCK))]
                left -= len(block)
                try:
                    self._write(block)
                except Exception as error:
                    self._system.telemetry.fault("an event could not be written", error)

    def _write(self, block: list[Value]) -> None:
        system, failure = self._system, None
        for _ in range(_TRIES):
            expires = system.clock.now() + LONGEST_DELAY
            first = system.store.increment((self._log, "#"), expires, len(block)) - len(block) + 1
            puts = (self._put(first + n, entry, n > 0) for n, entry in enumerate(block))
            written = system.drive(attempt_all(puts))
            # Readers pass over all that follows a hole. An entry that was refused is given up.
            hole = next((n for n, ok in enumerate(written) if ok is not True), len(block))
            failure = next((each for each in written if isinstance(each, Exception)), failure)
            left = zip(block[hole:], written[hole:], strict=True)
            if not (block := [entry for entry, ok in left if not isinstance(ok, Exception)]):
                break
        else:
            raise BackendError("Readers voided every number that this writer took.")
        if failure:
            raise failure

    async def _put(self, number: int, entry: Value, follows: bool) -> bool:
        entry = entry | {"follows": True} if follows else entry
        key, expires = _key(self._log, number), self._system.clock.now() + _LIFETIME
        return (await Call(self._system.store.swap, key, None, entry, expires))[0]


class _Reader:
    def __init__(self, system: System, log: str, cursor: str | None) -> None:
        cursor = str(cursor or 0)
        if not (cursor.isascii() and cursor.isdecimal() and len(cursor) <= 12):
            raise InvalidDataError("That is not a cursor from this channel.")
        self._system = system
        self._log = log
        self._at = int(cursor)
        #: Whether the entry at the cursor was void, or followed one that was.
        self._void = False

    def read(self) -> list[Update]:
        waited = False
        while rows := self._system.store.scan(self._log, _key("", self._at)[1], _PAGE):
            updates = []
            for sk, entry in rows:
                # No writer is an hour slow; what is missing before such an entry has expired.
                if int(sk) > self._at + 1 and entry["at"] > self._system.clock.now() - HOUR:
                    break
                # An entry that follows a hole is written again, behind what was meant for that.
                after_hole = self._void or int(sk) > self._at + 1
                self._void = "update" not in entry or (after_hole and "follows" in entry)
                self._at, waited = int(sk), False
                updates += [] if self._void else [_update(entry, self._at)]
            if updates:
                return updates
            if int(rows[0][0]) > self._at + 1:
                self._make_void(int(rows[0][0])) if waited else self._system.clock.sleep(_PATIENCE)
                waited = True
        return []

    def _make_void(self, before: int) -> None:
        now = self._system.clock.now()
        # Further back than any number of writers, entries are missing because they expired.
        self._at = max(self._at, before - 1 - _MAX_WRITERS)
        for number in range(self._at + 1, before):
            self._system.store.swap(_key(self._log, number), None, {"at": now}, now + _LIFETIME)


def _update(entry: Value, number: int) -> Update:
    return Update._make([*entry["update"], datetime.fromtimestamp(entry["at"], UTC), str(number)])


def _log(name: str, stream: str) -> str:
    return f"channel#{stream}#{name}"


def _key(log: str, number: int) -> Key:
    return log, f"{number:012}"
