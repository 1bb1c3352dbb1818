"""What jobs that are declared but not used add to a cold start."""

from functools import partial
from statistics import median

from benchmarks.artefacts import DECLARED, as_built
from benchmarks.compare import Row, Target, interleave
from benchmarks.events import KINDS
from benchmarks.functions import invoke
from benchmarks.processes import verify

APPS = {f"{DECLARED} jobs": (DECLARED, "_many"), "1 job": (1, "")}
TARGET = Target("at most 10 ms more", lambda row: median(a - b for a, b in row.pairs) <= 10)


def measure(kind, name):
    declared, variant = APPS[name]
    result = invoke("Joblane", kind, artefact=as_built("Joblane"), variant=variant)
    verify("jobs declared", result["declared"], declared)
    return result["cold_ms"]


def rows(quick):
    for kind, label in KINDS.items():
        many, one = interleave(partial(measure, kind), APPS, 5 if quick else 21).values()
        yield Row(f"Cold start with unused jobs, {label}", many, one, "ms", TARGET)
