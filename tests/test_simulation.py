import contextlib

import pytest

from joblane import BackendError
from joblane.core import attempts, leases
from joblane.core import produce as producer
from joblane.runners import batch

from simulation.world import World


@pytest.mark.parametrize("seed", range(3))
def test_no_guarantee_breaks_under_faults(seed):
    world = World(seed).run(1500)
    assert world.broken == []
    assert all(
        world.counts[kind] for kind in ("death", "duplicate", "lost answer", "throttled batch")
    )


def test_a_seed_gives_the_same_run():
    assert World(7).run(200).counts == World(7).run(200).counts


def ignoring_failure(runtime, to, message, deliver=producer.deliver_one):
    with contextlib.suppress(BackendError):
        deliver(runtime, to, message)


def holding_nothing(self, run, after=batch.Batch._after):
    after(self, run)
    self._held.clear()


def counting_deliveries(run, count=attempts.count):
    refusal = count(run)
    run.attempt = max(run.attempt, run.receives)
    return refusal


@pytest.mark.parametrize(
    ("owner", "name", "sabotage", "guarantee"),
    [
        (producer, "deliver_one", ignoring_failure, "lost"),
        (batch.Batch, "_after", holding_nothing, "FIFO order"),
        (leases.Lease, "until", lambda self: 0, "lease"),
        (attempts, "count", counting_deliveries, "short of its policy"),
    ],
    ids=["acknowledge anyway", "hold nothing back", "leases lapse at once", "count deliveries"],
)
def test_the_simulation_notices_a_broken_guarantee(monkeypatch, owner, name, sabotage, guarantee):
    monkeypatch.setattr(owner, name, sabotage)
    assert any(each.startswith(guarantee) for each in World(1).run(1500).broken)
