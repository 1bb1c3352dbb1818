"""How long a warm function takes over a batch of sync jobs that wait."""

from benchmarks.compare import Row, at_least, interleave
from benchmarks.functions import invoke


def rows(quick):
    def measure(contender):
        return invoke(contender, "waiting", warm_batches=2)["warm_ms"]

    peer, ours = interleave(measure, ["Powertools", "Joblane"], 2 if quick else 5).values()
    yield Row("Billed time, 10 sync jobs that wait 50 ms", peer, ours, "ms", at_least(8))
