"""What was asked for and what happened, and the guarantees that must hold between the two."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from simulation import jobs
from simulation.lines import Lines
from simulation.processes import CAPPED, Worker

#: How long a job that could run may wait: a turn of the world, and the retries of calls.
SOON = 20


@dataclass
class Asked:
    job: jobs.Declared
    plan: str
    #: When its next run is due, at the earliest and at the latest.
    earliest: float = 0
    latest: float | None = None
    #: The job before it in its FIFO group.
    behind: str | None = None
    successor: str | None = None
    predecessor: str | None = None
    channel: str | None = None
    shop: int = 0
    is_once: bool = False
    #: Whether it is sure to be enqueued. A successor is once its predecessor has finished.
    is_sent: bool = True


class Ledger:
    def __init__(self, clock, rough):
        self._clock = clock
        self.asked, self.groups, self.totals = {}, {}, {}
        self.runs, self.completions, self.heard = Counter(), Counter(), Counter()
        #: How many faults may have touched each job.
        self.excuses = Counter()
        #: How often a process died between a job's work and the start of the next.
        self.unrecorded = Counter()
        #: The jobs that have had a reason to be late.
        self.delayed = set()
        self.done, self.dead, self.ended_at = set(), {}, {}
        self.broken, self.active = [], []
        #: The jobs that were throttled, or that came to a release which may not know them.
        self.mishandled = set()
        self.lines = Lines(self, clock, rough)

    def expect(self, held, guarantee, id):
        # Not an assert, which the pipeline would take for the job's own failure.
        if not held:
            self.broken.append(f"{guarantee}: {id}")

    def buried(self, fields, attributes):
        id = attributes["joblane.id"]["stringValue"]
        self.dead[id] = attributes["joblane.error"]["stringValue"]
        self.ended_at[id] = self._clock.now()

    def expect_tick(self, id, job):
        self.asked.setdefault(
            id, Asked(job, job.options["schedule"].data["plan"], is_once=True, is_sent=False)
        )
        self.delayed.add(id)  # By the ticks before it.

    def reported(self, event):
        waited = ("it is over its limit", "a duplicate is running", "the last run has not ended")
        if event.reason in waited:
            self.delayed.add(event.id)
        if event.kind == "skipped" or event.reason in waited[1:]:
            self.lines.skipped(event.id)
        if event.reason == "it waits for its FIFO group" and event.delay > 3600:
            self.lines.sidetracked(event.id)
        if event.reason == waited[0]:
            self.lines.joined(event.id)
        elif event.kind != "deferred" or event.reason in waited:
            self.lines.left(event.id)
        if event.kind == "dead" and self.asked[event.id].plan == "invalid":
            self.lines.spent(event.job, self.asked[event.id])

    def due_again(self, id, earliest, latest):
        now = self._clock.now()
        if not self.excuses[id]:
            self.asked[id].earliest, self.asked[id].latest = now + earliest, now + latest

    def finished(self, id):
        self.done.add(id)
        self.ended_at[id] = self._clock.now()
        if successor := self.asked[id].successor:
            self.asked[successor].latest = self._clock.now()

    def started(self, ctx, process):
        id, asked = ctx.id, self.asked[ctx.id]
        self.runs[id] += 1
        self._check_time(id, asked)
        self._check_company(ctx, asked, process)
        self.expect(asked.behind is None or asked.behind in self.ended_at, "FIFO order", id)
        for member in self.groups.get(id, ()):
            self.expect(member in self.ended_at, "called back early", id)
        if asked.is_once:
            self.expect(self.completions[id] <= self.unrecorded[id], "once", id)
        self.active.append((ctx, process))

    def _check_time(self, id, asked):
        now, latest, ahead = self._clock.now(), asked.latest, asked.behind
        self.expect(now >= asked.earliest or (self.excuses[id] and self.runs[id] > 1), "early", id)
        if id in self.mishandled or any(map(self._is_troubled, (ahead, asked.predecessor))):
            self.delayed.add(id)
        if latest is not None and not (self.excuses[id] or id in self.delayed):
            self.expect(now <= max(latest, self.ended_at.get(ahead, 0)) + SOON, "late", id)

    def _is_troubled(self, id):
        return self.excuses[id] or id in self.delayed or id in self.mishandled

    def _check_company(self, ctx, asked, process):
        id, options = ctx.id, asked.job.options
        # Each name has its own allowance and its own turns, while a rename is being deployed.
        alike = [each for each in self.active if each[0].name == ctx.name]
        if asked.is_once:
            self.expect(all(other.id != id for other, _ in self.active), "lease", id)
        if ctx.scheduled_at and "overlap" not in options:
            self.expect(not any(other.scheduled_at for other, _ in alike), "overlap", id)
        if isinstance(process, Worker) and ctx.name == CAPPED:
            self.expect(all(where is not process for _, where in alike), "worker's cap", id)
        if "limit" in options:
            self.lines.started(ctx, asked, [other for other, _ in alike])

    def check_ends(self, router, hooked):
        for id, asked in self.asked.items():
            if asked.successor and id in self.done and id not in self.dead:
                self.asked[asked.successor].is_sent = True
        events = defaultdict(list)
        for name in {asked.channel for asked in self.asked.values()} - {None}:
            for event in router.channel(name).events(timeout=0):
                events[event.id].append(event.kind)
        for id, asked in self.asked.items():
            if asked.is_sent:
                self._check_end(id, asked, router)
            if asked.is_sent and not self.excuses[id]:
                self._check_untouched(id, asked, events[id], hooked)
        for callback, members in self.groups.items():
            self._check_group(callback, members)

    def _check_end(self, id, asked, router):
        self.expect(id in self.ended_at, "lost", id)
        allowed = jobs.PLANS[asked.plan][1]
        self.expect(id not in self.dead or self.runs[id] or not allowed, "dead without a run", id)
        # A fault may cost a run, or fork a snooze's continuations.
        spare = self.excuses[id] * max(allowed, 2**jobs.SNOOZES)
        self.expect(self.runs[id] <= allowed + spare, "beyond its policy", id)
        if "track" in asked.job.options and not id.startswith("event"):
            ends = {"finished": self.done, "dead": self.dead}
            self.expect(id in ends.get(router.handle(id).status(), ()), "status", id)

    def _check_untouched(self, id, asked, events, hooked):
        self.expect(self.runs[id] == jobs.PLANS[asked.plan][1], "short of its policy", id)
        if hooked and asked.job.is_included:
            self.expect(self.heard[id] == 1, "listeners", id)
        if asked.channel:
            told = [kind for kind in events if kind not in ("retrying", "skipped")]
            end = "dead" if id in self.dead else "finished"
            runs = ["taken", "progress"] * self.runs[id]
            self.expect(told in ([*runs, end], [*runs, "taken", "dead"]), "events", id)

    def _check_group(self, callback, members):
        last = [self.asked[id].successor or id if id in self.done else id for id in members]
        surely_done = sum(
            end in self.done and not {id, end} & self.dead.keys()
            for id, end in zip(members, last, strict=True)
        )
        done, dead = self.totals.get(callback, (surely_done, len(members) - surely_done))
        plausible = surely_done <= done <= sum(end in self.done for end in last)
        self.expect(plausible and done + dead == len(members), "group counts", callback)
