"""The front door: the one place where the core, the features and the backends are wired."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, Unpack, cast

from joblane.backends import FromEnvironment
from joblane.context import Context
from joblane.core.ports import Prepared
from joblane.core.produce import prepare_named
from joblane.core.system import System
from joblane.core.telemetry import Event, Telemetry
from joblane.errors import DeclarationError, InvalidDataError
from joblane.features import FEATURES, groups, handoff, tracking
from joblane.features.chains import Successor
from joblane.features.channels import Channel
from joblane.job import Job
from joblane.model.queue import Queue
from joblane.model.registry import Hook, Registry
from joblane.model.retry import ExceptionTypes
from joblane.model.spec import JobSpec
from joblane.process.lazy import in_thread
from joblane.producer.bulk import as_prepared
from joblane.producer.enqueue import Hold, enqueue, enqueue_many
from joblane.producer.handle import Handle
from joblane.runners.handler import Handler
from joblane.units import count, exception_types

if TYPE_CHECKING:
    from joblane.job import JobDecorator
    from joblane.producer.options import Options

Middleware = TypeVar("Middleware", bound=Callable[[Context, Callable[[], Any]], Any])
Listener = TypeVar("Listener", bound=Callable[[Event], Any])


class Router:
    """Holds jobs and their queues. Alone it has one standard queue, `default`.

    `settings` holds, by job name, the keywords that a class job is built with.
    `logger` is a Powertools or standard logger. An error in `shutdown_on` ends the process once
    the jobs in hand are settled. `max_hops` bounds chains of jobs that enqueue jobs.
    """

    def __init__(
        self,
        queues: Iterable[Queue] | None = None,
        *,
        settings: Mapping[str, Mapping[str, Any]] | None = None,
        logger: Any = None,
        metrics: bool = True,
        shutdown_on: ExceptionTypes = (),
        max_hops: int = 1000,
    ) -> None:
        try:
            hops, fatal = count(max_hops, "max_hops"), exception_types(shutdown_on, "shutdown_on")
        except ValueError as error:
            raise DeclarationError(f"Router: {error}.") from None
        self.registry = Registry(queues, settings or {}, fatal)
        system = System(
            self.registry, FEATURES, Telemetry(logger, metrics), FromEnvironment(), hops
        )
        #: The last is the one in use.
        self._handlers = [Handler(system)]
        self._parent: Router | None = None

    @property
    def job(self) -> JobDecorator:
        """Declare a job: `@router.job`, or `@router.job("Name", queue=..., retry=...)`."""
        return cast("JobDecorator", self._declare)

    def handler(self, event: Any, context: Any = None) -> dict[str, Any]:
        """The Lambda handler: takes an SQS batch, one job, or a scheduled event."""
        return self._handlers[-1](event, context)

    def include(self, other: Router) -> None:
        """Serve another router's jobs. Its middleware and listeners stay with those jobs."""
        self.registry.include(other.registry)
        other._parent = self

    def middleware(self, function: Middleware) -> Middleware:
        """Wrap every call in `function(ctx, call_next)`, which returns `call_next()`."""
        self.registry.add_hook(Hook(self.registry, function))
        return function

    def on(self, event: str) -> Callable[[Listener], Listener]:
        """Call a function with an `Event` whenever a job is taken, finished, dead and so on."""

        def listen(function: Listener) -> Listener:
            self.registry.add_hook(Hook(self.registry, function, event))
            return function

        return listen

    def prepare(
        self, name: str, data: Any = None, *, queue: str | None = None, **options: Unpack[Options]
    ) -> Prepared:
        """Validate a job by name and return it unsent. See `enqueue`."""
        return prepare_named(self.system, name, {} if data is None else data, queue, options)

    def enqueue(
        self, name: str, data: Any = None, *, queue: str | None = None, **options: Unpack[Options]
    ) -> Handle[Any]:
        """Enqueue a job by name. With `queue`, it may be one that another program declares."""
        return enqueue(self.system, self.prepare(name, data, queue=queue, **options))

    def enqueue_many(
        self, jobs: Iterable[Prepared] | str, data: Iterable[Mapping[str, Any]] = ()
    ) -> list[Handle[Any]]:
        """Enqueue prepared jobs of any kind, or the named job once for each item of `data`."""
        if isinstance(jobs, str):
            self.system.registry.find(jobs)
            if isinstance(data, Mapping | str | bytes):
                raise InvalidDataError(
                    f"enqueue_many takes a list with each job's data, not a {type(data).__name__}. "
                    "For one job, use enqueue."
                )
            return enqueue_many(self.system, data, functools.partial(self.prepare, jobs))
        return enqueue_many(self.system, jobs)

    async def aenqueue(
        self, name: str, data: Any = None, *, queue: str | None = None, **options: Unpack[Options]
    ) -> Handle[Any]:
        """Like `enqueue`, for async code."""
        return await in_thread(self.enqueue, name, data, queue=queue, **options)

    async def aenqueue_many(
        self, jobs: Iterable[Prepared] | str, data: Iterable[Mapping[str, Any]] = ()
    ) -> list[Handle[Any]]:
        """Like `enqueue_many`, for async code."""
        return await in_thread(self.enqueue_many, jobs, data)

    def hold(self) -> Hold:
        """Return a block, for `with` or `async with`, whose enqueues are sent only if it ends
        without an exception. Put it around a transaction."""
        return Hold(lambda: self.system)

    def handle(self, id: str, job: str | None = None) -> Handle[Any]:
        """Find a tracked job by its id. `job` tells apart jobs that share a key."""
        return Handle(self.system, job or tracking.job_with(self.system, id), id)

    def channel(self, name: str) -> Channel:
        """Open the streams that jobs enqueued with `options(channel=name)` write to."""
        return Channel(lambda: self.system, name)

    def group(
        self,
        jobs: Iterable[Prepared],
        *,
        then: Successor | str | None = None,
        data: Mapping[str, Any] | None = None,
        key: str | None = None,
    ) -> groups.Group:
        """Enqueue jobs, and run `then` once when all have ended, with `data`, `done` and `dead`.

        Starting a group again with the same `key` joins the first, so it is safe to retry.
        """
        members = list(map(as_prepared, jobs))
        group, sent = groups.start(self.system, members, then, data or {}, key)
        enqueue_many(self.system, sent)
        return group

    def complete(self, token: str, output: Any = None) -> None:
        """Finish a job that was handed off."""
        handoff.complete(self.system, token, output)

    def fail(self, token: str, error: Exception | str) -> None:
        """Fail a job that was handed off, as if it had raised `error`."""
        handoff.fail(self.system, token, error)

    @property
    def system(self) -> System:
        """For Joblane's own tools. An included router uses that of the one that includes it."""
        return self._parent.system if self._parent else self._handlers[-1].system

    @contextlib.contextmanager
    def using(self, **collaborators: Any) -> Iterator[System]:
        """For Joblane's own tools: have other fields of `System` for as long as a block lasts."""
        if self._parent:
            with self._parent.using(**collaborators) as system:
                yield system
            return
        handler = Handler(dataclasses.replace(self.system, **collaborators))
        self._handlers.append(handler)
        try:
            yield handler.system
        finally:
            self._handlers.remove(handler)

    def _declare(self, target: Any = None, /, name: str | None = None, **options: Any) -> Any:
        if target is None or isinstance(target, str):
            return functools.partial(
                self._declare, name=name if target is None else target, **options
            )
        # Annotations that are strings may name the locals of the function that declares the job.
        scope = (
            dict(sys._getframe(1).f_locals)
            if "<locals>" in getattr(target, "__qualname__", "")
            else {}
        )
        features = self.system.features
        spec = JobSpec(target, name, options, features.options, scope)
        try:
            for kind in features.kinds:
                kind.declare(spec)
        except ValueError as error:
            raise spec.error(error) from None
        self.registry.add(spec)
        return Job(spec, lambda: self.system)
