"""Invoking an app as Lambda would, and checking that it did the work."""

import json

from benchmarks import events
from benchmarks.compare import Row, interleave
from benchmarks.processes import probe, verify

UNVALIDATED = "Powertools unvalidated"
VARIABLES = {
    "AWS_LAMBDA_FUNCTION_NAME": "benchmark",
    "JOBLANE_PARTIAL_BATCH": "1",
    "POWERTOOLS_SERVICE_NAME": "benchmark",
    "POWERTOOLS_METRICS_NAMESPACE": "Benchmark",
}


def invoke(contender, kind, *, artefact=None, warm_batches=0, variant=""):
    """Return `cold_ms`, `memory_mib` and, with more batches, `warm_ms` for each of them."""
    app = f"{contender.lower().replace(' ', '_')}_{kind}{variant}"
    event, batches = events.batch(contender, kind), 1 + warm_batches
    result, logs = probe(
        "invoke", app, warm_batches, stdin=json.dumps(event), artefact=artefact, **VARIABLES
    )
    verify(f"{app}, runs of each job", result["runs"], [batches] * events.BATCH)
    verify(f"{app}, failures", result["failures"], 0)
    if contender != "fastsqs":  # It neither logs nor meters by default.
        logged = [logs.count(record["messageId"]) for record in event["Records"]]
        verify(f"{app}, logs of each job", logged, [batches] * events.BATCH)
        verify(f"{app}, metrics records", logs.count("CloudWatchMetrics"), batches)
    return result


def against_peers(work, unit, measure, targets, repeats):
    """Yield a row for each kind of job and each peer, from `measure(contender, kind)`."""
    for kind, label in events.KINDS.items():
        # Peers need a model to validate anything, so this shows what doing without would save.
        peers = targets | ({UNVALIDATED: None} if kind == "plain" else {})
        samples = interleave(
            lambda name, kind=kind: measure(name, kind), ["Joblane", *peers], repeats
        )
        for peer, target in peers.items():
            yield Row(f"{work}, {label}", samples[peer], samples["Joblane"], unit, target)
