"""The types of `@router.job`. Nothing here runs."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, Unpack, overload

from joblane.context import Context
from joblane.job import Job
from joblane.model.spec import JobOptions

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
Async = Coroutine[Any, Any, R]


class _Performs(Protocol[P, R_co]):
    def perform(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...


class _PerformsWithContext(Protocol[P, R_co]):
    def perform(self, ctx: Context, /, *args: P.args, **kwargs: P.kwargs) -> R_co: ...


class JobDecorator(Protocol):
    """Takes a class or a function, with or without `ctx`, async or not; or options first."""

    @overload
    def __call__(
        self, target: type[_PerformsWithContext[P, Async[R]]], /
    ) -> Job[Callable[..., Any], P, R]: ...
    @overload
    def __call__(
        self, target: type[_PerformsWithContext[P, R]], /
    ) -> Job[Callable[..., Any], P, R]: ...
    @overload
    def __call__(
        self, target: type[_Performs[P, Async[R]]], /
    ) -> Job[Callable[..., Any], P, R]: ...
    @overload
    def __call__(self, target: type[_Performs[P, R]], /) -> Job[Callable[..., Any], P, R]: ...
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, target: Callable[Concatenate[Context, P], Async[R]], /
    ) -> Job[Callable[Concatenate[Context, P], Async[R]], P, R]: ...
    @overload
    def __call__(
        self, target: Callable[Concatenate[Context, P], R], /
    ) -> Job[Callable[Concatenate[Context, P], R], P, R]: ...
    @overload
    def __call__(self, target: Callable[P, Async[R]], /) -> Job[Callable[P, Async[R]], P, R]: ...
    @overload
    def __call__(self, target: Callable[P, R], /) -> Job[Callable[P, R], P, R]: ...
    @overload
    def __call__(self, name: str | None = None, **options: Unpack[JobOptions]) -> JobDecorator: ...
