"""Import and first batch, once the peers' artefacts are compiled as Joblane's is."""

from benchmarks.artefacts import with_bytecode
from benchmarks.compare import AHEAD
from benchmarks.functions import against_peers, invoke


def rows(quick):
    def measure(contender, kind):
        return invoke(contender, kind, artefact=with_bytecode(contender))["cold_ms"]

    targets = {"fastsqs": AHEAD, "Powertools": AHEAD}
    return against_peers(
        "Cold start, all with bytecode", "ms", measure, targets, 5 if quick else 15
    )
