"""One seeded run: producers, Lambda's poller, and the checks."""

import contextlib
import contextvars
import itertools
import json
import logging
import random
from collections import Counter, defaultdict
from types import SimpleNamespace

from joblane import BackendError, EnqueueError
from joblane.backends.sqlite import SqliteBackend
from joblane.core.ports import Address
from joblane.core.telemetry import Telemetry
from joblane.process.deadline import Gone
from joblane.testing import FakeClock

from simulation import jobs
from simulation.faults import DIES, Faulty

DEPLOY_SECONDS = 600


class World:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.clock = FakeClock(1_800_000_000)
        self.began = self.clock.now()
        self.backend = SqliteBackend(":memory:", self.clock)
        self.routers = {release: self._router(release) for release in ("old", "new")}
        self.sources = [Address(queue) for queue in self.routers["new"].registry.queues.values()]
        self.counts, self.runs, self.excuses = Counter(), Counter(), Counter()
        self.plans, self.due, self.follows, self.dead = {}, {}, {}, {}
        self.done, self.broken, self.in_hand, self.active = set(), [], [], []
        self.last_of_group = defaultdict(lambda: None)
        self.mortal = False
        self.successors, self.groups, self.totals, self.ids = {}, {}, {}, itertools.count()

    def _router(self, release):
        router, backend = jobs.build(self, release), Faulty(self, self.backend)
        runtime = router.system
        runtime.connect, runtime.clock, runtime.chance = (
            lambda: backend,
            self.clock,
            self.random.random,
        )
        runtime.telemetry = Telemetry(logging.Logger("quiet", 100), line_per_job=True)
        return router

    def run(self, total):
        while len(self.plans) < total:
            self.produce(min(20, total - len(self.plans)))
            self.compose()
            for _ in range(5):
                self.poll()
            self.clock.sleep(10)
        while self.poll() or self.wait():
            pass
        self.check_ends()
        self.backend.close()
        self.counts.update(jobs=len(self.plans), runs=self.runs.total(), dead=len(self.dead))
        return self

    def fault(self, kind, chance):
        if (kind == "death" and not self.mortal) or self.random.random() >= chance:
            return False
        self.counts[kind] += 1
        self.excuses.update(self.in_hand[-1] if self.in_hand else ())
        return True

    def expect(self, held, guarantee, id):
        # Not an assert, which the pipeline would take for the job's own failure.
        if not held:
            self.broken.append(f"{guarantee}: {id}")

    def produce(self, count):
        router = self.routers["new"]
        for _ in range(count):
            name = self.random.choice(list(jobs.OPTIONS))
            [plan] = self.random.choices(list(jobs.PLANS), jobs.PLANS.values())
            id, options = f"{name}-{len(self.plans)}", {}
            if name == "ordered":
                options["group"] = group = str(self.random.randrange(40))
                self.follows[id], self.last_of_group[group] = self.last_of_group[group], id
            elif self.random.random() < 0.05:
                options["delay"] = self.random.choice([1, 60, 2000, 200_000])
            self.plans[id], self.due[id] = plan, self.clock.now() + options.get("delay", 0)
            job = router.prepare(name, {"plan": plan}, key=id, **options)
            if plan == "invalid":
                body = job.outgoing.body.replace('"invalid"', "123456789")
                job = job._replace(outgoing=job.outgoing._replace(body=body))
            self.until_accepted([id], lambda job=job: router.enqueue_many([job]))

    def compose(self):
        """Start a small group, some of whose members are chains."""
        router, callback = self.routers["new"], f"callback-{next(self.ids)}"
        members = {}
        for _ in range(self.random.randrange(5)):
            id, then = f"member-{next(self.ids)}", None
            [self.plans[id]] = self.random.choices(
                ["ok", "flaky", "permanent", "snooze"], [5, 1, 1, 1]
            )
            if self.random.random() < 0.5:
                self.successors[id] = f"after-{id}"
                then = SimpleNamespace(name="plain", delivery={"key": f"after-{id}"})
            members[id] = router.prepare("plain", {"plan": self.plans[id]}, key=id, then=then)
        self.groups[callback], self.plans[callback] = list(members), "ok"
        then = SimpleNamespace(name="callback", delivery={"key": callback})
        ids = [*members, callback]
        self.until_accepted(ids, lambda: router.group(members.values(), then=then, key=callback))

    def until_accepted(self, ids, send):
        self.in_hand.append(ids)
        while True:
            with contextlib.suppress(EnqueueError, BackendError):
                send()
                break
        self.in_hand.pop()

    def poll(self):
        """Do what Lambda does, once for each queue. Return whether anything came."""
        came = False
        for source in self.sources:
            if records := self.backend.receive(source, self.random.choice([1, 10, 10])):
                came = True
                if self.random.random() < 0.1:
                    self.counts["throttled batch"] += 1
                    continue
                self.invoke(source, records)
                if not source.queue.fifo and self.random.random() < 0.05:
                    self.duplicate(source, records)
        return came

    def duplicate(self, source, records):
        self.counts["duplicate"] += 1
        record = self.random.choice(records)
        # SQS's own duplicate may rerun a whole life, beside the first.
        self.excuses[id_of(record)] += 2 * (jobs.ATTEMPTS + jobs.SNOOZES)
        self.invoke(source, [record | {"receiptHandle": "stale"}])

    def invoke(self, source, records):
        rolled = (self.clock.now() - self.began) / DEPLOY_SECONDS
        router = self.routers["new" if self.random.random() < rolled + 0.3 else "old"]
        self.in_hand.append([id_of(record) for record in records])
        self.batch, outer, self.mortal = (source, records), self.mortal, True
        try:
            answer = contextvars.Context().run(router.handler, {"Records": records})
            if self.fault("death", DIES):
                raise Gone
        except Gone:
            return
        finally:
            self.in_hand.pop()
            self.mortal = outer
        reported = {failure["itemIdentifier"] for failure in answer["batchItemFailures"]}
        self.backend.delete(
            source, [r["receiptHandle"] for r in records if r["messageId"] not in reported]
        )

    def wait(self):
        due = [moment for source in self.sources if (moment := self.backend.next_due(source))]
        self.clock.time = min(due, default=self.clock.time)
        return bool(due)

    @contextlib.contextmanager
    def running(self, ctx, plan):
        id, source, records = ctx.id, *self.batch
        self.runs[id] += 1
        self.check_start(ctx)
        self.active.append((ctx.name, id))
        try:
            if self.fault("death", 1 if plan == "poison" else DIES):
                raise Gone
            # Other instances work while this job runs, and may get the same message.
            if len(self.active) < 4 and self.random.random() < 0.1:
                if self.random.random() < 0.3 and not source.queue.fifo:
                    self.duplicate(source, [r for r in records if id_of(r) == id])
                else:
                    self.poll()
                self.batch = source, records
            yield
        finally:
            self.active.pop()
        self.done.add(id)

    def buried(self, message, attributes):
        self.dead[message["id"]] = attributes["joblane.error"]["stringValue"]

    def check_start(self, ctx):
        id, before = ctx.id, self.follows.get(ctx.id)
        self.expect(self.clock.now() >= self.due.get(id, 0), "ran early", id)
        self.expect(before is None or before in self.done or before in self.dead, "FIFO order", id)
        for member in self.groups.get(id, ()):
            self.expect(member in self.done or member in self.dead, "called back early", id)
        if ctx.name == "once" or id.startswith(("after", "callback")):
            self.expect((ctx.name, id) not in self.active, "lease", id)
        if ctx.name == "limited":
            holders = sum(name == "limited" for name, _ in self.active)
            self.expect(holders < jobs.CONCURRENT, "limit", id)

    def check_followers(self):
        for id, successor in self.successors.items():
            if id in self.done and id not in self.dead:
                self.plans[successor] = "ok"
        for callback, members in self.groups.items():
            ends = [self.successors.get(id, id) if id in self.done else id for id in members]
            surely_done = sum(id in self.done and id not in self.dead for id in ends)
            surely_done -= sum(
                id in self.dead and id in self.done for id in set(members) - set(ends)
            )
            done, dead = self.totals.get(callback, (surely_done, len(members) - surely_done))
            counted = done + dead == len(members) and done >= surely_done
            self.expect(
                counted and done <= sum(id in self.done for id in ends), "group counts", callback
            )
        for id in (id for id in self.plans if id.startswith("tracked")):
            status = self.backend.store.get((f"track#{id}", "tracked")).value["status"]
            self.expect(
                id in {"finished": self.done, "dead": self.dead}.get(status, ()), "status", id
            )

    def check_ends(self):
        self.check_followers()
        for id, plan in self.plans.items():
            self.expect(id in self.done or id in self.dead, "lost", id)
            self.expect(
                id not in self.dead or self.runs[id] or plan == "invalid", "dead without a run", id
            )
            policy = {"ok": 1, "permanent": 1, "invalid": 0, "snooze": 1 + jobs.SNOOZES}
            allowed = policy.get(plan, jobs.ATTEMPTS)
            # A fault may cost a run, or fork a snooze's continuations.
            spare = self.excuses[id] * (2**jobs.SNOOZES if plan == "snooze" else allowed)
            self.expect(self.runs[id] <= allowed + spare, "beyond its policy", id)
            if not self.excuses[id]:
                self.counts["untouched by faults"] += 1
                self.expect(self.runs[id] == allowed, "short of its policy", id)


def id_of(record):
    return json.loads(record["body"])["id"]
