"""Calling the job: its arguments, its wrappers, its output."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from joblane.context import Context
from joblane.core.outcome import Dead, Finished, Outcome
from joblane.core.run import Run, current
from joblane.errors import InvalidDataError, InvalidOutputError, JoblaneError
from joblane.model.spec import JobSpec
from joblane.process.lazy import load_loop

#: The outcome of a job that returned None.
DONE = Finished()
_UNFINISHED = (GeneratorType, AsyncGeneratorType, Awaitable)


def perform(run: Run) -> Outcome:
    """Raises what the job raises. No retry can mend invalid data or output."""
    spec = run.delivery.spec
    assert spec
    current.set(run)
    signature = spec.signature
    try:
        arguments = signature.read(run.delivery.envelope.fields)
    except InvalidDataError as error:
        return Dead(error)
    if run.wrappers:
        ctx = run.system.features.context(run)
        call: Callable[[], Any] = partial(_call, run, spec, ctx, arguments)
        for kind in reversed(run.wrappers):
            call = partial(kind.around, run, ctx, call)
        output = call()
    else:
        output = _call(run, spec, None, arguments)
    for feature in run.features:
        if instead := feature.returned():
            return instead
    try:
        output = signature.output.check(output)
    except InvalidOutputError as error:
        return Dead(error)
    return DONE if output is None else Finished(output)


def _call(run: Run, spec: JobSpec, ctx: Context | None, arguments: dict[str, Any]) -> Any:
    function = spec.target(**spec.settings).perform if spec.is_class else spec.target
    if spec.signature.takes_context:
        output = function(ctx or run.system.features.context(run), **arguments)
    else:
        output = function(**arguments)
    if spec.is_async and isinstance(output, Awaitable):
        output = load_loop().run(output, run.watch, run.system.loop)
    if output is not None and isinstance(output, _UNFINISHED):
        if isinstance(output, CoroutineType):
            output.close()
        raise JoblaneError(
            f"Job {run.name!r} returned a {type(output).__name__} that had not finished. "
            "Await it or iterate over it inside the job."
        )
    return output
