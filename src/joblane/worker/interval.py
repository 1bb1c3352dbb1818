"""A source that runs jobs by the clock."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from time import monotonic
from typing import Any, Required, TypedDict

from joblane.errors import DeclarationError, WorkerStoppingError, suggest
from joblane.model.message import Fields, digest
from joblane.router import Router
from joblane.runners.ticker import Ticker
from joblane.units import DAY, Duration, seconds
from joblane.worker.intake import Intake


class Interval(TypedDict, total=False):
    every: Required[Duration]
    data: Any
    immediately: bool


class IntervalSource:
    """Takes each job's interval, or a router, whose own schedules it then runs.

    A job that is still running skips its turn. Runs are not retried. A router's ticks count from
    now, or from `since` in epoch seconds.
    """

    def __init__(
        self, jobs: Mapping[str, Duration | Interval] | Router, *, since: float | None = None
    ) -> None:
        self._since = since
        self._router = jobs if isinstance(jobs, Router) else None
        given = {} if isinstance(jobs, Router) else jobs
        self._intervals = {name: _checked(name, each) for name, each in given.items()}
        self._stopped = threading.Event()
        self._last: dict[object, Future[Any]] = {}

    def start(
        self, handle: Intake, fail: Callable[[BaseException], None], logger: logging.Logger
    ) -> None:
        self._handle, self._logger, self._system = handle, logger, handle.pool.system
        for name, (_, data, _) in self._intervals.items():
            signature = self._system.registry.find(name).signature
            signature.read(signature.carry(data, {}))

        def serve() -> None:
            try:
                self._follow_schedules() if self._router else self._follow_intervals()
            except WorkerStoppingError:
                pass
            except Exception as error:
                fail(error)

        threading.Thread(target=serve, name="joblane-interval", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _follow_intervals(self) -> None:
        start = monotonic()
        due = {name: start + every * (not now) for name, (every, _, now) in self._intervals.items()}
        while due and not self._stopped.wait(max(min(due.values()) - monotonic(), 0)):
            name = min(due, key=due.__getitem__)
            every, data, _ = self._intervals[name]
            if self._is_free(name, name):
                self._last[name] = self._handle(name, data)
            # Turns missed while the process was paused are dropped.
            due[name] += every * ((monotonic() - due[name]) // every + 1)

    def _follow_schedules(self) -> None:
        assert self._router
        clock = self._system.clock
        specs = self._router.registry.jobs.values()
        staged = any(table.stages for spec in specs for table in spec.timetables)
        until = self._since or clock.now()
        ticker = Ticker(specs, self._system.stage if staged else None, until)
        while ticker.next:
            if self._system.witness:
                self._system.witness.ticked(until)
            if self._stopped.wait(min(max(ticker.next - clock.now(), 0), 10)):
                return
            for spec, tick in ticker.due(until := clock.now()):
                turn = (spec.name, tick["schedule"])
                if (
                    spec.options["overlap"] == "allow" or self._is_free(turn, spec.name)
                ) and self._win(tick):
                    self._last[turn] = Future()
                    self._handle.submit(tick, self._last[turn])

    def _is_free(self, turn: object, name: str) -> bool:
        if busy := turn in self._last and not self._last[turn].done():
            fields = {"job": name, "outcome": "skipped", "reason": "the last run has not ended"}
            self._logger.info("job skipped", extra=fields)
        return not busy

    def _win(self, tick: Fields) -> bool:
        """Claim a tick, so that no other replica runs it even if it fails here."""
        try:
            store = self._system.optional_store
            key, expires = (f"tick#{digest(tick)}", "-"), self._system.clock.now() + DAY
            return store is None or store.swap(key, None, {}, expires)[0]
        except Exception as error:
            self._system.telemetry.fault("a tick could not be claimed", error)
            return True  # Its lease still keeps two replicas from running it at once.


def _checked(name: str, given: Duration | Interval) -> tuple[float, Any, bool]:
    interval: Interval = given if isinstance(given, dict) else {"every": given}
    try:
        for key in interval.keys() - Interval.__annotations__.keys():
            raise ValueError(f"unknown option {key!r}. {suggest(key, Interval.__annotations__)}")
        every = seconds(interval.get("every", 0), "every", 0.001)
    except ValueError as error:
        raise DeclarationError(f"IntervalSource, job {name!r}: {error}") from None
    return every, interval.get("data") or {}, interval.get("immediately", False)
