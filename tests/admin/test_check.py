import copy
import json
import re
from types import SimpleNamespace

import pytest

from joblane import Queue, Router
from joblane.testing import Sandbox

from support.projects import Project
from support.templates import arn

TICK = '{"job": "Tidy", "scheduled_at": "<aws.scheduler.scheduled-time>"}'


def resource(kind, **properties):
    return {"Type": f"AWS::{kind}", "Properties": properties}


VARIABLES = {
    "JOBLANE_QUEUE_DEFAULT": {"Ref": "Work"},
    "JOBLANE_DEAD_DEFAULT": {"Ref": "Dead"},
    "JOBLANE_TABLE": {"Ref": "Table"},
    "JOBLANE_PARTIAL_BATCH": "1",
}
KEYS = [{"AttributeName": "pk", "KeyType": "HASH"}, {"AttributeName": "sk", "KeyType": "RANGE"}]
SHARED = {
    "Work": resource(
        "SQS::Queue",
        VisibilityTimeout=60,
        RedrivePolicy={"deadLetterTargetArn": arn("Dead"), "maxReceiveCount": 100},
    ),
    "Dead": resource("SQS::Queue"),
    "Table": resource(
        "DynamoDB::Table",
        AttributeDefinitions=[{"AttributeName": n, "AttributeType": "S"} for n in ("pk", "sk")],
        KeySchema=KEYS,
        TimeToLiveSpecification={"AttributeName": "expires", "Enabled": True},
    ),
    "Timer": resource(
        "Scheduler::Schedule",
        ScheduleExpression="rate(1 hour)",
        Target={"Arn": arn("Work"), "Input": TICK},
    ),
}
FUNCTION = {
    "Runtime": "python3.13",
    "Handler": "app.handler",
    "Timeout": 10,
    "RecursiveLoop": "Allow",
    "Environment": {"Variables": VARIABLES},
}
REPORTS = {"FunctionResponseTypes": ["ReportBatchItemFailures"]}
CDK = SHARED | {
    "Role": resource("IAM::Role"),
    "Function": resource("Lambda::Function", Role=arn("Role"), **FUNCTION),
    "Mapping": resource(
        "Lambda::EventSourceMapping",
        FunctionName={"Ref": "Function"},
        EventSourceArn=arn("Work"),
        **REPORTS,
    ),
}


APP = """
    tidy = router.job("Tidy", schedule=Schedule(every=3600))(lambda: None)

    def wrapped(event, context):
        return router.handler(event, context)
"""


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    """Return what `check` finds, apart from the permissions that no template can show."""
    project = Project(tmp_path_factory.mktemp("check"))
    project.app(APP)
    project.write("web.py", "def handler(event, context): ...")

    def run(resources, **sections):
        project.write("theirs.json", json.dumps({"Resources": resources, **sections}))
        found = json.loads(project.cli("check", "theirs.json", "--json", code=None).stdout)
        unseen = [each for each in found if "allowed to do" in each["problem"]]
        assert [each["level"] for each in unseen] == ["unchecked"]
        return [SimpleNamespace(**each) for each in found if each not in unseen]

    return run


def changed(changes):
    resources = copy.deepcopy(CDK)
    for path, value in changes.items():
        name, *keys, last = path.split(".")
        properties = resources[name]["Properties"]
        for key in keys:
            properties = properties[key]
        properties.pop(last) if value is None else properties.update({last: value})
    return resources


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"Timer.ScheduleExpression": "rate(60 minutes)"},
        {
            "Timer.ScheduleExpression": "cron(0 0/1 ? * * *)",
            "Timer.ScheduleExpressionTimezone": "Etc/UTC",
        },
        {"Mapping.FunctionResponseTypes": {"Fn::If": ["A", *2 * [["ReportBatchItemFailures"]]]}},
    ],
    ids=range(4),
)
def test_a_sound_template_has_no_findings(findings, changes):
    assert findings(changed(changes)) == []


def test_a_handler_that_may_wrap_the_routers_is_unchecked(findings):
    [finding] = findings(changed({"Function.Handler": "app.wrapped"}))
    assert finding.level == "unchecked"


@pytest.mark.parametrize(
    ("path", "value", "fix"),
    [
        ("Mapping.FunctionResponseTypes", None, "ReportBatchItemFailures"),
        ("Mapping.FilterCriteria", {"Filters": [{"Pattern": "{}"}]}, "Remove FilterCriteria"),
        ("Mapping.Enabled", False, "Add an event source mapping"),
        ("Work.VisibilityTimeout", None, "at least 60"),
        ("Work.RedrivePolicy", None, "Add a RedrivePolicy"),
        ("Work.RedrivePolicy.maxReceiveCount", 3, "Set maxReceiveCount"),
        ("Work.MessageRetentionPeriod", 600, "MessageRetentionPeriod"),
        ("Work.FifoQueue", True, "FifoQueue"),
        ("Function.Runtime", "nodejs22.x", "python3.11 or later"),
        ("Function.Runtime", "python3.9", "python3.11 or later"),
        ("Function.Handler", "index.handler", "Set Handler to app.handler"),
        ("Function.Handler", "web.handler", "Set Handler to app.handler"),
        ("Function.Handler", "app.tidy", "Set Handler to app.handler"),
        ("Function.Handler", "app.Router", "Set Handler to app.handler"),
        ("Function.Runtime", None, "python3.11 or later"),
        ("Work.RedrivePolicy.deadLetterTargetArn", arn("Work"), "names another queue"),
        ("Timer.ScheduleExpression", "cron(0 0 1 1 ? *)", "Add a schedule"),
        ("Timer.Target.Input", TICK[:-1], "Send {"),
        ("Timer.Target.Input", TICK.replace("{", '{"data": {"days": 3}, '), "Send {"),
        ("Table.KeySchema", KEYS[:1], "sort key sk"),
        ("Function.Environment.Variables.JOBLANE_DEAD_DEFAULT", {"Ref": "Work"}, "dead-letter"),
        ("Function.ReservedConcurrentExecutions", 5, "MaximumConcurrency"),
        ("Function.Environment.Variables.JOBLANE_TABLE", None, "pk and sk"),
        ("Function.Environment.Variables.JOBLANE_PARTIAL_BATCH", None, "Set it to 1"),
        ("Timer.Target.Arn", arn("Dead"), "Add a schedule"),
        ("Function.Environment.Variables.JOBLANE_DEAD_DEFAULT", arn("Dead"), "queue's URL"),
        ("Timer.State", "DISABLED", "Add a schedule for cron(0 * * * ? *)"),
    ],
)
def test_each_fault_gives_one_error_with_its_fix(findings, path, value, fix):
    [finding] = findings(changed({path: value}))
    assert finding.level == "error"
    assert fix in finding.fix


def test_sams_events_and_globals_are_understood(findings):
    function = resource(
        "Serverless::Function",
        Events={"Jobs": {"Type": "SQS", "Properties": {"Queue": arn("Work"), **REPORTS}}},
    )
    assert findings(SHARED | {"Function": function}, Globals={"Function": FUNCTION}) == []


def test_what_is_merely_risky_is_a_warning(findings):
    [direct] = findings(changed({"Timer.Target": {"Arn": arn("Function"), "Input": TICK}}))
    assert direct.level == "warning"
    assert "drops a run" in direct.problem


def test_queues_in_another_stack_are_unchecked_and_their_mapping_is_not(findings):
    resources = changed(
        {
            "Function.Environment.Variables.JOBLANE_QUEUE_DEFAULT": {"Fn::ImportValue": "WorkUrl"},
            "Function.Environment.Variables.JOBLANE_DEAD_DEFAULT": {"Fn::ImportValue": "Dead"},
            "Mapping.EventSourceArn": {"Fn::ImportValue": "Work"},
            "Mapping.FunctionResponseTypes": None,
            "Timer.Target.Arn": {"Fn::ImportValue": "Work"},
        }
    )
    del resources["Work"], resources["Dead"]
    assert [each.level for each in findings(resources)] == ["unchecked", "error", "unchecked"]


def test_the_advised_schedule_body_and_the_earlier_one_pass_a_default_job_by(findings):
    [finding] = findings(changed({"Timer.State": "DISABLED"}))
    router = Router([Queue("default", default_job="Other")])
    for name in ("Tidy", "Other"):
        router.job(name, overlap="allow")(lambda: None)
    with Sandbox(router) as box:
        box.send(re.search(r"sends (\{.*\})", finding.fix)[1])
        box.send(TICK)
        assert [result.name for result in box.drain()] == ["Tidy", "Tidy"]


def test_the_command_passes_a_generated_template_and_fails_a_stale_one(project):
    project.app(
        "router.job('A', schedule=Schedule(cron='0 0 1 * 1'))(lambda: 0)",
        "Router([Queue('a', fifo=True)])",
    )
    project.cli("synth")
    assert "No findings" in project.cli("check").stdout
    project.app(
        "router.job('B', schedule=Schedule(every=60))(lambda: 0)", "Router([Queue('a', fifo=True)])"
    )
    [finding] = json.loads(project.cli("check", "template.yaml", "--json", code=1).stdout)
    assert finding["subject"] == "job B"


def test_aliases_and_conditions_are_seen_through(findings):
    resources = copy.deepcopy(CDK)
    resources["Mapping"]["Properties"]["FunctionName"] = {"Ref": "Function.Alias"}
    queue = resources["Work"]["Properties"]
    queue["RedrivePolicy"] = {"Fn::If": ["Bare", {"Ref": "AWS::NoValue"}, queue["RedrivePolicy"]]}
    assert findings(resources) == []
