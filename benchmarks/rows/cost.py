"""What Joblane itself spends on a job of each kind. These are counts, so one run is enough."""

import sys

from benchmarks.compare import Table
from benchmarks.events import BATCH
from benchmarks.functions import VARIABLES
from benchmarks.processes import probe
from tests.support.emulators import ministack

CAPTION = (
    "Requests and log bytes for one job, from `enqueue_many` to settlement in batches of ten. "
    "The mapping's own receives and deletes are not counted."
)
COLUMNS = {
    "SQS": ("sqs:",),
    "DynamoDB reads": ("dynamodb:Get", "dynamodb:BatchGet", "dynamodb:Query"),
    "DynamoDB writes": (
        "dynamodb:Put",
        "dynamodb:BatchWrite",
        "dynamodb:Update",
        "dynamodb:Delete",
    ),
    "Scheduler": ("scheduler:",),
}


def cells(kind, calls, log_bytes, metrics):
    def per_job(prefixes):
        return f"{sum(n for name, n in calls.items() if name.startswith(prefixes)) / BATCH:g}"

    return {
        "Job": kind,
        **{heading: per_job(prefixes) for heading, prefixes in COLUMNS.items()},
        "Log bytes": f"{log_bytes / BATCH:,.0f}",
        "Metrics": ", ".join(metrics),
    }


def rows(quick):
    with ministack() as endpoint:
        # The project's own interpreter, since this probe uses the tests' helpers.
        result, _ = probe("cost", endpoint=endpoint, python=sys.executable, **VARIABLES)
    yield Table(CAPTION, [cells(kind, **counts) for kind, counts in result.items()])
