"""The sandbox: a router on in-memory queues, under a fake clock."""

from __future__ import annotations

import contextlib
import logging
import math
import random
import time
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any, NoReturn, Self

from pydantic_core import to_jsonable_python

from joblane.backends.sqlite import SqliteBackend
from joblane.context import Context
from joblane.core import letters
from joblane.core.decode import Decoder
from joblane.core.delivery import Delivery
from joblane.core.feature import Feature
from joblane.core.outcome import Finished, Outcome, Snoozed, error_of
from joblane.core.ports import KEPT, Address, Record
from joblane.core.produce import pack, send
from joblane.core.run import Run, current
from joblane.core.system import System
from joblane.core.telemetry import Event, Telemetry
from joblane.errors import JoblaneError
from joblane.job import Job
from joblane.model.message import Envelope, Fields, new_id
from joblane.model.signature import Signature
from joblane.model.spec import JobSpec
from joblane.process.deadline import Gone
from joblane.producer.enqueue import holding
from joblane.router import Router
from joblane.runners.handler import Handler
from joblane.runners.ticker import Ticker
from joblane.testing.clock import FakeClock
from joblane.testing.events import Body, sqs_event
from joblane.testing.results import Queued, Result
from joblane.units import Duration, count, seconds

JobOrName = str | Job[Any, ..., Any]

_MAX_STEPS = 20_000
_MAX_IDLE = 3600


class _Killed(Gone):
    pass


class _Recorder(Telemetry):
    def __init__(self, logger: Any, results: list[Result]) -> None:
        super().__init__(logger or logging.getLogger("joblane"), line_per_job=True)
        self._results = results

    def report(self, delivery: Delivery, event: Event, outcome: Outcome) -> None:
        data, how = delivery.envelope.fields.get("data"), event[5:9]
        self._results.append(Result(delivery.job, event.id, event.attempt, event.kind, data, *how))
        super().report(delivery, event, outcome)


def _killer(kills: Counter[str], die: Callable[[], NoReturn]) -> type[Feature]:
    class Killer(Feature):
        @classmethod
        def applies(cls, system: System, spec: JobSpec, source: Address | None) -> bool:
            return kills[spec.name] > 0

        @classmethod
        def around(cls, run: Run, ctx: Context, call: Callable[[], Any]) -> Any:
            kills[run.name] -= 1
            try:
                return call()
            finally:
                die()

    return Killer


class Sandbox:
    """While it is entered, the router's jobs go here, and run only when they are asked to.

    The clock starts at `start`, or now. `deliver_twice` delivers each finished job again.
    `stage` turns on the schedules that name it.
    """

    def __init__(
        self,
        router: Router,
        *,
        start: datetime | None = None,
        deliver_twice: bool = False,
        stage: str | None = None,
    ) -> None:
        if start and start.utcoffset() is None:
            raise ValueError("start needs a time zone.")
        self.deliver_twice = deliver_twice
        self.stage = stage
        #: Every run so far.
        self.results: list[Result] = []
        self._router = router
        self._registry = router.system.registry
        self._start = start
        self._idle = 0.0
        self._kills: Counter[str] = Counter()
        self._open: SqliteBackend | None = None

    def __enter__(self) -> Self:
        self._clock = FakeClock(
            self._start.timestamp() if self._start else math.ceil(time.time()), self._wait
        )
        # With no date given, intervals count from now, so that a test's result never varies.
        self._anchor = 0 if self._start else self._clock.time
        self._stack, outside = contextlib.ExitStack(), self._router.system
        self._open = backend = SqliteBackend(":memory:", self._clock)
        self._stack.callback(backend.close)
        inside = self._router.using(
            features=outside.features.plus(_killer(self._kills, self.die)),
            telemetry=_Recorder(outside.telemetry.given_logger, self.results),
            connect=lambda: backend,
            clock=self._clock,
            chance=random.Random(0).random,
            sandboxed=True,
        )
        self._system = self._stack.enter_context(inside)
        self._handler = Handler(self._system)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()
        self._open = None

    @property
    def now(self) -> datetime:
        return datetime.fromtimestamp(self._clock.time, UTC)

    def run(
        self,
        job: JobOrName,
        data: Any = None,
        *,
        headers: Mapping[str, Any] | None = None,
        attempt: int = 1,
    ) -> Result:
        """Deliver one job now, and nothing else. What it enqueues, or its retry, waits."""
        spec = self._registry.find(self._name(job))
        content = _content(spec.signature, {} if data is None else data, headers or {})
        fields = {
            "job": spec.name,
            "id": (id := new_id()),
            **content,
            "headers": to_jsonable_python(headers or {}),
            "runs": count(attempt, "attempt") - 1,
        }
        backend, source = self._backend, Address(self._registry.queues[spec.queue])
        body, known = pack(self._system, source, Envelope(fields)).outgoing.body, len(self.results)
        self._deliver(source, [backend.hand_over(source, body)])
        return next(each for each in self.results[known:] if each.id == id)

    def send(
        self, body: Body, queue: str | None = None, attributes: Mapping[str, str] | None = None
    ) -> None:
        """Put a message in a queue as another system would: text, or JSON values."""
        [record] = sqs_event(body, attributes=attributes)["Records"]
        to = Address(self._registry.queue(queue or self._registry.usual_queue))
        envelope = Envelope({}, record["messageAttributes"], body=record["body"])
        message = pack(self._system, to, envelope, dedup=new_id())
        self._system.drive(send(self._system, message, new=False))

    def drain(self) -> list[Result]:
        """Run all that is due, and all that this makes due, without moving the clock."""
        known = len(self.results)
        sources = [Address(queue) for queue in self._registry.queues.values()]
        while any([self._deliver_next(source) for source in sources]):  # noqa: C419
            pass
        return self.results[known:]

    def advance(self, duration: Duration) -> list[Result]:
        """Move the clock, running retries, delayed jobs and schedules as they fall due."""
        known, clock = len(self.results), self._clock
        end = clock.time + seconds(duration, "duration")
        ticker = Ticker(self._registry.jobs.values(), self.stage, clock.time, self._anchor)
        while True:
            ticker.send_due(self._system)
            self.drain()
            if clock.time >= end:
                return self.results[known:]
            due = [self._backend.next_due(Address(q)) for q in self._registry.queues.values()]
            clock.time = max(clock.time, min(filter(None, (*due, ticker.next, end))))

    def kill(self, job: JobOrName, times: int = 1) -> None:
        """Kill the process as the job's next runs return, before anything records that."""
        self._kills[self._name(job)] += times

    def die(self, *_: object, **__: object) -> NoReturn:
        """Kill the process here. Patch this over something that a job calls."""
        if run := current.get():
            data = run.fields.get("data")
            self.results.append(Result(run.name, run.id, run.attempts.number, "killed", data))
        raise _Killed

    def enqueued(self, job: JobOrName | None = None) -> list[Queued]:
        """Return the jobs that are waiting, whether or not they are due."""
        return self._list(job, dead=False)

    def dead(self, job: JobOrName | None = None) -> list[Queued]:
        return self._list(job, dead=True)

    def assert_enqueued(self, job: JobOrName, data: Mapping[str, Any] | None = None) -> None:
        """Assert that the job is waiting, with at least these keys and values in its data."""
        __tracebackhide__ = True
        self._expect_waiting(job, data, True)

    def assert_not_enqueued(self, job: JobOrName, data: Mapping[str, Any] | None = None) -> None:
        __tracebackhide__ = True
        self._expect_waiting(job, data, False)

    @property
    def _backend(self) -> SqliteBackend:
        if self._open is None:
            raise JoblaneError("Enter the sandbox first: with Sandbox(router) as sandbox.")
        return self._open

    def _name(self, job: JobOrName) -> str:
        # A Django task's job is named by its path.
        name = job if isinstance(job, str) else getattr(job, "module_path", job.name)
        return self._registry.find(name).name

    def _wait(self, seconds: float) -> None:
        """Run jobs for a test that is waiting, unless it would wait for ever."""
        self._idle = 0 if self.advance(seconds) else self._idle + seconds
        if self._idle > _MAX_IDLE:
            self._idle = 0
            if not self.enqueued():
                raise JoblaneError(
                    "Nothing is queued, so this wait would never end; give a timeout."
                )

    def _deliver_next(self, source: Address) -> bool:
        records = self._backend.receive(source, source.queue.batch_size)
        if records:
            self._deliver(source, records)
        return bool(records)

    def _deliver(self, source: Address, records: list[Record], again: bool = True) -> None:
        held = holding.set(None)  # The test's own hold is not its jobs'.
        try:
            batch = self._handler.run_records(records, source=source, concurrency=1)
        except _Killed:
            return
        finally:
            holding.reset(held)
        batch.delete_acknowledged()
        finished = []
        for run in batch.runs:
            outcome = run.outcome
            if outcome and isinstance(error := error_of(outcome), KeyboardInterrupt):
                raise error
            if isinstance(outcome, Snoozed) and run.step > _MAX_STEPS and not outcome.delay:
                raise JoblaneError(
                    f"Job {run.name!r} has snoozed {_MAX_STEPS:,} times; is it stuck?"
                )
            if isinstance(outcome, Finished):
                finished.append(run.delivery.record)
        if finished and again and self.deliver_twice:
            self._deliver(source, finished, again=False)

    def _list(self, job: JobOrName | None, dead: bool) -> list[Queued]:
        backend = self._backend
        waiting = [
            (run.fields, _queued(run.delivery, dead))
            for queue in self._registry.queues.values()
            for run in map(
                Decoder(self._system, Address(queue)), backend.peek(Address(queue, dead))
            )
        ]
        kept = [] if dead else backend.store.starting(KEPT)
        for fields in filter(None, (item.get("fields") for item in kept)):
            name = getattr(self._registry.names.get(fields["job"]), "name", fields["job"])
            queued = Queued(name, fields["id"], fields.get("data"), fields.get("headers") or {})
            waiting.append((fields, queued))
        # A FIFO job is kept until its stand-in has ended, and the two are one job.
        stood_for = {each.id for fields, each in waiting if "stands_for" in fields}
        found = [
            each for fields, each in waiting if "stands_for" in fields or each.id not in stood_for
        ]
        if job is None:
            return found
        # A name that no job has is a mistake, unless a message has it.
        name = job if any(each.name == job for each in found) else self._name(job)
        return [each for each in found if each.name == name]

    def _expect_waiting(self, job: JobOrName, data: Mapping[str, Any] | None, wanted: bool) -> None:
        __tracebackhide__ = True
        part = self._registry.find(self._name(job)).signature.as_json(data or {})
        there = any(_holds(each.data, part) for each in self.enqueued(job))
        if there != wanted:
            waiting = "".join(f"\n  {each.name} {each.data}" for each in self.enqueued()[:50])
            raise AssertionError(
                f"Expected {self._name(job)} {'' if wanted else 'not '}to be enqueued"
                f"{f' with {part}' if part else ''}. Waiting:{waiting or ' nothing'}"
            )


def _content(signature: Signature, data: Any, headers: Mapping[str, Any]) -> Fields:
    """Invalid data is delivered, to show what becomes of it. Data that would change is refused."""
    as_json = {"data": signature.as_json(data)}
    try:
        signature.read({**as_json, "headers": to_jsonable_python(headers)})
    except Exception:
        return as_json
    return signature.carry(data, headers)


def _holds(data: Any, part: Any) -> bool:
    if isinstance(part, dict) and isinstance(data, dict):
        return part.items() <= data.items()
    return part in ({}, data)


def _queued(delivery: Delivery, dead: bool) -> Queued:
    reason, fields = letters.reason(delivery.record), delivery.envelope.fields
    error = f"{reason['error']}: {reason.get('message', '')}" if reason else "received too often"
    return Queued(
        delivery.job,
        reason.get("id") or delivery.id,
        fields.get("data") if fields["job"] else delivery.record["body"],
        fields.get("headers") or {},
        error if dead else None,
        int(reason["attempts"]) if "attempts" in reason else None,
    )
