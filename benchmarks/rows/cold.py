"""Import and first batch, from each artefact as `sam build` leaves it."""

from benchmarks.artefacts import as_built
from benchmarks.compare import at_least
from benchmarks.functions import against_peers, invoke


def rows(quick):
    def measure(contender, kind):
        return invoke(contender, kind, artefact=as_built(contender))["cold_ms"]

    targets = {"fastsqs": at_least(3), "Powertools": at_least(3)}
    return against_peers("Cold start as built", "ms", measure, targets, 3 if quick else 11)
