"""Turning a call into a message, and getting the queue to accept it."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from joblane.declarations.errors import BackendError, InvalidDataError, JoblaneError
from joblane.declarations.message import Content, Message, digest, encode, message_for, new_id
from joblane.declarations.parts import holds, is_secret, unset_in
from joblane.declarations.queue import MAX_DELAY, Queue
from joblane.declarations.spec import JobSpec
from joblane.execution.observing import tracing
from joblane.execution.ports import Address, Outgoing, Rejection
from joblane.execution.producing.handle import Handle
from joblane.execution.producing.options import Options, channel_name, delay_of
from joblane.execution.run import current
from joblane.execution.runtime import Runtime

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

    def __init__(self, runtime: Runtime, jobs: list[Prepared] | None) -> None:
        self.runtime = runtime
        self.jobs = jobs
        self.senders: list[Callable[[], None]] = []
        #: The block that this one is in, which may be another router's.
        self.outer: Held | None = None


holding: ContextVar[Held | None] = ContextVar("holding", default=None)


def held(runtime: Runtime) -> list[Prepared] | None:
    block = _open_block(runtime)
    return block.jobs if block else None


def when_released(runtime: Runtime, send: Callable[[], None]) -> None:
    """Call a function that enqueues: now, or if the block that holds jobs back ends well."""
    if block := _open_block(runtime):
        block.senders.append(send)
    else:
        send()


def _open_block(runtime: Runtime) -> Held | None:
    block = holding.get()
    while block and (block.runtime is not runtime or block.jobs is None):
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
    runtime: Runtime,
    spec: JobSpec,
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
    options: Options,
) -> Prepared:
    content = spec.signature.write(args, kwargs, options.get("headers"))
    return prepare(runtime, runtime.registry.queues[spec.queue], spec.name, content, options)


def prepare_named(
    runtime: Runtime, name: str, data: Any, queue: str | None, options: Options
) -> Prepared:
    registry = runtime.registry
    if queue is not None and name not in registry.names:
        return prepare(runtime, registry.queue(queue), name, _undeclared(name, data), options)
    spec = registry.find(name)
    if spec.signature.takes_decimals:
        data, _ = spec.signature.spell_out(data, None)
    content = spec.signature.write((), spec.signature.arguments(data, options.get("headers") or {}))
    return prepare(runtime, registry.queue(queue or spec.queue), spec.name, content, options)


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
    runtime: Runtime,
    queue: Queue,
    job: str,
    content: Content,
    options: Options,
) -> Prepared:
    delay = delay_of(job, queue, options, runtime.clock.now()) if options else 0
    message = message_for(job, options.get("key") or new_id(), content)
    if headers := options.get("headers"):
        message["headers"] = {**headers, **content.get("headers", {})}
    if (spec := runtime.registry.names.get(job)) and spec.track:
        message["track"] = True
        if options.get("key"):
            message["ticket"] = new_id()
    if options:
        _add_followers(runtime, message, options)
    if trace := tracing.outgoing(parent := current.get()):
        message["trace"] = trace
    if parent:
        message["hops"] = (parent.message.get("hops") or 0) + 1
    return pack(runtime, Address(queue), message, delay, options.get("group"))


def _add_followers(runtime: Runtime, message: Any, options: Options) -> None:
    if channel := channel_name(options):
        message["channel"] = channel
    if options.get("then") or options.get("on_error"):
        from joblane.execution.results.chains import links

        message |= links(runtime, options)


def as_prepared(job: object) -> Prepared:
    if not isinstance(job, Prepared):
        raise InvalidDataError(
            f"Each item comes from job.prepare(...), unlike {type(job).__name__}."
        )
    return job


def deliver_jobs(runtime: Runtime, to: Address, jobs: Sequence[Prepared]) -> dict[int, Rejection]:
    """Send one batch of new jobs, with a record for each that is tracked."""
    retractions: dict[int, Callable[[], None]] = {}
    rejected = None
    try:
        for index, job in enumerate(jobs):
            if job.message.get("track"):
                from joblane.execution.results import tracking

                retractions[index] = tracking.announce(runtime, job)
        rejected = deliver(runtime, to, [job.outgoing for job in jobs])
    finally:
        with contextlib.suppress(JoblaneError):  # The caller hears of the send, which matters more.
            for index, retract in retractions.items():
                if rejected is None or index in rejected:
                    retract()
    return rejected


def pack(
    runtime: Runtime, to: Address, message: Message, delay: float = 0, group: str | None = None
) -> Prepared:
    dedup = None
    if delay > MAX_DELAY or (delay and to.queue.fifo):
        # The backend may bring it early, and `decode` then sends it on.
        message["due"] = runtime.clock.now() + delay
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


def send(runtime: Runtime, job: Prepared) -> Handle[Any]:
    if (waiting := held(runtime)) is not None:
        waiting.append(job)
        return handle_of(runtime, job)
    try:
        for rejection in deliver_jobs(runtime, job.to, [job]).values():
            raise BackendError(rejection.reason)
    except BackendError as error:
        raise EnqueueError([], [Unsent(0, str(error), job)]) from error
    return handle_of(runtime, job)


def handle_of(runtime: Runtime, job: Prepared) -> Handle[Any]:
    return Handle(runtime, job.message["job"], job.message["id"])


def deliver_one(runtime: Runtime, to: Address, message: Outgoing) -> None:
    for rejection in deliver(runtime, to, [message]).values():
        raise BackendError(rejection.reason)


def deliver(runtime: Runtime, to: Address, messages: Sequence[Outgoing]) -> dict[int, Rejection]:
    """Send one batch, retrying the entries that fail. Return those that never get in."""
    backend = runtime.backend
    rejected = backend.send(to, messages)
    for tries in range(1, _TRIES):
        again = [index for index, rejection in rejected.items() if rejection.retryable]
        if not again:
            break
        runtime.clock.sleep(0.025 * 2**tries * (1 + runtime.chance()))
        try:
            still = backend.send(to, [messages[index] for index in again])
        except JoblaneError:
            break  # The other entries are in, and the caller must hear so.
        for place, index in enumerate(again):
            del rejected[index]
            if place in still:
                rejected[index] = still[place]
    return rejected
