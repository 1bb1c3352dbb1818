"""Telling listeners. Nothing that they do changes an outcome."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from math import inf
from time import monotonic
from typing import Any

from joblane.core.outcome import Finished, Outcome, Snoozed, delay_of, error_of
from joblane.core.ports import answer_by
from joblane.core.run import Run
from joblane.core.telemetry import Event
from joblane.process.deadline import Bounds, Watch, watchdog
from joblane.process.lazy import load_loop

_MARGIN = 0.05


def event_of(run: Run, outcome: Outcome | None) -> Event:
    """With no outcome, the run is being taken."""
    job = (run.name, run.id, run.attempts.number, run.fields.get("headers") or {})
    if outcome is None:
        return Event("taken", *job)
    output = outcome.output if isinstance(outcome, Finished) else None
    output = outcome.state if isinstance(outcome, Snoozed) else output
    why = (error_of(outcome), delay_of(outcome), getattr(outcome, "reason", ""))
    return Event(outcome.kind, *job, output, *why, run.duration)


def is_heard(run: Run, kind: str) -> bool:
    return bool(_listeners(run, kind))


def notify(run: Run, outcome: Outcome | None) -> None:
    if not (listeners := _listeners(run, outcome.kind if outcome else "taken")):
        return
    event, (ceiling, grace, *_) = event_of(run, outcome), run.watch.bounds
    for listener in listeners:
        watch = Watch()
        watch.bounds = Bounds(ceiling, grace)
        watch.deadline = min(ceiling + grace, (answer_by.get() or inf) - _MARGIN)
        try:
            if monotonic() < watch.deadline:
                watchdog.call(watch, _listen, listener, event, watch, run)
        except BaseException as error:
            run.fault("a listener failed", error)
        run.watch.interrupted |= watch.interrupted


def _listeners(run: Run, kind: str) -> list[Callable[[Event], Any]]:
    registry = run.system.registry
    hooks = registry.hooks(registry.listeners, run.name) if registry.listeners else ()
    return [hook.function for hook in hooks if hook.event == kind]


def _listen(listener: Callable[[Event], Any], event: Event, watch: Watch, run: Run) -> None:
    if inspect.isawaitable(result := listener(event)):
        load_loop().run(result, watch, run.system.loop)
