"""Alarms and the dashboard."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from joblane.declarations.queue import Queue
from joblane.declarations.schedule import Timetable
from joblane.declarations.spec import JobSpec
from joblane.declarations.values import DAY, HOUR, MINUTE
from joblane.infra import names

_DEPTH, _AGE = "ApproximateNumberOfMessagesVisible", "ApproximateAgeOfOldestMessage"
_LONGEST_ALARM = 7 * DAY
_SOME_JANUARY = 1_704_067_200  # Fixed, so that the template is the same on every day.


class Metrics(NamedTuple):
    """Where Joblane's own metrics are. Each is a string or a reference."""

    namespace: Any
    service: Any


def not_empty(queue_name: Any, description: str) -> dict[str, Any]:
    return _queue_alarm(queue_name, description, _DEPTH, 0)


def backlog(queue: Queue) -> dict[str, Any]:
    description = f"A job has waited too long in queue {queue.name}"
    return _queue_alarm(names.queue_name(queue), description, _AGE, max(HOUR, 2 * queue.visibility))


def silence(spec: JobSpec, metrics: Metrics) -> dict[str, Any] | None:
    """Return an alarm for a scheduled job that has stopped, if CloudWatch can wait that long."""
    window = min(map(_longest_silence, spec.timetables), default=math.inf)
    if window > _LONGEST_ALARM:
        return None
    period = HOUR if window > 3 * HOUR else 5 * MINUTE
    dimensions = {"service": metrics.service, "job": spec.name}
    return _alarm(
        f"Scheduled job {spec.name} has stopped running", metrics.namespace, "Duration", dimensions
    ) | {
        "Statistic": "SampleCount",
        "Period": period,
        "EvaluationPeriods": math.ceil(window / period),
        "Threshold": 1,
        "ComparisonOperator": "LessThanThreshold",
        "TreatMissingData": "breaching",
    }


def dashboard(queues: Sequence[Queue], metrics: Metrics | None) -> dict[str, Any]:
    lines = ",\n".join(f"  {json.dumps(widget)}" for widget in _widgets(queues, metrics))
    return {"DashboardBody": names.sub(f'{{"widgets": [\n{lines}\n]}}\n')}


def _widgets(queues: Sequence[Queue], metrics: Metrics | None) -> Iterator[dict[str, Any]]:
    def widget(kind: str, title: str, width: int = 8, **more: Any) -> dict[str, Any]:
        properties = {"title": title, "region": "${AWS::Region}", **more}
        return {"type": kind, "width": width, "height": 6, "properties": properties}

    for title, statistic, *measures in (
        ("Finished, by job", "Sum", "Finished"),
        ("Failures, by job", "Sum", "Retrying", "Dead", "Failed"),
        ("Duration, p95 in ms", "p95", "Duration"),
        ("Queue wait, p95 in ms", "p95", "QueueWait"),
    ):
        if metrics:
            namespace, service = map(_inline, metrics)
            scope = f'{{"{namespace}",job,service}} service="{service}"'
            searches = [
                f"SEARCH('{scope} MetricName=\"{m}\"', '{statistic}', 60)" for m in measures
            ]
            lines = [[{"id": f"e{n}", "expression": each}] for n, each in enumerate(searches)]
            yield widget("metric", title, 6, metrics=lines)
    for title, metric, dead in (
        ("Backlog", _DEPTH, False),
        ("Oldest job, in seconds", _AGE, False),
        ("Dead letters", _DEPTH, True),
    ):
        series = [
            ["AWS/SQS", metric, "QueueName", _inline(names.queue_name(q, dead)), {"label": q.name}]
            for q in queues
        ]
        yield widget("metric", title, metrics=series, stat="Maximum", period=60)
    if sources := [f"SOURCE '${{{names.of(q, 'Logs')}}}'" for q in queues if not q.worker_only]:
        steps = [
            "filter ispresent(exception_name)",
            "fields @timestamp, job, job_id, attempt, outcome, exception_name, error",
            "sort @timestamp desc",
            "limit 50",
        ]
        yield widget("log", "Recent errors", 24, query=" | ".join(sources + steps), view="table")


def _inline(value: Any) -> str:
    """Return a string or a reference as part of an `Fn::Sub` text."""
    match value:
        case {"Ref": name}:
            return f"${{{name}}}"
        case {"Fn::GetAtt": [name, attribute]}:
            return f"${{{name}.{attribute}}}"
        case {"Fn::Sub": str(text)}:
            return text
    return str(value).replace("${", "${!")


def _longest_silence(table: Timetable) -> float:
    if table.every:
        return max(min(2 * table.every, table.every + 2 * HOUR), 15 * MINUTE)
    # Probing each hour of five weeks, and each month, finds the longest gap to within an hour.
    offsets = (*range(0, 35 * DAY, HOUR), *range(0, 366 * DAY, 15 * DAY))
    probes = (_SOME_JANUARY + offset for offset in offsets)
    gap: float = max((table.next_after(probe) or math.inf) - probe for probe in probes)
    return gap + 2 * HOUR


def _queue_alarm(queue_name: Any, description: str, metric: str, threshold: int) -> dict[str, Any]:
    return _alarm(description, "AWS/SQS", metric, {"QueueName": queue_name}) | {
        "Statistic": "Maximum",
        "Period": MINUTE,
        "EvaluationPeriods": 1,
        "Threshold": threshold,
        "ComparisonOperator": "GreaterThanThreshold",
        "TreatMissingData": "notBreaching",
    }


def _alarm(description: str, namespace: Any, metric: str, by: dict[str, Any]) -> dict[str, Any]:
    return {
        "AlarmDescription": description,
        "AlarmActions": [names.ref(names.ALARM_TOPIC)],
        "Namespace": namespace,
        "MetricName": metric,
        "Dimensions": [{"Name": name, "Value": value} for name, value in by.items()],
    }
