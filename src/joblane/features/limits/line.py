"""The jobs that wait for one allowance, and calling the next of them to the front."""

from __future__ import annotations

import itertools
import math
import threading
from collections.abc import Callable

from joblane.core import receipts
from joblane.core.calls import Shared, Step, attempt_all
from joblane.core.clock import Clock
from joblane.core.ports import KEPT, Key, Value
from joblane.core.system import System
from joblane.errors import BackendError
from joblane.features.limits import entries
from joblane.features.limits.book import COMING, HERE, OPEN, Allowance, Book
from joblane.model.message import new_id
from joblane.model.queue import REMEMBERED
from joblane.units import HOUR

#: How long others leave the calling to one who has begun it.
_CALLING = 5
#: How long a waiter that has been woken keeps those behind it from its slot.
_WAKING = 2
_PAUSE = 0.05
_TRIES = 3
#: Over a shorter span, the whole seconds that SQS waits would waste much of a rate.
_SHORT_SPAN = 20

#: A little less than a message can be hidden for.
_ONE_SLEEP = 11 * HOUR

_arrivals = itertools.count()


def next_number(clock: Clock) -> str:
    """Return what sorts a waiter behind all that came before it. That takes no write."""
    return f"{int(clock.now() * 1e6):x}-{next(_arrivals):08x}-{new_id()[:4]}"


def joined_at(number: str) -> float | None:
    try:
        return int(number.partition("-")[0], 16) / 1e6
    except ValueError:
        return None


class Line:
    """One for each allowance in a process.

    An entry holds a waiter's whole message, or says `where` that is hidden, and `until` when.
    """

    def __init__(self, system: System, name: str) -> None:
        self.name = name
        self.cell = system.cell((f"limit#{name}", "-"), busy=True)
        self._system = system
        self._lock = threading.Lock()

    @classmethod
    def named(cls, system: System, name: str) -> Line:
        return system.shared(f"line#{name}", lambda: cls(system, name))

    def change(self, allowance: Allowance | None, edit: Callable[[Book], object]) -> Step[Value]:
        """Write the book if `edit` returns a true value."""

        def change(value: Value) -> Value | None:
            book = Book(value, self._system.clock.now(), allowance)
            return book.value if edit(book) else None

        return self.cell.update(change, REMEMBERED, expected=True)

    async def is_open(self) -> bool:
        """Whether jobs were in line when it was last seen."""
        return bool(Book(await self.cell.seen(), self._system.clock.now(), None).line)

    async def has(self, number: str) -> bool:
        """Whether a waiter is in line, and has not been called."""
        return await self._system.table.get(self._key(number)) is not None

    async def put(self, number: str, entry: Value) -> None:
        await self._system.table.put(self._key(number), entry, entries.LIFETIME)

    async def confirm(self, allowance: Allowance | None) -> None:
        """After `put`: see to it that the line is open, and that somebody will call its waiters."""

        def reopen(book: Book) -> bool:
            closed = book.line != OPEN
            book.open_line()
            return closed

        await self.change(allowance, reopen)
        await self.tend(allowance)

    def tend(self, allowance: Allowance | None) -> Step[None]:
        """Call and wake those whose turn has come. Afterwards the line is watched."""
        return Shared(self._tend, allowance)

    def aim(self, allowance: Allowance, delay: float) -> float:
        """Return a delay that errs on the early side, where the rest can be waited for."""
        early = allowance.span < _SHORT_SPAN and not self._system.sandboxed
        return math.floor(delay) if early else delay

    def _tend(self, allowance: Allowance | None) -> None:
        clock, rounds, failures = self._system.clock, 0, 0
        with self._lock:
            for _ in range(int(2 * _CALLING / _PAUSE)):
                book = Book(self.cell.sight(), clock.now(), allowance)
                if rounds > 1 and book.is_moving:
                    return  # Or one run would do the calling for ever.
                if not book.calling and (book.vacancies() or book.sleepers()):
                    rounds += 1
                    try:
                        self._call(book, allowance)
                    except BackendError:
                        if (failures := failures + 1) == _TRIES:
                            raise
                elif book.is_watched:
                    return
                else:
                    clock.sleep(_PAUSE)
                    self._system.drive(self.cell.look())
        raise BackendError("The jobs that wait for a limit could not be called.")

    def _call(self, seen: Book, allowance: Allowance | None) -> None:
        """Claim some waiters, send or wake them, and then say which of that has worked."""
        system, wanted = self._system, len(seen.vacancies())
        rows = system.store.scan(self._key("")[0], "", wanted) if wanted else []
        called: dict[str, tuple[Value, float]] = {}
        claimed = emptied = False

        def claim(book: Book) -> bool:
            nonlocal claimed, emptied
            # After anybody else's call, these rows may have been called already.
            if not (claimed := book.calls == seen.calls and not book.calling):
                return False
            called.clear()
            for number, turn in book.sleepers().items():
                called[number] = (book.front[number] | {"until": math.inf}, turn)
                woken, later = {"state": HERE, "due": turn + _WAKING}, {"due": turn}
                book.front[number] = book.front[number] | later if turn > book.now else woken
            fresh = [row for row in rows if row[0] not in book.front | seen.front]
            for (number, entry), at in zip(fresh, book.vacancies(), strict=False):
                book.front[number] = _coming(entry, at, book.now)
                called[number] = (entry, book.front[number]["due"])
            book.calls += 1
            # An entry may be put while we look. So the line closes only after a second look,
            # unless whoever put one has opened it again meanwhile.
            emptied = len(rows) < wanted and all(number in book.front for number, _ in rows)
            if emptied and book.line == seen.line != OPEN and not rows:
                book.line = None
            elif emptied:
                book.line = book.calls
            book.calling = (book.now + _CALLING, [*called]) if called else None
            return True

        system.drive(self.change(allowance, claim))
        if claimed:
            self._deliver(called, [number for number, _ in rows if number in seen.front], seen)

    def _deliver(
        self, called: dict[str, tuple[Value, float]], stale: list[str], seen: Book
    ) -> None:
        system = self._system
        steps = [self._summon(number, *waiter, seen.allowance) for number, waiter in called.items()]
        results = system.drive(attempt_all([*steps, *map(self._remove, stale)]))
        missed = [n for n, came in zip(called, results, strict=False) if came is not True]

        def confirm(book: Book) -> bool:
            for number in missed:
                book.front.pop(number, None)
            if book.calls == seen.calls + 1:
                book.calling = None
            return True

        if called:
            system.drive(self.change(None, confirm))
        for result in results:
            if isinstance(result, Exception):
                raise result

    async def _summon(self, number: str, entry: Value, at: float, allowance: Allowance) -> bool:
        """Have a waiter's message arrive at a time. Return False if it is no longer there."""
        system, now, came = self._system, self._system.clock.now(), True
        delay = self.aim(allowance, max(at - now, 0))
        if "fields" in entry:
            await entries.send(system, entry, delay)
        elif entry["until"] > max(at, now) + 1:
            came = await receipts.wake(system, entry["where"], math.ceil(delay))
        if "state" not in entry:
            await self._remove(number)
        return came

    async def _remove(self, number: str) -> bool:
        """An entry that stays after its message was sent makes a duplicate, so this insists."""
        for _ in range(_TRIES):
            try:
                await self._system.table.delete(self._key(number))
                break
            except BackendError as error:
                self._system.telemetry.fault("a job could not be taken out of its line", error)
        return True

    def _key(self, number: str) -> Key:
        return f"{KEPT}limit#{self.name}", number


def _coming(entry: Value, turn: float, now: float) -> Value:
    """Return a waiter as the front notes it. Its turn may yet come sooner than it seems."""
    if "where" in entry:
        return {"state": COMING, "due": min(turn, entry["until"]), "where": entry["where"]}
    # A message can be woken only once it has been received, so one that is far off comes early.
    due = max(turn - _ONE_SLEEP, now) if turn - now > _SHORT_SPAN else turn
    return {"state": COMING, "due": due}
