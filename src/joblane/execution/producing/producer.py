"""Turning a call into a message, and getting the queue to accept it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from joblane.declarations.errors import BackendError, InvalidDataError, JoblaneError
from joblane.declarations.message import Message, digest, encode, new_id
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


holding: ContextVar[Held | None] = ContextVar("holding", default=None)


def held(runtime: Runtime) -> list[Prepared] | None:
    block = holding.get()
    return block.jobs if block and block.runtime is runtime else None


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
    data, headers = spec.signature.write(args, kwargs, options.get("headers"))
    return prepare(runtime, runtime.registry.queues[spec.queue], spec.name, data, headers, options)


def prepare_named(
    runtime: Runtime, name: str, data: Any, queue: str | None, options: Options
) -> Prepared:
    registry = runtime.registry
    if queue is not None and name not in registry.names:
        return prepare(runtime, registry.queue(queue), name, data, {}, options)
    spec = registry.find(name)
    arguments = spec.signature.arguments(data, options.get("headers") or {})
    data, headers = spec.signature.write((), arguments)
    return prepare(runtime, registry.queue(queue or spec.queue), spec.name, data, headers, options)


def prepare(
    runtime: Runtime,
    queue: Queue,
    job: str,
    data: Any,
    headers: Mapping[str, Any],
    options: Options,
) -> Prepared:
    delay = delay_of(job, queue, options, runtime.clock.now()) if options else 0
    message: Message = {"job": job, "id": options.get("key") or new_id(), "data": data}
    if headers or options.get("headers"):
        message["headers"] = {**(options.get("headers") or {}), **headers}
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


def announce(runtime: Runtime, job: Prepared) -> None:
    if job.message.get("track"):
        from joblane.execution.results import tracking

        tracking.announce(runtime, job)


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
        announce(runtime, job)
        deliver_one(runtime, job.to, job.outgoing)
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
