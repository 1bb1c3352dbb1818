import contextlib
import itertools

import pytest

from joblane import BackendError
from joblane.core import attempts, lanes, leases, lifecycle, produce, receipts
from joblane.features import FEATURES, once
from joblane.features.limits import slot
from joblane.features.limits.line import Line
from joblane.producer.options import JobOptions, Options
from joblane.worker.pool import Cap

from simulation import jobs
from simulation.world import SEND_OPTIONS, World


@pytest.mark.parametrize("seed", range(4))
def test_no_guarantee_breaks_under_faults(seed):
    assert World(seed).run(500).broken == []


def test_every_kind_of_fault_and_process_occurs():
    faults = {"death", "duplicate", "lost answer", "refused entry", "throttled batch"}
    processes = {"batches by instances", "batches by workers"}
    assert faults | processes <= (+World(2).run(300).counts).keys()


def test_a_seed_gives_the_same_run():
    assert World(7).run(100).counts == World(7).run(100).counts


def test_every_option_of_a_job_is_typed_and_drawn():
    assert FEATURES.options.keys() <= JobOptions.__annotations__.keys() == jobs.OPTIONS.keys()


def test_every_option_of_a_call_is_typed_and_drawn():
    known = produce.SEND_OPTIONS | FEATURES.send_options
    assert known == Options.__annotations__.keys() == SEND_OPTIONS.keys()


BACKWARDS = itertools.count(10**8, -1)


async def ignoring_failure(*arguments, **more):
    with contextlib.suppress(BackendError):
        await produce.send(*arguments, **more)


def without_groups(self, runs):
    self._ready.extend((next(self._places), run) for run in runs)


async def counting_deliveries(self, recall=attempts.Attempts.recall):
    await recall(self)
    self.number = max(self.number, self._delivery.receives)


async def recording_late(self, outcome, release=once.Once.release):
    self.run.is_awaited = True
    await release(self, outcome)


@pytest.mark.parametrize(
    ("owner", "name", "sabotage", "guarantee", "likely"),
    [
        (lifecycle, "send", ignoring_failure, "lost", 2),
        (lanes.Lanes, "add", without_groups, "FIFO order", 3),
        (leases.Lease, "until", lambda self: 0, "limit", 5),
        (attempts.Attempts, "recall", counting_deliveries, "short of its policy", 2),
        (receipts, "_visibility", lambda run: 600, "late", 3),
        (once.Once, "release", recording_late, "once", 7),
        (slot, "next_number", lambda clock: f"{next(BACKWARDS):09}", "order", 8),
        (Line, "aim", lambda self, allowance, delay: delay + 500, "idle allowance", 3),
        (Cap, "allows", lambda self, now: True, "worker's cap", 5),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_simulation_notices_a_broken_guarantee(
    monkeypatch, owner, name, sabotage, guarantee, likely
):
    monkeypatch.setattr(owner, name, sabotage)
    worlds = (World(seed).run(300) for seed in range(likely, 60))
    assert any(each.startswith(guarantee) for world in worlds for each in world.broken)
