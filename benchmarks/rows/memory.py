"""Peak resident memory after a first batch. All have bytecode, as compiling would add to it."""

from benchmarks.artefacts import with_bytecode
from benchmarks.compare import at_least
from benchmarks.functions import against_peers, invoke


def rows(quick):
    def measure(contender, kind):
        return invoke(contender, kind, artefact=with_bytecode(contender))["memory_mib"]

    targets = {"Powertools": at_least(1)}
    return against_peers("Memory after a first batch", "MiB", measure, targets, 2 if quick else 5)
