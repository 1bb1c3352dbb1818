"""A run's way past its limit: a start at once, or a place in line."""

from __future__ import annotations

import contextlib
import inspect
import math
from functools import partial

from joblane.core import receipts
from joblane.core.calls import Call
from joblane.core.feature import Needs
from joblane.core.leases import Lease
from joblane.core.outcome import Dead, Deferred, Finished, Outcome, Skipped, Waiting
from joblane.core.ports import Value
from joblane.core.run import Run
from joblane.errors import InvalidDataError, suggest
from joblane.features.limits import entries
from joblane.features.limits.book import ASLEEP, HERE, Allowance, Book, Limit
from joblane.features.limits.line import Line, joined_at, next_number
from joblane.features.limits.siding import Siding
from joblane.model.message import FLAG, NAME, digest, object_of
from joblane.model.parts import identity
from joblane.model.signature import Signature
from joblane.model.spec import JobSpec

_OVER = "it is over its limit"
#: How long a job that has been called waits in its process, when its turn is near.
_PATIENCE = 1.5
#: For how long a sight of a line is reason enough to join it.
_RECENT = 0.5
#: A job that was called long ago, and finds this many at the front, goes back in line.
_CROWD = 10
_AFTER_A_FAULT = 15


class Slot(Lease):
    """A waiter's `place` names its `line` and its `number` there.

    It is `used` once the job has run, so that a retry goes to the back. It is `kept` on a message
    whose copy is in line already.
    """

    needs = Needs("limit=")
    options = {"limit": None}
    fields = {"place": object_of({"line": NAME, "number": NAME}, {"kept": FLAG, "used": FLAG})}
    newer = ("place",)
    follows_messages = True

    _allowance: Allowance | None = None
    _line: Line | None = None
    _number = ""
    #: Whether the job has been called to the front, or else None while that is not known.
    _called: bool | None = False
    _pause = 0.0
    _refusal: Deferred | None = None
    _is_asleep = False
    _started_at: float | None = None

    @classmethod
    def declare(cls, spec: JobSpec) -> None:
        if (limit := spec.options["limit"]) is None:
            return
        if not isinstance(limit, Limit):
            raise ValueError(f"limit takes Limit(concurrent=... or rate=...), not {limit!r}")
        if limit.concurrent is None and limit.rate is None:
            raise ValueError("a Limit needs concurrent= or rate=")
        if limit.by is None and any(map(callable, limit[:2])):
            raise ValueError("a Limit with a function needs by=, whose value the function gets")
        if any(map(inspect.iscoroutinefunction, limit[:2])):
            raise ValueError("a Limit's function cannot be async")
        concurrent, rate = (None if callable(each) else each for each in limit[:2])
        numbers = Limit(concurrent, rate, limit.per)
        spec.options["limit"] = limit._replace(per=Allowance.of(numbers, None).span)

        def check(signature: Signature) -> None:
            if limit.by is not None and limit.by not in signature.types:
                hint = suggest(limit.by, signature.types)
                raise ValueError(f"Limit's by={limit.by!r} is not a parameter. {hint}")

        spec.checks.append(check)

    @classmethod
    def joins(cls, run: Run) -> bool:
        return "place" in (run.attempts.history or ())

    async def admit(self) -> Outcome | None:
        try:
            name = self._find_allowance()
        except InvalidDataError as error:
            return Dead(error)
        except Exception as error:
            if self._place and not self._place.get("used"):
                raise  # It keeps its place, or an outage would call the whole line up to fail.
            return self.run.attempts.decide(error)
        place = self._place
        if name is None:
            return None
        self._line = line = Line.named(self.system, name)
        self.bid(line.cell)
        waited = place and not place.get("used")
        self._number = place["number"] if place and waited else next_number(self.system.clock)
        self.kept_since = joined_at(self._number) if waited else None
        if place and waited and place["line"] == name:
            if place.get("kept"):  # Only to confirm that: its copy is in line.
                self._refusal = Deferred(_OVER, _AFTER_A_FAULT)
                return self._refusal
            self._called = None
        try:
            await self._ask(line)
        except Exception:
            self._started_at = None  # Its start may not have been written, so none is taken back.
            raise
        if self._started_at is not None and place:
            self.run.courier.post(partial(self._tend_quietly, line))
        return self._refusal

    def hear(self, kind: str, data: object) -> None:
        if kind == "taken" and (place := self._place):
            self.run.attempts.note(place=place | {"used": True})

    async def postpone(self, outcome: Waiting) -> Waiting | None:
        """Keep a waiter's message in the table if it can leave its queue."""
        run, line, source = self.run, self._line, self.run.delivery.source
        if await self._sidetrack(outcome):
            return None
        if not (line and source and self._allowance and outcome is self._refusal):
            return outcome
        place = {"line": line.name, "number": self._number}
        if self._place != place | {"kept": True}:
            run.attempts.note(place=place)
            stays = self._is_asleep or run.delivery.is_ordered
            entry = None if stays else entries.make(run, outcome)
            if entry is None:
                if self._place != place:
                    await run.attempts.remember()
                return outcome
            await line.put(self._number, entry)
        run.attempts.note(place=place | {"kept": True})
        await line.confirm(self._allowance)
        return None

    async def hidden(self) -> None:
        """Say where the message is, now that a call cannot come before its hiding."""
        run, line, allowance = self.run, self._line, self._allowance
        if not (line and allowance and self._refusal and run.wait is self._refusal):
            return
        where, due = receipts.whereabouts(run), self.system.clock.now() + self._refusal.delay

        def note(book: Book) -> bool:
            book.front[self._number] = {"state": ASLEEP, "due": due, "where": where}
            return True

        try:
            if self._is_asleep:
                await line.change(allowance, note)
                await line.tend(allowance)
            else:
                await line.put(self._number, {"id": run.id, "where": where, "until": due})
                await line.confirm(allowance)
        except Exception:
            await receipts.wake(self.system, where, _AFTER_A_FAULT)
            raise

    @staticmethod
    def prolonged(value: Value, owner: str, until: float) -> Value | None:
        if not (held := value.get("holders", {}).get(owner)):
            return None
        return {**value, "holders": {**value["holders"], owner: [held[0], until]}}

    async def release(self, outcome: Outcome) -> None:
        assert self._line
        started, ran = self._started_at, bool(self.run.started)

        def release(book: Book) -> bool:
            held = book.holders.pop(self.owner, None)
            if held and ran:
                book.usual = max(book.now - held[0], 1e-3)
            if started is not None and not ran:
                book.refund(started)
            return bool(held or not ran)

        if not ran or (self._allowance and self._allowance.concurrent):
            await self._line.change(self._allowance, release)

    async def commit(self, outcome: Outcome) -> None:
        await self._hand_on(ended=True)

    async def observe(self, outcome: Outcome) -> None:
        if not isinstance(outcome, Finished | Skipped | Dead):
            await self._hand_on(ended=False)

    async def _hand_on(self, ended: bool) -> None:
        """The line must not depend on a message that is about to go."""
        place, line, spec = self._place, self._line, self.run.delivery.spec
        if line and self._started_at is not None:
            await line.tend(self._allowance)
        elif self.run.started and not self._allowance and (line := self._own_line()):
            await line.cell.look()  # Its process has ended, and its slot has been freed for it.
            await line.tend(self._allowance)
        if not place:
            return
        # A line is let go if a deploy has renamed its job, or changed or removed the limit.
        moved = self._allowance is not None and (line and line.name) != place["line"]
        obsolete = moved or not (spec and self.is_declared(spec))
        if moved or (ended and self._started_at is None):
            left, allowance = (
                Line.named(self.system, place["line"]),
                Allowance() if obsolete else None,
            )
            await left.change(allowance, lambda book: book.front.pop(place["number"], None))
            await left.tend(allowance)

    async def _tend_quietly(self, line: Line) -> None:
        await self.run.logging_failure(
            "the next job could not be called", line.tend(self._allowance)
        )

    def _find_allowance(self) -> str | None:
        """Return the name of the job's line, or None if it has no limit."""
        spec = self.run.delivery.spec
        assert spec
        limit, value, suffix = spec.options["limit"] or Limit(), None, ""
        if limit.by is not None:
            signature = spec.signature
            value = (signature.defaults | signature.read(self.run.fields))[limit.by]
            # Where only one type can occur its text is enough, and the table holds such keys.
            plain = type(value) is str or (
                type(value) is signature.types[limit.by] and type(value).__name__ in ("int", "UUID")
            )
            # A digest, so that job data stays out of the table's keys.
            suffix = digest(str(value) if plain else identity(value))
        self._allowance = allowance = Allowance.of(limit, value)
        return f"{spec.name}#{suffix}" if allowance.concurrent or allowance.rate else None

    async def _ask(self, line: Line) -> None:
        clock, watch = self.system.clock, self.run.watch
        recent = self._called is False and self.run.delivery.source and line.cell.recent(_RECENT)
        if recent and Book(recent, clock.now(), self._allowance).line:
            self._refusal = self._in_line()
            return
        patience = 0 if self.system.sandboxed else min(_PATIENCE, watch.remaining / 4)
        claim = partial(self._claim, clock.now() + patience)
        await line.change(self._allowance, claim)
        if self._called is None:
            self._called = not await line.has(self._number)
            await line.change(self._allowance, claim)
        while self._pause:
            await Call(clock.sleep, self._pause)
            await line.change(self._allowance, claim)

    def _claim(self, patient_until: float, book: Book) -> bool:
        """Start, pause or refuse the run, and return whether the book has changed."""
        number, known = self._number, book.front.get(self._number)
        self._refusal, self._pause, self._started_at = None, 0, None
        self.held = self._is_asleep = False
        if self._called is None and not known:
            return False
        self._called = self._called is not False
        rank = book.rank(number, arrived=True)
        if book.has_room(rank) and (self._called or not book.has_waiters):
            book.front.pop(number, None)
            book.start(self.owner, self.until())
            self.held, self._started_at = True, book.now
            return True
        if not self.run.delivery.source:
            self._refusal = Deferred(_OVER, max(book.opens_at(0) - book.now, min(book.usual, 1)))
            return False
        steps_up = self._may_step_up(book)
        # One that a rate holds back would keep a thread from other groups for all of its backlog.
        self._called |= steps_up and not book.allowance.rate
        if self._called and book.now + (pause := book.pause(rank)) < patient_until:
            self._pause = pause
            book.front[number] = {"state": HERE, "due": patient_until}
            return known != book.front[number]
        if (self._called and (known or len(book.front) < _CROWD)) or steps_up:
            self._sleep(book)
            return True
        self._refusal, closed = self._in_line(), not book.line
        book.open_line()
        return closed

    def _may_step_up(self, book: Book) -> bool:
        """A FIFO job goes straight to the front if nobody is in line, since a siding is slow."""
        delivery = self.run.delivery
        if delivery.lane is None or book.line or len(book.front) >= _CROWD:
            return False
        return not delivery.is_ordered or len(book.front) < book.groups_needed

    def _sleep(self, book: Book) -> None:
        assert self._line
        delay = book.sleep(book.rank(self._number))
        delay = min(self._line.aim(book.allowance, delay) or delay, self._longest_sleep)
        self._refusal, self._is_asleep = Deferred(_OVER, delay, wakeable=True), True
        book.front[self._number] = {"state": ASLEEP, "due": book.now + math.ceil(delay)}

    def _in_line(self) -> Deferred:
        # Until a hidden waiter has said where it is, a crash would leave it there.
        self.urgent = self.run.delivery.is_ordered and not self._siding
        return Deferred(_OVER, self._longest_sleep, wakeable=True)

    async def _sidetrack(self, outcome: Waiting) -> bool:
        """Return whether a FIFO job has gone into its group's siding, bound for its line."""
        siding, line = self._siding, self._line
        if siding and siding.holds(outcome):
            line = self._own_line()
        elif outcome is not self._refusal or self._is_asleep or self.kept_since:
            return False
        if not (siding and line and await siding.keep(outcome, line.name, self._number)):
            return False
        await line.tend(self._allowance)
        return True

    def _own_line(self) -> Line | None:
        """Return the line of a run that was not admitted here. An error is for `admit` to raise."""
        with contextlib.suppress(Exception):
            if name := self._find_allowance():
                return Line.named(self.system, name)
        return None

    @property
    def _siding(self) -> Siding | None:
        ordered = self.run.features if self.run.delivery.is_ordered else ()
        return next((each for each in ordered if isinstance(each, Siding)), None)

    @property
    def _place(self) -> Value | None:
        return (self.run.attempts.history or {}).get("place") or self.run.fields.get("place")

    @property
    def _longest_sleep(self) -> int:
        return self.run.delivery.longest_visibility(None)
