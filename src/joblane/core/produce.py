"""Turning a call into a message, and getting the queue to accept it.

Every message is built by `pack` and sent by `send`.
"""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python

from joblane.core.calls import Merged, attempt_all
from joblane.core.feature import Feature
from joblane.core.ports import Address, Outgoing, Prepared, Rejection
from joblane.core.run import current
from joblane.core.system import System
from joblane.errors import BackendError, InvalidDataError, JoblaneError, suggest
from joblane.model.fidelity import only_json
from joblane.model.message import Envelope, Fields, check_size, digest, encode, new_id, size_of
from joblane.model.parts import holds, is_secret, unset_in
from joblane.model.queue import LONGEST_DELAY, MAX_BYTES, MAX_DELAY, MAX_ENTRIES, Queue
from joblane.process.threads import each
from joblane.units import Duration, seconds

#: The keywords of `job.options`, as they were given.
Given = Mapping[str, Any]

SEND_OPTIONS = frozenset({"delay", "at", "key", "group", "headers"})
_TRIES = 4
_SQS_TOKEN = re.compile(r"[!-~]{1,128}")


class RefusedError(BackendError):
    """The queue answered, and refused this message."""


def prepare_named(
    system: System, name: str, data: Any, queue: str | None, options: Given
) -> Prepared:
    registry = system.registry
    if queue is not None and name not in registry.names:
        return prepare(system, registry.queue(queue), name, _undeclared(name, data), options)
    spec = registry.find(name)
    if spec.signature.takes_decimals:
        data, _ = spec.signature.spell_out(data, None)
    content = spec.signature.write((), spec.signature.arguments(data, options.get("headers") or {}))
    return prepare(system, registry.queue(queue or spec.queue), spec.name, content, options)


def prepare(system: System, queue: Queue, job: str, content: Fields, options: Given) -> Prepared:
    """Return a new job's message. `content` carries its arguments."""
    delay = delay_of(system, job, queue, options) if options else 0
    fields = {"job": job, "id": options.get("key") or new_id(), **content}
    if headers := options.get("headers"):
        fields["headers"] = {**headers, **content.get("headers", {})}
    if parent := current.get():
        fields["hops"] = (parent.fields.get("hops") or 0) + 1
    fields = with_features(system, fields, options, system.features.senders(options))
    return pack(system, Address(queue), Envelope(fields, {}, options.get("group")), delay)


def with_features(
    system: System, fields: dict[str, Any], options: Given, kinds: Iterable[type[Feature]]
) -> dict[str, Any]:
    """Add what features make of a new message and its options."""
    try:
        for kind in kinds:
            fields |= kind.outgoing(system, fields, options)
    except JoblaneError:
        raise
    except ValueError as error:
        raise _invalid_options(fields["job"], error) from None
    return fields


def pack(
    system: System, to: Address, envelope: Envelope, delay: float = 0, dedup: str | None = None
) -> Prepared:
    """Return a message as the queue takes it. FIFO queues take equal `dedup`s for one message."""
    if delay > MAX_DELAY or (delay and to.queue.fifo):
        # The backend may bring it early, and it is then sent on.
        envelope = envelope.changed(due=system.clock.now() + delay)
    if envelope.body is None and not system.features.format.newer.isdisjoint(envelope.fields):
        envelope = envelope.changed(v=2)
    fields, attributes, group, body = envelope
    if not to.queue.fifo:
        dedup = None
    else:
        delay, group = 0, group or "default"
        dedup = dedup or digest(
            *map(fields.get, ("job", "id", "step", *system.features.identifying))
        )
    if group and not _SQS_TOKEN.fullmatch(group):
        group = digest(group)
    try:
        body, size = encode(fields) if body is None else (body, len(body.encode()))
    except InvalidDataError:
        raise
    except ValueError:
        problem = "it is nested too deeply or holds text that is not Unicode"
        raise InvalidDataError(f"Invalid data for job {fields['job']!r}: {problem}.") from None
    if attributes:
        check_size(fields, size := size + size_of(attributes))
    xray = (fields.get("trace") or {}).get("xray")
    return Prepared(to, envelope, Outgoing(body, size, delay, group, dedup, attributes, xray))


async def send(system: System, job: Prepared, new: bool = True) -> None:
    """Return once the queue has accepted a message. Those of one round share their requests.

    Features hear of a message that is `new`, and not of a copy or a dead letter.
    """
    deliver: Callable[[], Awaitable[None]]
    deliver = partial(Merged, _deliver, system, job.to, item=job.outgoing)
    for kind in system.features.marked(job.envelope.fields) if new else ():
        deliver = partial(kind.sending, system, job, deliver)
    await deliver()


def send_now(system: System, to: Address, jobs: Sequence[Prepared]) -> list[Exception | None]:
    """Send new messages for one queue, and return what went wrong for each."""
    if any(system.features.marked(job.envelope.fields) for job in jobs):
        return system.drive(attempt_all([send(system, job) for job in jobs]))
    return _deliver(system, to, [job.outgoing for job in jobs])


def delay_of(system: System, job: str, queue: Queue, options: Given) -> float:
    """Check the core's options, and return the seconds for which the job must wait."""
    try:
        for name in options.keys() - SEND_OPTIONS - system.features.send_options:
            known = SEND_OPTIONS | system.features.send_options
            raise ValueError(f"unknown option {name!r}. {suggest(name, known)}")
        check_text("key", options.get("key"))
        check_text("group", options.get("group"))
        _check_headers(options.get("headers") or {})
        delay = _delay(options.get("delay"), options.get("at"), system.clock.now())
        if delay and queue.fifo:
            raise ValueError(
                f"FIFO queue {queue.name!r} cannot delay one message, since that would reorder "
                "its group; use a standard queue, or Snooze in the job"
            )
    except (TypeError, ValueError) as error:
        raise _invalid_options(job, error) from None
    return delay


def check_text(option: str, text: object) -> None:
    if text is not None and not (isinstance(text, str) and 0 < len(text) <= 256):
        raise ValueError(f"{option} must be a string of 1 to 256 characters")


def _invalid_options(job: str, error: Exception) -> InvalidDataError:
    return InvalidDataError(f"Invalid options for job {job!r}: {error}")


def _check_headers(headers: Mapping[str, Any]) -> None:
    for name, value in dict(headers).items():
        if not isinstance(name, str):
            raise ValueError("the names of headers must be strings")
        try:
            only_json(value)
        except ValueError as error:
            why = f"header {name!r} takes JSON values, and {error}"
            raise ValueError(f"{why}; convert it, or pass it as an argument") from None


def _delay(delay: Duration | None, at: datetime | None, now: float) -> float:
    if at is None:
        return seconds(delay or 0, "delay", 0, LONGEST_DELAY)
    if delay is not None:
        raise ValueError("give delay or at, not both")
    if not isinstance(at, datetime) or at.utcoffset() is None:
        raise ValueError("at needs a datetime with a time zone (tzinfo); a naive one is ambiguous")
    return seconds(max(at.timestamp() - now, 0), "the wait until at", 0, LONGEST_DELAY)


def _undeclared(job: str, data: Any) -> Fields:
    """Another program has the annotations, so the data goes as pydantic writes it."""
    try:
        written = to_jsonable_python(data, bytes_mode="base64")
    except Exception as error:
        raise InvalidDataError(
            f"The data for job {job!r} is not JSON ({type(error).__name__})."
        ) from None
    if holds(data, is_secret):
        raise InvalidDataError(
            f"The data for job {job!r} holds a secret, which would arrive as asterisks. "
            "Pass its get_secret_value(), or declare the job here too."
        )
    return {"data": written, "unset": unset} if (unset := unset_in(data)) else {"data": written}


def _deliver(system: System, to: Address, messages: Sequence[Outgoing]) -> list[Exception | None]:
    """Send messages in as few requests as SQS allows, and return what went wrong for each."""
    errors: list[Exception | None] = [None] * len(messages)
    batches: list[list[int]] = []
    room = 0
    for index, message in enumerate(messages):
        if message.size > room or not batches or len(batches[-1]) == MAX_ENTRIES:
            batches.append([])
            room = MAX_BYTES
        batches[-1].append(index)
        room -= message.size

    def request(batch: list[int]) -> None:
        try:
            for place, rejection in _insist(system, to, [messages[n] for n in batch]).items():
                errors[batch[place]] = RefusedError(rejection.reason)
        except Exception as error:
            for index in batch:
                errors[index] = error

    each(request, batches, system.width if len(batches) > 1 else 1)
    return errors


def _insist(system: System, to: Address, batch: Sequence[Outgoing]) -> dict[int, Rejection]:
    """Send one batch, retrying the entries that fail. Return those that never get in."""
    backend = system.backend
    rejected = backend.send(to, batch)
    for tries in range(1, _TRIES):
        again = [index for index, rejection in rejected.items() if rejection.retryable]
        if not again:
            break
        system.clock.sleep(0.025 * 2**tries * (1 + system.chance()))
        try:
            still = backend.send(to, [batch[index] for index in again])
        except JoblaneError:
            break  # The other entries are in, and the caller must hear so.
        for place, index in enumerate(again):
            del rejected[index]
            if place in still:
                rejected[index] = still[place]
    return rejected
