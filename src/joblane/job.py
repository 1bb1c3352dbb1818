"""The object that `@router.job` returns: still callable, and a typed producer."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar, Unpack

from joblane.core.polling import in_thread
from joblane.core.produce import Prepared, prepare_call, send
from joblane.core.system import System
from joblane.errors import InvalidDataError
from joblane.model.spec import JobSpec
from joblane.producer.handle import Handle
from joblane.producer.options import Options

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
        return send(self._system(), self._prepare(args, kwargs))

    def enqueue_many(self, calls: Iterable[Mapping[str, Any]]) -> list[Handle[R]]:
        """Enqueue one job for each mapping of arguments, or raise `EnqueueError`."""
        from joblane.producer.bulk import send_many

        self._check_many(calls)
        return send_many(self._system(), calls, self._prepare_item)

    async def aenqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> Handle[R]:
        return await in_thread(self.enqueue, *args, **kwargs)

    async def aenqueue_many(self, calls: Iterable[Mapping[str, Any]]) -> list[Handle[R]]:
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
        return prepare_call(self._system(), self._spec, args, kwargs, self.delivery)
