"""Keeping a FIFO job's waits from its followers.

Each redelivery of a group's head brings up to nine followers with it, and SQS moves a message to
the dead letters after at most 1,000 receives. So a head that has come often goes on in a stand-in:
a copy in a group of its own. Its message stays hidden meanwhile, which keeps the group waiting,
and is woken and acknowledged when the stand-in has ended.
"""

from __future__ import annotations

from joblane.core import postpone, produce, receipts
from joblane.core.feature import Feature, Needs
from joblane.core.outcome import Deferred, Outcome, Skipped, Waiting
from joblane.core.ports import Value
from joblane.core.run import Run
from joblane.core.table import Change
from joblane.model.message import COUNT, NAME, TIME, new_id, object_of
from joblane.model.queue import REMEMBERED


class Proxy(Feature):
    """For features that let a FIFO job go on outside its group, with an item that follows it.

    A stand-in `stands_for` a `message`, or for the job at an `index` of a `siding`. A message that
    waits in the group meanwhile notes in the item `where` it is hidden.
    """

    needs = Needs("a FIFO job's stand-in")
    fields = {
        "stands_for": object_of(
            {"token": NAME},
            {"message": NAME, "siding": NAME, "index": COUNT, "copy": NAME, "since": TIME},
        )
    }
    newer = identifying = ("stands_for",)
    admits_replays = True

    _wait: Deferred | None = None

    def can_do_without_table(self) -> bool:
        return True

    async def hidden(self) -> None:
        if self._wait and self.run.wait is self._wait:
            where = receipts.whereabouts(self.run)
            try:
                value = await self._change(lambda value: value | {"where": where})
            except Exception:
                await receipts.wake(self.system, where, 60)
                raise
            if self._is_over(value):
                await receipts.wake(self.system, where, 0)

    def _is_over(self, value: Value) -> bool:
        """Whether a message that waits in the group may go on."""
        raise NotImplementedError

    async def _change(self, change: Change) -> Value:
        raise NotImplementedError

    def _stands_for(self, what: str) -> Value | None:
        """A stand-in that was redriven is back in its own group, and stands for nothing."""
        field = None if self.run.delivery.is_ordered else self.run.fields.get("stands_for")
        return field if field and field.get(what) else None

    def _goes_on(self, outcome: Outcome) -> bool:
        """Whether a run was only an earlier step of a stand-in that has not ended."""
        twin = (outcome.twin or {}) if isinstance(outcome, Skipped) else {}
        same = bool(twin) and twin.get("stands_for") == self.run.fields.get("stands_for")
        return same and "done" not in twin

    def _hide(self, reason: str) -> Deferred:
        longest = self.run.delivery.longest_visibility(self.run.duration)
        self._wait = Deferred(reason, longest, wakeable=True)
        return self._wait

    def _skip(self, reason: str) -> Skipped:
        self.run.keep_only(self)  # The job's end is another message's to pass on.
        return Skipped(reason)


class StandIn(Proxy):
    """The item has the `token` of the stand-in that counts, which may be `sent` and `done`."""

    @classmethod
    def joins(cls, run: Run) -> bool:
        worn = run.delivery.receives >= postpone.WORN
        return run.delivery.is_ordered and (worn or "stood_in" in (run.attempts.history or ()))

    async def admit(self) -> Outcome | None:
        if own := self._stands_for("message"):
            value = await self._change(lambda value: _with(value, own["token"], sent=True))
            is_void = value.get("done") or value.get("token") != own["token"]
            return self._skip("duplicate") if is_void else None
        if "stood_in" not in (self.run.attempts.history or ()):
            return None
        # A stand-in that may never have been sent is made void, and the head goes on itself.
        value = await self._change(lambda value: {} if value and "sent" not in value else None)
        if value.get("done"):
            return self._skip("it has ended in its stand-in")
        self.run.attempts.note(stood_in=True)
        return self._hide("it goes on in a stand-in") if value else None

    async def postpone(self, outcome: Waiting) -> Waiting | None:
        run, delivery = self.run, self.run.delivery
        worn = delivery.is_ordered and delivery.receives >= postpone.WORN
        if not (delivery.source and worn and not self._wait and postpone.can_copy(run, outcome)):
            return outcome
        token = new_id()
        stands_for = {"message": delivery.record["messageId"], "token": token}
        copy = postpone.copy_of(run, outcome).changed(stands_for=stands_for, home=delivery.lane)
        run.attempts.note(stood_in=True)
        await run.attempts.remember()
        await self._change(lambda _: {"token": token})
        delay = postpone.delay_of_copy(outcome)
        job = produce.pack(self.system, delivery.source, copy._replace(group=token), delay, token)
        await produce.send(self.system, job, new=False)
        await self._change(lambda value: _with(value, token, sent=True))
        return self._hide("it goes on in a stand-in")

    async def commit(self, outcome: Outcome) -> None:
        if self._goes_on(outcome):
            return
        if own := self._stands_for("message"):
            token = own["token"]
            value = await self._change(lambda value: _with(value, token, sent=True, done=True))
            if value.get("token") == token and "where" in value:
                await receipts.wake(self.system, value["where"], 0)
        elif self._wait:  # The head has waited for as long as SQS keeps it, and is dead.
            await self._change(lambda value: value | {"done": True})

    def _is_over(self, value: Value) -> bool:
        return "done" in value

    async def _change(self, change: Change) -> Value:
        own = self._stands_for("message")
        key = f"standin#{own['message'] if own else self.run.delivery.record['messageId']}", "-"
        return await self.system.cell(key).update(change, REMEMBERED, expected=True)


def _with(value: Value, token: str, **marks: bool) -> Value | None:
    changed = value.get("token") == token and not marks.items() <= value.items()
    return value | marks if changed else None
