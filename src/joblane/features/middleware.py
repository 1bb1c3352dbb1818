"""A router's middleware, around the call of each job that it serves."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from joblane.context import Context
from joblane.core.feature import Feature
from joblane.core.ports import Address
from joblane.core.run import Run
from joblane.core.system import System
from joblane.errors import JoblaneError
from joblane.model.spec import JobSpec


class Middleware(Feature):
    @classmethod
    def applies(cls, system: System, spec: JobSpec, source: Address | None) -> bool:
        return bool(system.registry.middleware)

    @classmethod
    def around(cls, run: Run, ctx: Context, call: Callable[[], Any]) -> Any:
        reached = False

        def innermost() -> Any:
            nonlocal reached
            reached = True
            return call()

        wrapped: Callable[[], Any] = innermost
        registry = run.system.registry
        for hook in reversed(registry.hooks(registry.middleware, run.name)):
            wrapped = partial(hook.function, ctx, wrapped)
        output = wrapped()
        if not reached:
            raise JoblaneError(
                f"A middleware returned without running job {run.name!r} by call_next()."
            )
        return output
