"""The dashboard."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from joblane.deploy import names
from joblane.deploy.names import inline
from joblane.model.queue import Queue

DEPTH, AGE = "ApproximateNumberOfMessagesVisible", "ApproximateAgeOfOldestMessage"


class Metrics(NamedTuple):
    """Where Joblane's own metrics are. Each is a string or a reference."""

    namespace: Any
    service: Any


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
            namespace, service = map(inline, metrics)
            scope = f'{{"{namespace}",job,service}} service="{service}"'
            searches = [
                f"SEARCH('{scope} MetricName=\"{m}\"', '{statistic}', 60)" for m in measures
            ]
            lines = [[{"id": f"e{n}", "expression": each}] for n, each in enumerate(searches)]
            yield widget("metric", title, 6, metrics=lines)
    for title, metric, dead in (
        ("Backlog", DEPTH, False),
        ("Oldest job, in seconds", AGE, False),
        ("Dead letters", DEPTH, True),
    ):
        series = [
            ["AWS/SQS", metric, "QueueName", inline(names.queue_name(q, dead)), {"label": q.name}]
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
