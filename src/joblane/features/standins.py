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
from joblane.model.message import NAME, new_id, object_of
from joblane.model.queue import REMEMBERED


class StandIn(Feature):
    """The item has the `token` of the stand-in that counts, which may be `sent` and `done`."""

    needs = Needs("a FIFO job's stand-in")
    fields = {"stands_for": object_of({"message": NAME, "token": NAME}, {})}
    newer = identifying = ("stands_for",)
    admits_replays = True

    _wait: Deferred | None = None

    @classmethod
    def joins(cls, run: Run) -> bool:
        worn = run.delivery.receives >= postpone.WORN
        return run.delivery.is_ordered and (worn or "stood_in" in (run.attempts.history or ()))

    def can_do_without_table(self) -> bool:
        return True

    async def admit(self) -> Outcome | None:
        if token := self._token:
            value = await self._change(lambda value: _with(value, token, sent=True))
            return (
                self._skip("duplicate")
                if value.get("done") or value.get("token") != token
                else None
            )
        if "stood_in" not in (self.run.attempts.history or ()):
            return None
        # A stand-in that may never have been sent is made void, and the head goes on itself.
        value = await self._change(lambda value: {} if value and "sent" not in value else None)
        if value.get("done"):
            return self._skip("it has ended in its stand-in")
        self.run.attempts.note(stood_in=True)
        return self._hide() if value else None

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
        return self._hide()

    async def hidden(self) -> None:
        if self._wait and self.run.wait is self._wait:
            where = receipts.whereabouts(self.run)
            try:
                done = "done" in await self._change(lambda value: value | {"where": where})
            except Exception:
                await receipts.wake(self.system, where, 60)
                raise
            if done:
                await receipts.wake(self.system, where, 0)

    async def commit(self, outcome: Outcome) -> None:
        twin = (outcome.twin or {}) if isinstance(outcome, Skipped) else {}
        if (
            twin
            and twin.get("stands_for") == self.run.fields.get("stands_for")
            and "done" not in twin
        ):
            return  # This is an earlier step of a stand-in that goes on.
        if token := self._token:
            value = await self._change(lambda value: _with(value, token, sent=True, done=True))
            if value.get("token") == token and "where" in value:
                await receipts.wake(self.system, value["where"], 0)
        elif self._wait:  # The head has waited for as long as SQS keeps it, and is dead.
            await self._change(lambda value: value | {"done": True})

    def _hide(self) -> Deferred:
        longest = self.run.delivery.longest_visibility(self.run.duration)
        self._wait = Deferred("it goes on in a stand-in", longest, wakeable=True)
        return self._wait

    def _skip(self, reason: str) -> Skipped:
        self.run.keep_only(self)  # The job's end is another message's to pass on.
        return Skipped(reason)

    async def _change(self, change: Change) -> Value:
        own = self.run.fields["stands_for"]["message"] if self._token else None
        key = f"standin#{own or self.run.delivery.record['messageId']}", "-"
        return await self.system.cell(key).update(change, REMEMBERED, expected=True)

    @property
    def _token(self) -> str | None:
        """A stand-in that was redriven is back in its own group, and stands for nothing."""
        stands_for = None if self.run.delivery.is_ordered else self.run.fields.get("stands_for")
        return stands_for["token"] if stands_for else None


def _with(value: Value, token: str, **marks: bool) -> Value | None:
    changed = value.get("token") == token and not marks.items() <= value.items()
    return value | marks if changed else None
