"""The alarms. Each says what has happened, and what to do about it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from joblane.core.metrics import NET_FAILURES
from joblane.deploy import names
from joblane.deploy.dashboard import AGE, DEPTH, Metrics
from joblane.deploy.names import inline, ref, sub
from joblane.model.queue import Queue
from joblane.model.schedule import Timetable
from joblane.units import DAY, HOUR, MINUTE

Alarm = dict[str, Any]

_LONGEST_ALARM = 7 * DAY
_SOME_JANUARY = 1_704_067_200  # Fixed, so that the template is the same on every day.
_LOAD_FAILURES = {"Namespace": sub("Joblane/${AWS::StackName}"), "MetricName": "LoadFailures"}
# A replaced process is one bad minute.
_TWO_MINUTES_IN_TEN = {"EvaluationPeriods": 10, "DatapointsToAlarm": 2}
_FAILURES_ALLOWED = 4
_FAILING = (
    "Nearly all runs of {} are failing. The stack's dashboard shows its errors. Fix the job or "
    "what it calls; each run is retried until its attempts are spent."
)
_STACK = "--stack ${AWS::StackName}"


def dead_letters(queue: Queue) -> Alarm:
    text = (
        f"Queue {queue.name} has dead letters. See why with joblane dead list {_STACK}, deploy a "
        "fix, and send them back with joblane dead redrive. They expire after 14 days."
    )
    return _alarm(text) | _of_queue(names.queue_name(queue, dead=True), DEPTH)


def undelivered(queue_id: str) -> Alarm:
    text = (
        f"A schedule, rule or topic could not reach a queue. Its events wait in ${{{queue_id}"
        ".QueueName}, with the error in their attributes. Mend the queue's policy or key, and send "
        "them again within 14 days."
    )
    return _alarm(text) | _of_queue(names.name_of(queue_id), DEPTH)


def backlog(queue: Queue) -> Alarm:
    text = (
        f"A job has waited too long in queue {queue.name}. Run joblane check {_STACK} to see "
        "whether anything reads it. If so, raise the queue's concurrency or max_instances."
    )
    threshold = max(HOUR, 2 * queue.visibility)
    return _alarm(text, threshold) | _of_queue(names.queue_name(queue), AGE)


def function_errors(queue: Queue) -> Alarm:
    text = (
        f"Nearly every invocation of queue {queue.name}'s function fails. Run joblane check "
        f"{_STACK}, look in log group ${{{names.of(queue, 'Logs')}}} for a crash, a timeout or a "
        "lack of memory, and deploy a fix or the last version. Jobs wait in the queue."
    )
    # Each invocation counts as 0 or 1 errors, so the average is the share that failed.
    share = _of_function(queue, "Errors") | {"Statistic": "Average", "Period": MINUTE}
    # On a quiet queue, the second failure is a visibility timeout after the first.
    window = {"EvaluationPeriods": max(10, math.ceil(queue.visibility / MINUTE) + 4)}
    return _alarm(text, 0.9) | share | _TWO_MINUTES_IN_TEN | window


def throttles(queue: Queue) -> Alarm:
    text = (
        f"Lambda is throttling queue {queue.name}'s function, so jobs are late. Raise its reserved "
        "concurrency or the account's quota, or set a lower max_instances on the queue."
    )
    counted = _of_function(queue, "Throttles") | {"Statistic": "Sum", "Period": MINUTE}
    return _alarm(text) | counted | _TWO_MINUTES_IN_TEN


def load_failures() -> Alarm:
    text = (
        f"A function fails as it loads, so it runs no job. Run joblane check {_STACK} to see which "
        "and why, and deploy a fix or the last version. Jobs wait in their queues."
    )
    return _alarm(text) | _LOAD_FAILURES | {"Statistic": "Sum", "Period": 5 * MINUTE}


def load_failure_filter(log_group: Any, log_format: object) -> dict[str, Any]:
    """Count failed loads from the log, since Lambda's metrics cannot tell one from a crash."""
    failed = '($.record.status = "error" || $.record.status = "failure")'
    as_json = f'{{ $.type = "platform.initReport" && {failed} }}'
    counted = {
        "MetricNamespace": _LOAD_FAILURES["Namespace"],
        "MetricName": _LOAD_FAILURES["MetricName"],
        "MetricValue": "1",
    }
    return {
        "LogGroupName": log_group,
        "FilterPattern": as_json if log_format == "JSON" else 'INIT_REPORT "Status: error"',
        "MetricTransformations": [counted],
    }


def failing(job: str, metrics: Metrics) -> Alarm:
    counted = _metric(metrics.namespace, NET_FAILURES, service=metrics.service, job=job)
    summed = {"Statistic": "Sum", "Period": 5 * MINUTE}
    return _alarm(_FAILING.format(f"job {job}"), _FAILURES_ALLOWED) | counted | summed


def any_failing(metrics: Metrics) -> Alarm:
    """One query for every job, where a stack has no room for an alarm each."""
    query = (
        f'SELECT SUM({NET_FAILURES}) FROM SCHEMA("{inline(metrics.namespace)}", job, service) '
        f"WHERE service = '{inline(metrics.service)}' GROUP BY job ORDER BY SUM() DESC"
    )
    expression = sub(query) if "${" in query else query
    summed = {"Id": "failing", "Expression": expression, "Period": 5 * MINUTE, "ReturnData": True}
    return _alarm(_FAILING.format("one job"), _FAILURES_ALLOWED) | {"Metrics": [summed]}


def silence(job: str, tables: Sequence[Timetable], metrics: Metrics) -> Alarm | None:
    """Return an alarm for a scheduled job that has stopped, if CloudWatch can wait that long."""
    # Where stages differ, only the rarest schedule may be on.
    choose = max if any(table.stages for table in tables) else min
    window = choose(map(_longest_silence, tables), default=math.inf)
    if window > _LONGEST_ALARM:
        return None
    text = (
        f"Scheduled job {job} has stopped running. Run joblane check {_STACK} to see whether its "
        "schedule and function work, and joblane status to see whether it waits in a queue."
    )
    period = HOUR if window > 3 * HOUR else 5 * MINUTE
    return (
        _alarm(text, 1)
        | _metric(metrics.namespace, "Duration", service=metrics.service, job=job)
        | {
            "Statistic": "SampleCount",
            "Period": period,
            "EvaluationPeriods": math.ceil(window / period),
            "ComparisonOperator": "LessThanThreshold",
            "TreatMissingData": "breaching",
        }
    )


def _longest_silence(table: Timetable) -> float:
    if table.every:
        return max(min(2 * table.every, table.every + 2 * HOUR), 15 * MINUTE)
    # Probing each hour of five weeks, and each month, finds the longest gap to within an hour.
    offsets = (*range(0, 35 * DAY, HOUR), *range(0, 366 * DAY, 15 * DAY))
    probes = (_SOME_JANUARY + offset for offset in offsets)
    gap: float = max((table.next_after(probe) or math.inf) - probe for probe in probes)
    return gap + 2 * HOUR


def _alarm(text: str, threshold: float = 0) -> Alarm:
    return {
        "AlarmDescription": sub(text) if "${" in text else text,
        "AlarmActions": [ref(names.ALARM_TOPIC)],
        "EvaluationPeriods": 1,
        "Threshold": threshold,
        "ComparisonOperator": "GreaterThanThreshold",
        "TreatMissingData": "notBreaching",
    }


def _of_queue(name: Any, metric: str) -> dict[str, Any]:
    return _metric("AWS/SQS", metric, QueueName=name) | {"Statistic": "Maximum", "Period": MINUTE}


def _of_function(queue: Queue, metric: str) -> dict[str, Any]:
    return _metric("AWS/Lambda", metric, FunctionName=ref(names.of(queue, "Function")))


def _metric(namespace: Any, name: str, **by: Any) -> dict[str, Any]:
    dimensions = [{"Name": key, "Value": value} for key, value in by.items()]
    return {"Namespace": namespace, "MetricName": name, "Dimensions": dimensions}
