"""Calling the job: its arguments, its middleware, its output."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from joblane.core.run import Run, current
from joblane.errors import InvalidDataError, InvalidOutputError, JoblaneError
from joblane.features import tracing

_LAZY = (GeneratorType, AsyncGeneratorType)


class Unfit(Exception):
    """The job's own data or output is invalid, which no retry can mend."""

    def __init__(self, cause: Exception) -> None:
        self.cause = cause


def perform(run: Run) -> Any:
    if run.problem:
        raise run.problem
    if not tracing.is_on():
        return _validated(run)
    with tracing.span(run):
        return _validated(run)


def _validated(run: Run) -> Any:
    assert run.spec
    current.set(run)
    signature = run.spec.signature
    try:
        arguments = signature.read(run.message)
    except InvalidDataError as error:
        raise Unfit(error) from None
    output = _wrapped(run, arguments) if run.system.registry.middleware else _call(run, arguments)
    try:
        return None if run.token else signature.output.check(output)
    except InvalidOutputError as error:
        raise Unfit(error) from None


def _call(run: Run, arguments: dict[str, Any]) -> Any:
    spec = run.spec
    assert spec
    function = spec.target(**spec.settings).perform if spec.is_class else spec.target
    output = function(run, **arguments) if spec.signature.takes_context else function(**arguments)
    if spec.is_async and isinstance(output, Awaitable):
        from joblane.process.loop import process_loop

        output = process_loop.run(output, run, run.system.loop)
    if output is not None and isinstance(output, (*_LAZY, Awaitable)):
        if isinstance(output, CoroutineType):
            output.close()
        raise JoblaneError(
            f"Job {run.name!r} returned a {type(output).__name__} that had not finished. "
            "Await it or iterate over it inside the job."
        )
    return output


def _wrapped(run: Run, arguments: dict[str, Any]) -> Any:
    reached = False

    def innermost() -> Any:
        nonlocal reached
        reached = True
        return _call(run, arguments)

    call: Callable[[], Any] = innermost
    registry = run.system.registry
    for hook in reversed(registry.hooks(registry.middleware, run.name)):
        call = partial(hook.function, run, call)
    output = call()
    if not reached:
        raise JoblaneError(
            f"A middleware returned without running job {run.name!r} by call_next()."
        )
    return output
