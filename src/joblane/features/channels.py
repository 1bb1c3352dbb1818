"""Channels: two numbered logs, of events and of results.

A writer takes the next number from a counter and then writes under it. A reader that meets a
missing number voids it, which sends a slow writer to a new one. So no cursor passes an entry.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator, Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic_core import to_jsonable_python

from joblane.core.polling import apoll, poll
from joblane.core.ports import MAX_VALUE, Key, Value, as_stored
from joblane.core.system import System
from joblane.errors import BackendError, InvalidDataError
from joblane.model.queue import LONGEST_DELAY
from joblane.units import DAY, HOUR, Duration

if TYPE_CHECKING:
    from joblane.core.run import Run

_LIFETIME = 7 * DAY
_PAGE = 500
_TRIES = 10
_MAX_WRITERS = 1000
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

    def __init__(self, system: System, name: str) -> None:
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
        return self._astream("events", cursor, timeout)

    def aresults(
        self, cursor: str | None = None, timeout: Duration | None = None
    ) -> AsyncIterator[Update]:
        return self._astream("results", cursor, timeout)

    def _stream(
        self, stream: str, cursor: str | None, timeout: Duration | None
    ) -> Iterator[Update]:
        reader = _Reader(self._system, _log(self.name, stream), cursor)
        while updates := poll(self._system.clock, reader.read, timeout):
            yield from updates

    async def _astream(
        self, stream: str, cursor: str | None, timeout: Duration | None
    ) -> AsyncIterator[Update]:
        reader = _Reader(self._system, _log(self.name, stream), cursor)
        while updates := await apoll(self._system.clock, reader.read, timeout):
            for update in updates:
                yield update


def publish(run: Run, kind: str, data: Any = None, stream: str = "events") -> None:
    """Add to the run's channel, if it has one. A failure is logged, and changes nothing."""
    if not (name := run.message.get("channel")):
        return
    try:
        store, log, now = run.system.store, _log(name, stream), run.system.clock.now()
        job = run.name if run.spec else run.message["job"]
        data = to_jsonable_python(data, bytes_mode="base64")
        entry = {"at": now, "update": [kind, job, run.id, run.attempt, run.headers, data]}
        if len(as_stored(entry)) > 1.1 * MAX_VALUE:
            raise InvalidDataError(f"An event is at most {MAX_VALUE:,} bytes.")
        for _ in range(_TRIES):
            number = store.increment((log, "#"), now + LONGEST_DELAY)
            if store.swap(_key(log, number), None, entry, now + _LIFETIME)[0]:
                return
        raise BackendError("Readers voided every number that this writer took.")
    except Exception as error:
        run.system.telemetry.fault("an event could not be written", error, run)


class _Reader:
    def __init__(self, system: System, log: str, cursor: str | None) -> None:
        cursor = str(cursor or 0)
        if not (cursor.isascii() and cursor.isdecimal() and len(cursor) <= 12):
            raise InvalidDataError("That is not a cursor from this channel.")
        self._system = system
        self._log = log
        self._at = int(cursor)

    def read(self) -> list[Update]:
        waited = False
        while rows := self._system.store.scan(self._log, _key("", self._at)[1], _PAGE):
            updates = []
            for sk, entry in rows:
                # No writer is an hour slow; what is missing before such an entry has expired.
                if int(sk) > self._at + 1 and entry["at"] > self._system.clock.now() - HOUR:
                    break
                self._at, waited = int(sk), False
                updates += [_update(entry, self._at)] if "update" in entry else []
            if updates:
                return updates
            if int(rows[0][0]) > self._at + 1:
                self._void(int(rows[0][0])) if waited else self._system.clock.sleep(_PATIENCE)
                waited = True
        return []

    def _void(self, before: int) -> None:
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
