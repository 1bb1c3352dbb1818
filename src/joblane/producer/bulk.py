"""Sending a stream of jobs in parallel batches."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

from joblane.core.ports import Address, Prepared
from joblane.core.produce import RefusedError, send_now
from joblane.core.system import System
from joblane.errors import ConfigurationError, InvalidDataError, JoblaneError
from joblane.model.queue import MAX_BYTES, MAX_ENTRIES
from joblane.process.threads import spawn
from joblane.producer.handle import Handle, handle_of

T = TypeVar("T")
_Entry = tuple[int, Prepared]

# How far reading may get ahead of sending.
_MAX_BUFFERED = 2000
_MAX_BUFFERED_BYTES = 32 * MAX_BYTES
_BROKEN = "An earlier job of its FIFO group was not accepted."


class Unsent(NamedTuple):
    """`position` counts the input from 0. `job` is None for an item that was invalid."""

    position: int
    reason: str
    job: Prepared | None


class EnqueueError(JoblaneError):
    """Some jobs were not accepted. Each job given is in `accepted` or in `failed`.

    When a call timed out, the queue may hold a job that is listed as failed.
    """

    def __init__(self, accepted: list[Handle[Any]], failed: list[Unsent], note: str = "") -> None:
        self.accepted = accepted
        self.failed = failed
        text = f"{len(accepted):,} jobs were accepted and {len(failed):,} were not"
        if failed:
            places = ", ".join(str(each.position) for each in failed[:10])
            text += f" (at {places}{', ...' * (len(failed) > 10)}). The first: {failed[0].reason}"
        super().__init__(f"{text}{note}")


def as_prepared(job: object) -> Prepared:
    if not isinstance(job, Prepared):
        raise InvalidDataError(
            f"Each item comes from job.prepare(...), unlike {type(job).__name__}."
        )
    return job


def send_many(
    system: System, items: Iterable[T], prepare: Callable[[T], Prepared] = as_prepared
) -> list[Handle[Any]]:
    """Send every item that can be sent. Raise `EnqueueError` unless that is all of them."""
    sender = _Sender(system)
    cause: Exception | None = None
    note = ""
    try:
        for position, item in enumerate(items):
            try:
                job = prepare(item)
            except InvalidDataError as error:
                cause = cause or error
                sender.refuse(position, error)
            else:
                sender.add(position, job)
    except Exception as error:
        cause, note = error, f" The input then raised {type(error).__name__}, and was not read on."
    sender.drain()
    accepted = [handle for handle in sender.handles if handle]
    if isinstance(sender.outage, ConfigurationError) and not accepted:
        raise sender.outage
    if sender.failed or cause:
        failed = sorted(sender.failed, key=lambda unsent: unsent.position)
        raise EnqueueError(accepted, failed, note) from cause or sender.outage
    return accepted


class _Sender:
    """A FIFO group has one message under way at a time: in a batch, SQS can refuse one entry
    and accept the next, and no resend could put them back in order."""

    def __init__(self, system: System) -> None:
        self._system = system
        self._width = system.backend.width
        self.handles: list[Handle[Any] | None] = []
        self.failed: list[Unsent] = []
        self.outage: Exception | None = None
        self._ready: dict[Address, deque[_Entry]] = {}
        self._behind: dict[object, deque[_Entry]] = {}
        self._broken: set[object] = set()
        #: Whether an item was invalid. Its FIFO group is unknown, so none may go on.
        self._gap = False
        self._answers: SimpleQueue[tuple[list[_Entry], list[Exception | None]]] = SimpleQueue()
        self._calls = self._buffered = self._bytes = 0

    def refuse(self, position: int, error: Exception) -> None:
        self.handles.append(None)
        self.failed.append(Unsent(position, str(error), None))
        self._gap = True

    def add(self, position: int, job: Prepared) -> None:
        self.handles.append(None)
        self._buffered += 1
        self._bytes += job.outgoing.size
        group = _group(job)
        if group in self._broken or (group and self._gap):
            self._end((position, job), _BROKEN)
        elif group in self._behind:
            self._behind[group].append((position, job))
        else:
            if group:
                self._behind[group] = deque()
            self._offer((position, job))
        while not self._answers.empty():
            self._collect()
        self._dispatch(MAX_ENTRIES)
        while self._buffered > _MAX_BUFFERED or self._bytes > _MAX_BUFFERED_BYTES:
            self._advance()

    def drain(self) -> None:
        while self._buffered:
            self._advance()

    def _advance(self) -> None:
        self._dispatch(1)
        self._collect()

    def _offer(self, entry: _Entry) -> None:
        self._ready.setdefault(entry[1].to, deque()).append(entry)

    def _dispatch(self, fewest: int) -> None:
        for to, ready in self._ready.items():
            while len(ready) >= fewest and self._calls < self._width:
                batch = [ready.popleft()]
                room = MAX_BYTES - batch[0][1].outgoing.size
                while ready and len(batch) < MAX_ENTRIES and ready[0][1].outgoing.size <= room:
                    room -= ready[0][1].outgoing.size
                    batch.append(ready.popleft())
                self._calls += 1
                if self._width > 1:
                    spawn(self._send, to, batch)
                else:
                    self._send(to, batch)

    def _send(self, to: Address, batch: list[_Entry]) -> None:
        errors: list[Exception | None] = [self.outage] * len(batch)
        if not errors[0]:
            errors = send_now(self._system, to, [job for _, job in batch])
            for error in errors:
                if error and not isinstance(error, RefusedError):
                    self.outage = error
        self._answers.put((batch, errors))

    def _collect(self) -> None:
        batch, errors = self._answers.get()
        self._calls -= 1
        for entry, error in zip(batch, errors, strict=True):
            self._end(entry, str(error) if error else None)
            if group := _group(entry[1]):
                self._release(group, error is not None)

    def _release(self, group: object, broken: bool) -> None:
        behind = self._behind.pop(group)
        if broken:
            self._broken.add(group)
            for entry in behind:
                self._end(entry, _BROKEN)
        elif behind:
            self._behind[group] = behind
            self._offer(behind.popleft())

    def _end(self, entry: _Entry, problem: str | None) -> None:
        position, job = entry
        self._buffered -= 1
        self._bytes -= job.outgoing.size
        if problem is None:
            self.handles[position] = handle_of(self._system, job)
        else:
            self.failed.append(Unsent(position, problem, job))


def _group(job: Prepared) -> object:
    return (job.to, job.outgoing.group) if job.to.queue.fifo else None
