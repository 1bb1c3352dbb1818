"""The types of `@router.job`, and what it returns: still callable, and a typed producer."""

from __future__ import annotations

import functools
from collections.abc import Callable, Coroutine, Iterable, Mapping
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Protocol,
    Self,
    TypeVar,
    Unpack,
    overload,
)

from joblane.context import Context
from joblane.core import produce
from joblane.core.ports import Prepared
from joblane.core.system import System
from joblane.errors import InvalidDataError
from joblane.model.spec import JobSpec
from joblane.process.lazy import in_thread
from joblane.producer.enqueue import enqueue, enqueue_many
from joblane.producer.handle import Handle

if TYPE_CHECKING:
    from joblane.producer.options import JobOptions, Options

F = TypeVar("F", bound=Callable[..., Any], covariant=True)
P = ParamSpec("P")
R = TypeVar("R", covariant=True)


class Job(Generic[F, P, R]):
    """`F` is the function as written, `P` its parameters without `ctx`, and `R` its output."""

    def __init__(self, spec: JobSpec, system: Callable[[], System]) -> None:
        functools.update_wrapper(self, spec.target, updated=())
        self.name = spec.name
        self._spec = spec
        self._system = system
        #: The delivery options that `options` has set.
        self.delivery: Options = {}

    if TYPE_CHECKING:

        @property
        def __call__(self) -> F: ...
    else:

        def __call__(self, /, *args, **kwargs):
            return self._spec.target(*args, **kwargs)

    def options(self, **options: Unpack[Options]) -> Self:
        """Return the same job with delivery options, on top of any that it has."""
        job = object.__new__(type(self))
        vars(job).update(vars(self), delivery=self.delivery | options)
        return job

    def prepare(self, /, *args: P.args, **kwargs: P.kwargs) -> Prepared:
        """Validate a call and return it unsent, for `router.enqueue_many` or `router.group`."""
        return self._prepare(args, kwargs)

    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> Handle[R]:
        """Validate a call, and return once the queue has accepted it."""
        return enqueue(self._system(), self._prepare(args, kwargs))

    def enqueue_many(self, calls: Iterable[Mapping[str, Any]]) -> list[Handle[R]]:
        """Enqueue one job for each mapping of arguments, or raise `EnqueueError`."""
        self._check_many(calls)
        return enqueue_many(self._system(), calls, self._prepare_item)

    async def aenqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> Handle[R]:
        """Like `enqueue`, for async code."""
        return await in_thread(self.enqueue, *args, **kwargs)

    async def aenqueue_many(self, calls: Iterable[Mapping[str, Any]]) -> list[Handle[R]]:
        """Like `enqueue_many`, for async code."""
        return await in_thread(self.enqueue_many, calls)

    def __repr__(self) -> str:
        return f"<job {self.name!r}>"

    def _check_many(self, calls: object) -> None:
        if self.delivery.get("key"):
            raise InvalidDataError(
                f"With one key, every {self.name!r} would be the same job. Give each its own: "
                "router.enqueue_many(job.options(key=...).prepare(...) for ...)."
            )
        if isinstance(calls, Mapping):
            raise InvalidDataError("enqueue_many takes several mappings of arguments, not one.")

    def _prepare_item(self, call: Mapping[str, Any]) -> Prepared:
        if not isinstance(call, Mapping):
            raise InvalidDataError(
                f"Each item is a mapping of arguments, not {type(call).__name__}."
            )
        return self._prepare((), call)

    def _prepare(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Prepared:
        system, spec = self._system(), self._spec
        content = spec.signature.write(args, kwargs, self.delivery.get("headers"))
        queue = system.registry.queues[spec.queue]
        return produce.prepare(system, queue, spec.name, content, self.delivery)


if TYPE_CHECKING:
    T = TypeVar("T")
    Async = Coroutine[Any, Any, T]

    class _Performs(Protocol[P, R]):
        def perform(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

    class _PerformsWithContext(Protocol[P, R]):
        def perform(self, ctx: Context, /, *args: P.args, **kwargs: P.kwargs) -> R: ...

    class JobDecorator(Protocol):
        """Takes a class or a function, with or without `ctx`, async or not; or options first."""

        @overload
        def __call__(
            self, target: type[_PerformsWithContext[P, Async[T]]], /
        ) -> Job[Callable[..., Any], P, T]: ...
        @overload
        def __call__(
            self, target: type[_PerformsWithContext[P, T]], /
        ) -> Job[Callable[..., Any], P, T]: ...
        @overload
        def __call__(
            self, target: type[_Performs[P, Async[T]]], /
        ) -> Job[Callable[..., Any], P, T]: ...
        @overload
        def __call__(self, target: type[_Performs[P, T]], /) -> Job[Callable[..., Any], P, T]: ...
        @overload
        def __call__(  # type: ignore[overload-overlap]
            self, target: Callable[Concatenate[Context, P], Async[T]], /
        ) -> Job[Callable[Concatenate[Context, P], Async[T]], P, T]: ...
        @overload
        def __call__(
            self, target: Callable[Concatenate[Context, P], T], /
        ) -> Job[Callable[Concatenate[Context, P], T], P, T]: ...
        @overload
        def __call__(
            self, target: Callable[P, Async[T]], /
        ) -> Job[Callable[P, Async[T]], P, T]: ...
        @overload
        def __call__(self, target: Callable[P, T], /) -> Job[Callable[P, T], P, T]: ...
        @overload
        def __call__(
            self, name: str | None = None, **options: Unpack[JobOptions]
        ) -> JobDecorator: ...
