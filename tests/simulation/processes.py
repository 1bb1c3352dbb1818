"""The processes of a world: producers, Lambda's instances and workers. None has threads.

Jobs overlap by nesting: while one runs, another process or another of a worker's threads may
take its turn.
"""

import contextvars
import dataclasses
import json
import logging

from joblane.core import receipts
from joblane.core.decode import Decoder
from joblane.core.lifecycle import prepare
from joblane.core.telemetry import Telemetry
from joblane.process.deadline import Gone
from joblane.runners.handler import Handler
from joblane.worker.pool import Cap, Origin, Pool

from simulation.faults import DIES, Faulty

THREADS, CAPPED = 3, "job0"


class _Watching(Telemetry):
    def __init__(self, world):
        super().__init__(logging.Logger("quiet", 100), line_per_job=True)
        self._world = world

    def report(self, delivery, event, outcome):
        if "scheduled_at" in delivery.envelope.fields and delivery.spec:
            name = event.job.removeprefix("old-")
            [job] = [job for job in self._world.jobs if job.name == name]
            self._world.ledger.expect_tick(event.id, job)
        self._world.ledger.reported(event)


class Process:
    """A producer, which faults reach but never kill."""

    mortal = False

    def __init__(self, world, router):
        self.world, backend = world, Faulty(self, world.backend)
        self.collaborators = {
            "connect": lambda: backend,
            "clock": world.clock,
            "chance": world.random.random,
            "telemetry": _Watching(world),
            "sandboxed": True,
        }
        self.system = dataclasses.replace(router.system, **self.collaborators)
        #: The ids of the jobs that a fault here may touch.
        self.in_hand = []
        #: What waits for the background thread.
        self.background = []
        #: For each thread, the job that it has finished and not yet followed with another.
        self.just_done = {}
        self.thread = 0

    def fault(self, kind, chance):
        world = self.world
        if world.random.random() >= chance * world.roughness:
            return False
        world.counts[kind] += 1
        world.ledger.excuses.update(self.in_hand)
        return True

    def may_die(self, chance):
        if self.mortal and self.fault("death", chance):
            self.world.ledger.unrecorded.update(self.just_done.values())
            raise Gone

    def catch_up(self):
        while self.background:
            self.background.pop(0)()

    def take(self, source, records):
        """Return whether the process has lived through a batch."""
        self.in_hand = [id_of(record) for record in records]
        self.batch = source, records
        try:
            contextvars.Context().run(self.work, source, records)
        except Gone:
            return False
        self.just_done.clear()
        self.background.clear()
        return True

    def overlap(self):
        """Let another of this process's threads work, if it has any."""


class Instance(Process):
    mortal = True

    def __init__(self, world, router):
        super().__init__(world, router)
        self._handler = Handler(self.system)

    def work(self, source, records):
        answer = self._handler({"Records": records})
        self.just_done.clear()
        self.may_die(DIES)
        reported = {failure["itemIdentifier"] for failure in answer["batchItemFailures"]}
        done = [each["receiptHandle"] for each in records if each["messageId"] not in reported]
        self.world.backend.delete(source, done)


class Worker(Process):
    mortal = True

    def work(self, source, records):
        ended = []
        self._pool = pool = Pool(self.system, THREADS, self._fail, {CAPPED: [Cap(1)]})
        runs = [*map(Decoder(self.system, source), records)]
        prepare(self.system, runs)
        pool.submit(runs, Origin(ended.append, lambda run: False))
        pool.serve(pool.lifecycle())
        self.just_done.clear()
        self.catch_up()
        self.world.ledger.expect(len(ended) == len(runs), "left in a worker", self.in_hand[0])
        receipts.delete([run for run in ended if run.acknowledged])
        receipts.hide([run for run in ended if not run.acknowledged])

    def overlap(self):
        if self.fault("worker stopped", 0.05):
            self._pool.close()
        elif self.thread < THREADS - 1:
            self.thread += 1
            self._pool.serve(self._pool.lifecycle())
            self.just_done.pop(self.thread, None)
            self.thread -= 1

    def _fail(self, error):
        raise error


def id_of(record):
    return json.loads(record["body"]).get("id")
