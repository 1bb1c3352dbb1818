"""Making many jobs' calls to the backend in one round trip.

A step is a coroutine that awaits only what this module gives. `drive` takes steps forward in
rounds: each goes as far as its next call, and then all those calls are made at once. No event
loop is involved.
"""

from __future__ import annotations

import threading
import types
from collections.abc import Awaitable, Callable, Generator, Hashable, Iterable, Sequence
from contextvars import copy_context
from typing import Any, Generic, Self, TypeVar

from joblane.core.ports import Backend
from joblane.process.threads import each

T = TypeVar("T")
Step = Awaitable[T]

#: How many steps may be behind the running job. Each may hold a message of 1 MiB.
BACKLOG = 128
_FOREIGN = "A step may await only the table, `send` and joblane.core.calls."


class Call(Generic[T]):
    """Awaiting it gives the function's result, or raises its error."""

    _result: T
    _error: Exception | None = None
    #: What the call reads or writes, if its order among one round's calls on that matters.
    subject: Hashable = None

    def __init__(self, function: Callable[..., T], *args: Any) -> None:
        self._function = function
        self._args = args

    def __await__(self) -> Generator[list[Call[Any]], None, T]:
        yield [self]
        if self._error:
            raise self._error.with_traceback(
                None
            )  # Or it would grow with each step that shares it.
        return self._result

    def on(self, subject: Hashable) -> Self:
        self.subject = subject
        return self

    @property
    def key(self) -> Hashable:
        """Calls with one key are made as one."""
        return self

    def make(self, alike: Sequence[Call[T]]) -> None:
        try:
            results = self._results(alike)
        except Exception as error:
            results = [error] * len(alike)
        for call, result in zip(alike, results, strict=True):
            if isinstance(result, Exception):
                call._error = result
            else:
                call._result = result

    def _results(self, alike: Sequence[Call[T]]) -> Sequence[T | Exception]:
        return [self._function(*self._args)] * len(alike)


class Shared(Call[T]):
    """A call that is made once for all the steps that ask for it in one round."""

    @property
    def key(self) -> Hashable:
        return self._function, self._args


class Merged(Shared[T]):
    """`function(*args, items)` gets one round's items, and returns a result or error for each."""

    def __init__(
        self, function: Callable[..., Sequence[T | Exception]], *args: Any, item: object
    ) -> None:
        self._merging, self._item = function, item
        untyped: Any = function
        super().__init__(untyped, *args)

    def _results(self, alike: Sequence[Any]) -> Sequence[T | Exception]:
        return self._merging(*self._args, [call._item for call in alike])


@types.coroutine
def _in_rounds(steps: list[Step[Any]]) -> Generator[list[Call[Any]], None, list[Any]]:
    results: list[Any] = [None] * len(steps)
    left = {index: step.__await__() for index, step in enumerate(steps)}
    while left:
        calls = []
        for index, step in [*left.items()]:
            try:
                asked = step.send(None)
                while not isinstance(asked, list):
                    asked = step.throw(TypeError(_FOREIGN))
                calls += asked
                continue
            except StopIteration as end:
                results[index] = end.value
            except Exception as error:
                results[index] = error
            del left[index]
        if calls:
            yield calls
    return results


async def attempt_all(steps: Iterable[Step[T]]) -> list[T | Exception]:
    """Take steps side by side, and return the result or the error of each."""
    return await _in_rounds([*steps])


async def gather(steps: Iterable[Step[T]]) -> list[T]:
    """Take steps side by side, each to its end. Then return the results, or raise an error."""
    results = await _in_rounds([*steps])
    for result in results:
        if isinstance(result, Exception):
            raise result
    return results


def drive(step: Step[T], connect: Callable[[], Backend | None]) -> T:
    """Take a step to its end, on this thread."""
    rounds = gather([step])
    while True:
        try:
            calls: list[Call[Any]] = rounds.send(None)
        except StopIteration as end:
            result: T = end.value[0]
            return result
        apart: dict[Hashable, dict[Hashable, list[Call[Any]]]] = {}
        for call in calls:
            key = call.key
            apart.setdefault(call.subject or key, {}).setdefault(key, []).append(call)
        backend = connect() if len(apart) > 1 else None
        each(_make_in_order, [*apart.values()], backend.width if backend else 1)


def _make_in_order(calls: dict[Hashable, list[Call[Any]]]) -> None:
    for alike in calls.values():
        alike[0].make(alike)


class Courier:
    """Takes steps in the background, together with those that are posted soon after them."""

    def __init__(self, connect: Callable[[], Backend | None]) -> None:
        self._connect = connect
        # Not that of whoever posts, which may be a job's.
        self._context = copy_context()
        self._lock = threading.Lock()
        self._posted: list[Callable[[], Step[None]]] = []
        #: For each set of steps that is being taken, how many they are.
        self._under_way: dict[threading.Event, int] = {}

    def post(self, step: Callable[[], Step[None]]) -> None:
        """The step must deal with its own errors."""
        with self._lock:
            self._posted.append(step)
            first = len(self._posted) == 1
        if first:
            backend = self._connect()
            backend.soon(self.carry) if backend else self.carry()

    def carry(self) -> None:
        """Take what has been posted, now."""
        if not self._posted:
            return
        done = threading.Event()
        try:
            with self._lock:
                posted, self._posted = self._posted, []
                self._under_way[done] = len(posted)
            self._context.copy().run(drive, gather(step() for step in posted), self._connect)
        finally:
            with self._lock:
                self._under_way.pop(done, None)
            done.set()

    def drain(self) -> None:
        """Return once all that was posted has been done."""
        while self._posted or self._under_way:
            self.carry()
            with self._lock:
                others = [*self._under_way]
            for done in others:
                done.wait()

    def keep_up(self) -> None:
        """Drain, if too much is behind."""
        with self._lock:
            behind = len(self._posted) + sum(self._under_way.values())
        if behind >= BACKLOG:
            self.drain()
