"""One seeded world: what its producers ask for, and who takes each batch."""

import contextlib
import gc
import itertools
import json
import random
from collections import Counter, defaultdict
from datetime import UTC, datetime
from types import SimpleNamespace

from joblane import (
    BackendError,
    BusinessError,
    EnqueueError,
    EventBridge,
    InvalidDataError,
    Snooze,
    UnknownJobError,
)
from joblane.backends.sqlite import SqliteBackend
from joblane.core.ports import KEPT, Address, Outgoing
from joblane.core.produce import pack
from joblane.runners.ticker import Ticker
from joblane.testing import FakeClock

from simulation import jobs
from simulation.faults import DIES
from simulation.ledger import Asked, Ledger
from simulation.processes import Instance, Process, Worker, id_of

DEPLOY_SECONDS, TURN = 200, 10
#: For each option of `job.options`, how often a call has it.
SEND_OPTIONS = {
    "key": 1,
    "group": 0.2,
    "headers": 0.2,
    "delay": 0.05,
    "at": 0.02,
    "channel": 0.2,
    "then": 0.2,
    "on_error": 0.3,
}


class World:
    """One world in four is calm, so that nothing there has an excuse for being late."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.roughness = (0, 0.3, 1, 1)[seed % 4]
        self.clock = FakeClock(1_800_000_000)
        self.began = self.clock.now()
        self.backend = SqliteBackend(":memory:", self.clock)
        self.ledger, self.counts = Ledger(self.clock, self.roughness > 0), Counter()
        self.hooked, drawn = self.random.random() < 0.5, jobs.draw(self.random, 16)
        old, _ = jobs.build(self, drawn, "old", self.hooked)
        self.router, self.jobs = jobs.build(self, drawn, "new", self.hooked)
        self.routers = {"old": old, "new": self.router}
        self.producer = Process(self, self.router)
        self.sources = [Address(queue) for queue in jobs.QUEUES]
        self.idle, self.working = defaultdict(list), []
        self.last_of_group, self.answers, self.ids = {}, [], itertools.count()

    @property
    def broken(self):
        return self.ledger.broken

    def run(self, total):
        # What a process remembers of items would otherwise depend on when garbage is collected.
        gc.disable()
        try:
            return self._run(total)
        finally:
            gc.enable()

    def _run(self, total):
        ticker = Ticker(self.router.registry.jobs.values(), None, self.clock.now())
        with self.router.using(**self.producer.collaborators) as system:
            while len(self.ledger.asked) < total:
                for _ in range(15):
                    self.produce()
                self.compose()
                with contextlib.suppress(BackendError):
                    ticker.send_due(system)
                self.settle()
                self.clock.sleep(TURN)
            while self.settle() or self.wait():
                pass
            self.roughness = 0
            self.ledger.check_ends(self.router, self.hooked)
        for item in self.backend.store.starting(KEPT):
            self.ledger.expect("fields" not in item, "left in the table", item["id"])
        self.backend.close()
        asked = [id for id, each in self.ledger.asked.items() if each.is_sent]
        self.counts.update(
            jobs=len(asked), runs=self.ledger.runs.total(), dead=len(self.ledger.dead)
        )
        self.counts["untouched by faults"] += sum(not self.ledger.excuses[id] for id in asked)
        return self

    def produce(self):
        job = self.random.choice(self.jobs)
        if isinstance(job.options.get("on"), EventBridge) and self.random.random() < 0.3:
            self.publish(job)
        elif call := self.prepare(job, f"job-{next(self.ids)}", ordered=True):
            id = call.envelope.fields["id"]
            twice = self.ledger.asked[id].plan == "ok" and self.random.random() < 0.05
            for _ in range(1 + (twice and "once" in job.options)):
                self.until_accepted([id], lambda: self.router.enqueue_many([call]))

    def prepare(self, job, id, ordered=False):
        """Return a call with options drawn at random, or None if it is refused."""
        draw, now = self.random, self.clock.now()
        [plan] = draw.choices(list(jobs.PLANS), [weight for weight, _ in jobs.PLANS.values()])
        # On a standard queue, each fault would fork a restless job's life again.
        unfit = {"poison": not self.roughness, "restless": not job.fifo}
        plan = "ok" if unfit.get(plan) else plan
        wanted = {name for name, chance in SEND_OPTIONS.items() if draw.random() < chance}
        asked, options = Asked(job, plan, is_once="once" in job.options), {"key": id}
        asked.shop = draw.randrange(3)
        wait = draw.choice([1, 60, 2000, 200_000]) if wanted & {"delay", "at"} else 0
        if wait:
            at = datetime.fromtimestamp(now + wait, UTC)
            options |= {"delay": wait} if "delay" in wanted else {"at": at}
        if job.fifo or "group" in wanted:
            options["group"] = str(draw.randrange(40)) if ordered else id
        if "headers" in wanted:
            options["headers"] = {"tenant": 7}
        if "channel" in wanted:
            options["channel"] = asked.channel = f"channel-{draw.randrange(3)}"
        if "then" in wanted and plan != "declined":
            options["then"] = self.successor(id, asked, "ok", 0)
        if "on_error" in wanted and plan == "declined":
            options["on_error"] = {"NO": self.successor(id, asked, plan, asked.shop)}
        try:
            call = self.router.prepare(job.name, {"plan": plan, "shop": asked.shop}, **options)
        except InvalidDataError:
            self.counts["refused at enqueue"] += 1
            return None
        asked.earliest, asked.latest = now + wait - 1e-3, now + wait
        if job.fifo and ordered:
            asked.behind = self.last_of_group.get(options["group"])
            self.last_of_group[options["group"]] = id
        self.ledger.asked[id] = asked
        # A producer that has not been deployed yet uses the old name, and any may send bad data.
        changes = {"data": {"plan": 1}} if plan == "invalid" else {}
        if "aliases" in job.options and draw.random() < 0.5:
            changes["job"] = job.options["aliases"][0]
        return pack(self.router.system, call.to, call.envelope.changed(**changes), wait)

    def successor(self, id, asked, plan, shop):
        job, asked.successor = self.random.choice(self.jobs), f"after-{id}"
        self.ledger.asked[asked.successor] = Asked(
            job, plan, predecessor=id, shop=shop, channel=asked.channel, is_once=True, is_sent=False
        )
        return SimpleNamespace(name=job.name, delivery={"key": asked.successor, "group": id})

    def publish(self, job):
        """Send an event as EventBridge would."""
        id, now = f"event-{next(self.ids)}", self.clock.now()
        # While a rename is being deployed, each release gives an event its own name for the job.
        is_once = "once" in job.options and "aliases" not in job.options
        self.ledger.asked[id] = Asked(job, "ok", now, now, is_once=is_once)
        event = {"id": id, "source": job.name, "detail-type": "x", "detail": {"plan": "ok"}}
        route = (id, id) if job.fifo else ()
        self.backend.send(self.sources[job.fifo], [Outgoing(json.dumps(event), 0, 0, *route)])

    def compose(self):
        """Start a small group, with members of every kind."""
        callback, now = f"callback-{next(self.ids)}", self.clock.now()
        ids = [f"member-{next(self.ids)}" for _ in range(self.random.randrange(5))]
        calls = {
            id: call for id in ids if (call := self.prepare(self.random.choice(self.jobs), id))
        }
        job = jobs.Declared("callback", {}, False, False, False)
        self.ledger.groups[callback] = list(calls)
        self.ledger.asked[callback] = Asked(job, "ok", now, is_once=True)
        then = SimpleNamespace(name="callback", delivery={"key": callback})
        self.until_accepted(
            [*calls, callback], lambda: self.router.group(calls.values(), then=then, key=callback)
        )

    def until_accepted(self, ids, send):
        self.producer.in_hand = [*ids]
        while True:
            with contextlib.suppress(EnqueueError, BackendError):
                return send()

    def handed_off(self, id, token, plan):
        if plan == "answered":
            self.answers.append((id, token))

    def answer(self):
        while self.answers:
            id, token = self.answers.pop(0)
            self.ledger.finished(id)
            with contextlib.suppress(UnknownJobError):
                self.until_accepted([id], lambda t=token: self.router.complete(t, {"plan": "ok"}))

    def settle(self):
        """Run all that is due. Return whether anything was."""
        came = False
        while self.poll() or self.answers:
            came = True
            self.answer()
        self.ledger.lines.check_use()
        return came

    def poll(self):
        """Have one batch of each queue taken. Return whether anything came."""
        came = False
        for source in self.sources:
            if records := self.backend.receive(source, self.random.choice([1, 10, 10])):
                came = True
                if self.random.random() < 0.05 * self.roughness:
                    self.counts["throttled batch"] += 1
                    self.ledger.mishandled.update(map(id_of, records))
                    continue
                self.deliver(source, records)
                if not source.queue.fifo and self.random.random() < 0.05 * self.roughness:
                    self.duplicate(source, records)
        return came

    def duplicate(self, source, records):
        self.counts["duplicate"] += 1
        record = self.random.choice(records)
        # SQS's own duplicate may rerun a whole life, beside the first.
        self.ledger.excuses[id_of(record)] += 2 * (jobs.ATTEMPTS + jobs.SNOOZES)
        self.deliver(source, [record | {"receiptHandle": "stale"}])

    def deliver(self, source, records):
        rolled = (self.clock.now() - self.began) / DEPLOY_SECONDS
        release = "new" if self.random.random() < rolled + 0.3 else "old"
        if release == "old":  # It may not know them.
            self.ledger.mishandled.update(map(id_of, records))
        kind = self.random.choice([Instance, Instance, Worker])
        self.counts[f"batches by {kind.__name__.lower()}s"] += 1
        idle = self.idle[kind, release]
        self.working.append(process := idle.pop() if idle else kind(self, self.routers[release]))
        if process.take(source, records):
            idle.append(process)
        self.working.pop()

    def wait(self):
        due = [moment for source in self.sources if (moment := self.backend.next_due(source))]
        self.clock.time = min(due, default=self.clock.time)
        return bool(due)

    @contextlib.contextmanager
    def running(self, ctx, job, plan):
        ledger, process, id = self.ledger, self.working[-1], ctx.id
        if ctx.scheduled_at:
            ledger.expect_tick(id, job)
        process.just_done.pop(process.thread, None)
        ledger.started(ctx, process)
        try:
            process.may_die(1 / self.roughness if plan == "poison" else DIES)
            if not job.is_async:
                self.meanwhile(process, id)
            yield
        except Snooze:
            ledger.due_again(id, jobs.SNOOZE, jobs.SNOOZE)
            raise
        except BusinessError:
            self.completed(process, id)
            raise
        except OSError:
            backoff = jobs.BACKOFF * 2 ** (ctx.attempt - 1)
            ledger.due_again(id, backoff / 2, backoff)
            raise
        else:
            if plan == "unanswered":
                ledger.due_again(id, jobs.AWAY_FOR, jobs.AWAY_FOR + jobs.BACKOFF * 2**ctx.attempt)
            elif plan != "answered":
                self.completed(process, id)
        finally:
            ledger.active.pop()

    def completed(self, process, id):
        self.ledger.completions[id] += 1
        self.ledger.finished(id)
        process.just_done[process.thread] = id

    def meanwhile(self, process, id):
        """Others work while a job runs, and may get the same message."""
        source, records = process.batch
        if self.random.random() < 0.3:
            process.catch_up()
        if len(self.ledger.active) < 4 and self.random.random() < 0.2:
            own = [each for each in records if id_of(each) == id]
            if own and self.random.random() < 0.15 * self.roughness and not source.queue.fifo:
                self.duplicate(source, own)
            else:
                self.random.choice([self.poll, process.overlap])()
