"""Turning a call into a message, and getting the queue to accept it."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from joblane.core.ports import Address, Outgoing, Rejection
from joblane.core.run import current
from joblane.core.system import System
from joblane.errors import BackendError, InvalidDataError, JoblaneError
from joblane.features import tracing
from joblane.model.message import Content, Message, digest, encode, message_for, new_id
from joblane.model.parts import holds, is_secret, unset_in
from joblane.model.queue import MAX_DELAY, Queue
from joblane.model.spec import JobSpec
from joblane.producer.handle import Handle
from joblane.producer.options import Options, channel_name, delay_of

_TRIES = 4
_SQS_TOKEN = re.compile(r"[!-~]{1,128}")


class Prepared(NamedTuple):
    """A validated job that has not been sent."""

    to: Address
    message: Message
    outgoing: Outgoing

    def __repr__(self) -> str:
        return f"Prepared({self.message['job']!r}, {self.message['id']!r})"


class Held:
    """The jobs that a `router.hold()` block is keeping back, or None once it has ended."""

    def __init__(self, system: System, jobs: list[Prepared] | None) -> None:
        self.system = system
        self.jobs = jobs
        self.senders: list[Callable[[], None]] = []
        #: The block that this one is in, which may be another router's.
        self.outer: Held | None = None


holding: ContextVar[Held | None] = ContextVar("holding", default=None)


def held(system: System) -> list[Prepared] | None:
    block = _open_block(system)
    return block.jobs if block else None


def when_released(system: System, send: Callable[[], None]) -> None:
    """Call a function that enqueues: now, or if the block that holds jobs back ends well."""
    if block := _open_block(system):
        block.senders.append(send)
    else:
        send()


def _open_block(system: System) -> Held | None:
    block = holding.get()
    while block and (block.system is not system or block.jobs is None):
        block = block.outer
    return block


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


def prepare_call(
    system: System,
    spec: JobSpec,
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
    options: Options,
) -> Prepared:
    content = spec.signature.write(args, kwargs, options.get("headers"))
    return prepare(system, system.registry.queues[spec.queue], spec.name, content, options)


def prepare_named(
    system: System, name: str, data: Any, queue: str | None, options: Options
) -> Prepared:
    registry = system.registry
    if queue is not None and name not in registry.names:
        return prepare(system, registry.queue(queue), name, _undeclared(name, data), options)
    spec = registry.find(name)
    if spec.signature.takes_decimals:
        data, _ = spec.signature.spell_out(data, None)
    content = spec.signature.write((), spec.signature.arguments(data, options.get("headers") or {}))
    return prepare(system, registry.queue(queue or spec.queue), spec.name, content, options)


def _undeclared(job: str, data: Any) -> Content:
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


def prepare(
    system: System,
    queue: Queue,
    job: str,
    content: Content,
    options: Options,
) -> Prepared:
    delay = delay_of(job, queue, options, system.clock.now()) if options else 0
    message = message_for(job, options.get("key") or new_id(), content)
    if headers := options.get("headers"):
        message["headers"] = {**headers, **content.get("headers", {})}
    if (spec := system.registry.names.get(job)) and spec.track:
        message["track"] = True
        if options.get("key"):
            message["ticket"] = new_id()
    if options:
        _add_followers(system, message, options)
    if trace := tracing.outgoing(parent := current.get()):
        message["trace"] = trace
    if parent:
        message["hops"] = (parent.message.get("hops") or 0) + 1
    return pack(system, Address(queue), message, delay, options.get("group"))


def _add_followers(system: System, message: Any, options: Options) -> None:
    if channel := channel_name(options):
        message["channel"] = channel
    if options.get("then") or options.get("on_error"):
        from joblane.features.chains import links

        message |= links(system, options)


def as_prepared(job: object) -> Prepared:
    if not isinstance(job, Prepared):
        raise InvalidDataError(
            f"Each item comes from job.prepare(...), unlike {type(job).__name__}."
        )
    return job


def deliver_jobs(system: System, to: Address, jobs: Sequence[Prepared]) -> dict[int, Rejection]:
    """Send one batch of new jobs, with a record for each that is tracked."""
    retractions: dict[int, Callable[[], None]] = {}
    rejected = None
    try:
        for index, job in enumerate(jobs):
            if job.message.get("track"):
                from joblane.features import tracking

                retractions[index] = tracking.announce(system, job)
        rejected = deliver(system, to, [job.outgoing for job in jobs])
    finally:
        with contextlib.suppress(JoblaneError):  # The caller hears of the send, which matters more.
            for index, retract in retractions.items():
                if rejected is None or index in rejected:
                    retract()
    return rejected


def pack(
    system: System, to: Address, message: Message, delay: float = 0, group: str | None = None
) -> Prepared:
    dedup = None
    if delay > MAX_DELAY or (delay and to.queue.fifo):
        # The backend may bring it early, and `decode` then sends it on.
        message["due"] = system.clock.now() + delay
    if to.queue.fifo:
        delay, group = 0, group or "default"
        dedup = digest(message["job"], message["id"], message.get("step"), message.get("member"))
    if group and not _SQS_TOKEN.fullmatch(group):
        group = digest(group)
    try:
        body, size = encode(message)
    except InvalidDataError:
        raise
    except ValueError:
        problem = "it is nested too deeply or holds text that is not Unicode"
        raise InvalidDataError(f"Invalid data for job {message['job']!r}: {problem}.") from None
    xray = (message.get("trace") or {}).get("xray")
    return Prepared(to, message, Outgoing(body, size, delay, group, dedup, None, xray))


def send(system: System, job: Prepared) -> Handle[Any]:
    if (waiting := held(system)) is not None:
        waiting.append(job)
        return handle_of(system, job)
    try:
        for rejection in deliver_jobs(system, job.to, [job]).values():
            raise BackendError(rejection.reason)
    except BackendError as error:
        raise EnqueueError([], [Unsent(0, str(error), job)]) from error
    return handle_of(system, job)


def handle_of(system: System, job: Prepared) -> Handle[Any]:
    return Handle(system, job.message["job"], job.message["id"])


def deliver_one(system: System, to: Address, message: Outgoing) -> None:
    for rejection in deliver(system, to, [message]).values():
        raise BackendError(rejection.reason)


def deliver(system: System, to: Address, messages: Sequence[Outgoing]) -> dict[int, Rejection]:
    """Send one batch, retrying the entries that fail. Return those that never get in."""
    backend = system.backend
    rejected = backend.send(to, messages)
    for tries in range(1, _TRIES):
        again = [index for index, rejection in rejected.items() if rejection.retryable]
        if not again:
            break
        system.clock.sleep(0.025 * 2**tries * (1 + system.chance()))
        try:
            still = backend.send(to, [messages[index] for index in again])
        except JoblaneError:
            break  # The other entries are in, and the caller must hear so.
        for place, index in enumerate(again):
            del rejected[index]
            if place in still:
                rejected[index] = still[place]
    return rejected
