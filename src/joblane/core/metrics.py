"""Metrics, in CloudWatch's embedded format.

They obey Powertools' variables. Its writer is not used, since importing it would add a quarter
to the cold start of a function whose jobs succeed.
"""

import time
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Protocol

from joblane.core.delivery import Delivery
from joblane.core.outcome import Finished, Outcome

NAMESPACE = "Joblane"
#: The variables that say where metrics go. A stack has an output for each.
VARIABLES = ("POWERTOOLS_METRICS_NAMESPACE", "POWERTOOLS_SERVICE_NAME")
#: Summed over any period, this is above zero only if over nine runs in ten failed.
NET_FAILURES = "NetFailures"
_WEIGHTS = {"retrying": 1, "dead": 1, "failed": 1, "finished": -9, "snoozed": -9, "handed_off": -9}
_UNITS = {NET_FAILURES: "None", "Duration": "Milliseconds", "QueueWait": "Milliseconds"}
_MAX_VALUES = 100  # of one metric in one record
_TRUE = ("1", "y", "yes", "t", "true", "on")


class Settled(Protocol):
    """What metrics need of a run."""

    delivery: Delivery
    outcome: Outcome | None
    started: float
    duration: float | None
    kept_since: float | None


class Measures(NamedTuple):
    ids: dict[str, list[str]]
    durations: list[float]
    waits: list[int]


class Tally:
    """The runs that have ended since metrics were last written. It keeps no bodies."""

    def __init__(self) -> None:
        #: By job name, for up to a hundred runs each.
        self.full: list[tuple[str, Measures]] = []
        self.open: dict[str, Measures] = {}

    def add(self, runs: Iterable[Settled]) -> None:
        """A run with no outcome was not reached in time."""
        for run in runs:
            delivery, outcome, duration = run.delivery, run.outcome, run.duration
            name, kind = delivery.name, outcome.kind if outcome else "deferred"
            ids, durations, waits = self.open.get(name) or self._start(name)
            (same := ids.setdefault(kind, [])).append(delivery.id)
            if isinstance(outcome, Finished) and outcome.error is not None and not outcome.handled:
                ids.setdefault("unhandled_code", []).append(delivery.id)
            if duration is not None:
                durations.append(int(duration * 1e6) / 1e3)
                known = delivery.receives == 1 and delivery.record.get("attributes")
                sent = known and known.get("SentTimestamp")
                if sent := run.kept_since * 1e3 if run.kept_since else sent:
                    wait = int(run.started * 1e3) - int(sent)
                    waits.append(wait if wait > 0 else 0)
            if len(durations) == _MAX_VALUES or len(same) == _MAX_VALUES:
                self.full.append((name, self.open.pop(name)))

    def _start(self, name: str) -> Measures:
        return self.open.setdefault(name, Measures({}, [], []))


def are_disabled(variables: Mapping[str, Any]) -> bool:
    disabled = variables.get("POWERTOOLS_METRICS_DISABLED", variables.get("POWERTOOLS_DEV"))
    return str(disabled).lower() in _TRUE


class Records:
    """Makes the records of one process."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._namespace = variables.get("POWERTOOLS_METRICS_NAMESPACE") or NAMESPACE
        service = variables.get("POWERTOOLS_SERVICE_NAME")
        self._service = {"service": service} if service else {}

    def of(self, job: str, measures: Measures) -> dict[str, Any]:
        ids, durations, waits = measures
        values: dict[str, Any] = {}
        net = 0
        for kind, some in ids.items():
            values[kind.title().replace("_", "")] = len(some)
            net += _WEIGHTS.get(kind, 0) * len(some)
        for metric, value in ((NET_FAILURES, net), ("Duration", durations), ("QueueWait", waits)):
            if value:
                values[metric] = value
        directive = {
            "Namespace": self._namespace,
            "Dimensions": [[*self._service, "job"]],
            "Metrics": [{"Name": name, "Unit": _UNITS.get(name, "Count")} for name in values],
        }
        header = {"Timestamp": int(time.time() * 1e3), "CloudWatchMetrics": [directive]}
        return {"_aws": header, **self._service, "job": job, "job_ids": ids, **values}
