"""Everything that is declared about one job."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from joblane.errors import DeclarationError, suggest
from joblane.model.message import Fields
from joblane.model.retry import DEFAULT_RETRY, Retry
from joblane.model.schedule import Timetable
from joblane.model.signature import Signature
from joblane.model.triggers import Trigger
from joblane.units import exception_types, seconds

_OPTIONS = ("queue", "retry", "timeout", "schedule", "aliases", "on", "shutdown_on")
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:/-]{0,127}")


class JobSpec:
    """A checked declaration. `scope` resolves annotations that name a function's locals.

    `defaults` has the options that features add.
    """

    def __init__(
        self,
        target: Callable[..., Any],
        name: str | None,
        options: Mapping[str, Any],
        defaults: Mapping[str, Any],
        scope: Mapping[str, Any],
    ) -> None:
        self.target = target
        self.name: str = getattr(target, "__name__", "") if name is None else name
        #: What a class job's instances are built with.
        self.settings: Mapping[str, Any] = {}
        #: The options of features.
        self.options = {name: options.get(name, default) for name, default in defaults.items()}
        self.has_options = not options.keys().isdisjoint(defaults)
        #: Each gets the signature once that is known, and may raise `ValueError`.
        self.checks: list[Callable[[Signature], None]] = []
        self._scope = scope
        try:
            self._read_target(target)
            self._read_options(options)
        except ValueError as error:
            raise self.error(error) from None

    def error(self, problem: object) -> DeclarationError:
        text = f"Job {self.name!r}: {problem}"
        return DeclarationError(text if text.endswith((".", "?")) else f"{text}.")

    @cached_property
    def signature(self) -> Signature:
        try:
            signature = Signature(self.name, self._function, self.is_class, self._scope)
            for check in self.checks:
                check(signature)
        except NameError as error:
            raise self.error(f"{error} in its annotations; import it at run time") from None
        except Exception as error:
            raise self.error(error) from None
        return signature

    @property
    def description(self) -> str:
        return inspect.cleandoc(self.target.__doc__ or self._function.__doc__ or "")

    def tick(self, timetable: Timetable, scheduled_at: str) -> Fields:
        """Return the message that one of the job's schedules sends."""
        content = self.signature.write((), self.signature.arguments(timetable.data, {}))
        return {
            "job": self.name,
            **content,
            "schedule": timetable.number,
            "scheduled_at": scheduled_at,
        }

    def _read_target(self, target: Any) -> None:
        self.is_class = isinstance(target, type)
        function: Any = getattr(target, "perform", None) if self.is_class else target
        self._function: Callable[..., Any] = function
        if not (
            inspect.isfunction(inner := inspect.unwrap(self._function)) or inspect.ismethod(inner)
        ):
            raise ValueError("a job is a function, or a class with a perform method")
        if inner.__code__.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR) and (
            inner is self._function
        ):
            raise ValueError("calling a generator runs none of it; remove the yield")
        self.is_async = any(map(inspect.iscoroutinefunction, (self._function, inner)))

    def _read_options(self, options: Mapping[str, Any]) -> None:
        known = {*_OPTIONS, *self.options}
        for option in options.keys() - known:
            raise ValueError(f"unknown option {option!r}. {suggest(option, known)}")
        aliases = options.get("aliases", ())
        self.aliases = (aliases,) if isinstance(aliases, str) else tuple(aliases)
        for name in (self.name, *self.aliases):
            if not isinstance(name, str) or not _NAME.fullmatch(name):
                raise ValueError(f"a name is up to 128 letters, digits and _.:/-, unlike {name!r}")
        self.queue = options.get("queue", "")
        if not isinstance(self.queue, str):
            raise ValueError("queue takes the name of a queue")
        retry, timeout = options.get("retry"), options.get("timeout")
        if not isinstance(retry, Retry | None):
            raise ValueError(f"retry takes Retry(attempts=...), not {retry!r}")
        self.retry = retry.checked() if retry else DEFAULT_RETRY
        self.timeout = None if timeout is None else seconds(timeout, "timeout", 0.001)
        self.shutdown_on = exception_types(options.get("shutdown_on", ()), "shutdown_on")
        self.triggers: list[Trigger] = _one_or_more(options.get("on"))
        for trigger in self.triggers:
            if not isinstance(trigger, Trigger):
                raise ValueError("on takes EventBridge(...), Sns(...) or S3(...), or a list")
            trigger.check()
        schedules = _one_or_more(options.get("schedule"))
        self.timetables = [Timetable(each, number) for number, each in enumerate(schedules, 1)]


def _one_or_more(given: Any) -> list[Any]:
    return list(given) if type(given) in (list, tuple) else [] if given is None else [given]
