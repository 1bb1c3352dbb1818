"""What a job costs in a warm function. fastsqs neither logs nor meters; the others do both."""

from benchmarks.compare import AHEAD, at_least
from benchmarks.events import BATCH
from benchmarks.functions import against_peers, invoke


def rows(quick):
    def measure(contender, kind):
        return invoke(contender, kind, warm_batches=1000)["warm_ms"] * 1e3 / BATCH

    targets = {"fastsqs": AHEAD, "Powertools": at_least(3)}
    return against_peers("Warm cost of a job", "µs", measure, targets, 3 if quick else 7)
