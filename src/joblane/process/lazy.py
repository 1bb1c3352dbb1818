"""asyncio and the event loop, which cost a cold start 15 ms and are loaded only for async code."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

if TYPE_CHECKING:
    from joblane.process.loop import ProcessLoop

P = ParamSpec("P")
T = TypeVar("T")


def load_asyncio() -> Any:
    import asyncio

    return asyncio


@cache
def load_loop() -> ProcessLoop:
    from joblane.process.loop import process_loop

    return process_loop


async def in_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    result: T = await load_asyncio().to_thread(function, *args, **kwargs)
    return result
