"""The template's alarms, evaluated as CloudWatch would on made-up minutes."""

import statistics

import pytest

from support.events import json_lines, record
from support.projects import Project
from support.templates import of_type


@pytest.fixture(scope="module")
def resources(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("alarms"))
    project.app("router.job('Job', schedule=Schedule(every=60))(lambda: 0)")
    return project.template()["Resources"]


def fires(resources, name, minutes):
    """`minutes` holds the values that the alarm's metric was given in each of the last ten."""
    alarm = resources[name]["Properties"]
    width, periods = alarm["Period"] // 60, alarm["EvaluationPeriods"]
    assert width * periods <= 10
    recent = [minutes.get(minute, []) for minute in range(10 - width * periods, 10)]
    groups = [
        [v for each in recent[n : n + width] for v in each] for n in range(0, len(recent), width)
    ]
    statistic = {"Sum": sum, "Average": statistics.mean}[alarm["Statistic"]]
    breaching = [each for each in groups if each and statistic(each) > alarm["Threshold"]]
    return len(breaching) >= alarm.get("DatapointsToAlarm", periods)


@pytest.mark.parametrize(
    ("name", "minutes", "expected"),
    [
        ("DefaultErrorsAlarm", {3: [1], 9: [1]}, True),
        ("DefaultErrorsAlarm", {9: [1]}, False),
        ("DefaultErrorsAlarm", {minute: [1, 0, 0] for minute in range(10)}, False),
        ("DefaultThrottledAlarm", {8: [4], 9: [7]}, True),
        ("LoadFailureAlarm", {9: [1]}, True),
    ],
)
def test_a_function_that_cannot_work_raises_an_alarm(resources, name, minutes, expected):
    assert fires(resources, name, minutes) is expected


@pytest.mark.parametrize(
    ("failed", "finished", "expected"),
    [(5, 0, True), (200, 5, True), (200, 50, False), (2, 0, False)],
)
def test_a_job_raises_an_alarm_when_nearly_all_its_runs_fail(
    resources, router, capsys, failed, finished, expected
):
    router.job("Job")(lambda n: 1 / n)
    runs = [record("Job", {"n": n}) for n in [0] * failed + [1] * finished]
    router.handler({"Records": runs}, None)
    metric = resources["JobFailingAlarm"]["Properties"]["MetricName"]
    values = [line[metric] for line in json_lines(capsys.readouterr().out) if metric in line]
    assert fires(resources, "JobFailingAlarm", {9: values}) is expected


def test_the_load_alarm_reads_what_the_filter_counts(resources):
    [counted] = resources["DefaultLoadFailures"]["Properties"]["MetricTransformations"]
    alarm = resources["LoadFailureAlarm"]["Properties"]
    assert counted["MetricNamespace"] == alarm["Namespace"]
    assert counted["MetricName"] == alarm["MetricName"]


def test_the_filter_follows_the_logs_format(project):
    project.app("")
    project.write("infra/a.yaml", "Globals: {Function: {LoggingConfig: {LogFormat: JSON}}}")
    counting = project.template()["Resources"]["DefaultLoadFailures"]["Properties"]
    assert counting["FilterPattern"].startswith('{ $.type = "platform.initReport"')


def test_each_alarm_says_what_to_do(resources):
    texts = [
        str(a["Properties"]["AlarmDescription"])
        for a in of_type(resources, "CloudWatch::Alarm").values()
    ]
    verbs = ("Run joblane", "See why", "Raise", "Fix", "Mend")
    assert [text for text in texts if not any(verb in text for verb in verbs)] == []
