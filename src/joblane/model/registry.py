"""The jobs, queues, middleware and listeners of one router."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from joblane.errors import DeclarationError, UnknownJobError, suggest
from joblane.model.queue import Queue
from joblane.model.spec import JobSpec
from joblane.model.triggers import S3, Sns, Trigger

EVENTS = (
    "taken",
    "finished",
    "retrying",
    "dead",
    "failed",
    "snoozed",
    "handed_off",
    "deferred",
    "skipped",
)
_IMPLICIT = Queue("default")


class Hook(NamedTuple):
    """Middleware, or a listener for `event`. It serves the jobs of `owner`."""

    owner: Registry
    function: Callable[..., Any]
    event: str | None = None


class Registry:
    def __init__(
        self,
        queues: Iterable[Queue] | None,
        settings: Mapping[str, Mapping[str, Any]],
        shutdown_on: tuple[type[BaseException], ...],
    ) -> None:
        self.settings = settings
        self._shutdown_on = shutdown_on
        self.jobs: dict[str, JobSpec] = {}
        #: Jobs by name and by alias.
        self.names: dict[str, JobSpec] = {}
        self.queues: dict[str, Queue] = {}
        self.triggers: list[tuple[Trigger, JobSpec]] = []
        #: The queues that take plain JSON or text.
        self.plain: set[str] = set()
        self.middleware: list[Hook] = []
        self.listeners: list[Hook] = []
        self._parents: list[Registry] = []
        for queue in queues or [_IMPLICIT]:
            if not isinstance(queue, Queue):
                raise DeclarationError(f"Router's queues takes Queue({queue!r}), not {queue!r}.")
            self._add_queue(queue)

    def find(self, name: str) -> JobSpec:
        if name not in self.names:
            raise UnknownJobError(f"No job is named {name[:128]!r}. {suggest(name, self.names)}")
        return self.names[name]

    @property
    def usual_queue(self) -> str:
        """The queue of a job that names none."""
        return next(iter(self.queues)) if len(self.queues) == 1 else "default"

    def queue(self, name: str) -> Queue:
        if name not in self.queues:
            raise DeclarationError(f"No queue is named {name!r}. {suggest(name, self.queues)}")
        return self.queues[name]

    def hooks(self, hooks: list[Hook], job: str) -> list[Hook]:
        """Return those of `hooks` that serve a job, the router's own first."""
        included = [hook for hook in hooks if hook.owner is not self and job in hook.owner.jobs]
        return [hook for hook in hooks if hook.owner is self] + included

    def add(self, spec: JobSpec) -> None:
        spec.queue = spec.queue or self.usual_queue
        if spec.queue not in self.queues:
            raise spec.error(
                f"no queue is named {spec.queue!r}. {suggest(spec.queue, self.queues)} "
                "Name one with queue=, or declare it in Router(queues=[...])"
            )
        for name in (spec.name, *spec.aliases):
            if (other := self.names.get(name, spec)) is not spec:
                raise spec.error(
                    f"the name {name!r} is already taken by "
                    f"{other.target.__module__}.{other.target.__qualname__}; give one another name="
                )
        if spec.triggers and spec.name not in self.jobs:
            self._bind(spec)
        spec.settings = self.settings.get(spec.name, spec.settings)
        spec.shutdown_on += self._shutdown_on
        self.jobs[spec.name] = spec
        self.names.update(dict.fromkeys((spec.name, *spec.aliases), spec))
        for parent in self._parents:
            parent._adopt(spec, self.queues[spec.queue])

    def add_hook(self, hook: Hook) -> None:
        if hook.event is None and inspect.iscoroutinefunction(hook.function):
            raise DeclarationError("Write middleware with def: call_next() runs async jobs too.")
        if hook.event is not None and hook.event not in EVENTS:
            raise DeclarationError(
                f"No event is named {hook.event!r}. {suggest(hook.event, EVENTS)}"
            )
        hooks = self.middleware if hook.event is None else self.listeners
        if hook not in hooks:
            hooks.append(hook)
        for parent in self._parents:
            parent.add_hook(hook)

    def include(self, other: Registry) -> None:
        """Take in another registry's declarations, and those that it gets later."""
        if other is self or other in self._parents:
            raise DeclarationError("A router cannot include itself.")
        for queue in other.queues.values():
            if queue is not _IMPLICIT:
                self._add_queue(queue)
        for spec in other.jobs.values():
            self._adopt(spec, other.queues[spec.queue])
        for hook in (*other.middleware, *other.listeners):
            self.add_hook(hook)
        other._parents.append(self)

    def _bind(self, spec: JobSpec) -> None:
        for trigger in spec.triggers:
            if isinstance(trigger, S3) and self.queues[spec.queue].fifo:
                raise spec.error("S3 cannot notify a FIFO queue; use a standard one")
            for other, rival in self.triggers:
                alike: Any = other if type(other) is type(trigger) else None
                if alike and rival.queue == spec.queue and trigger.overlaps(alike):
                    raise spec.error(
                        f"job {rival.name!r} takes the same events on queue {spec.queue!r}; "
                        "put one of them on another queue"
                    )
            self.triggers.append((trigger, spec))
            if isinstance(trigger, Sns) and trigger.raw:
                self.plain.add(spec.queue)

    def _adopt(self, spec: JobSpec, queue: Queue) -> None:
        self.queues.setdefault(queue.name, queue)
        self.add(spec)

    def _add_queue(self, queue: Queue) -> None:
        for other in self.queues.values():
            clash = other.variable() == queue.variable() and vars(other) != vars(queue)
            if clash and (other is not _IMPLICIT or other.name != queue.name):
                raise DeclarationError(
                    f"Queue {queue.name!r} clashes with queue {other.name!r}. "
                    "Declare it once and share the object, or rename one."
                )
        self.queues[queue.name] = queue
        if queue.default_job or queue.job_field or queue.job_attribute:
            self.plain.add(queue.name)
