import copy
import json

import pytest

from joblane import Router, Schedule
from joblane.operations.check import check
from joblane.operations.deployment import Deployment

TICK = '{"job": "Tidy", "scheduled_at": "<aws.scheduler.scheduled-time>"}'


def arn(name):
    return {"Fn::GetAtt": [name, "Arn"]}


def resource(kind, **properties):
    return {"Type": f"AWS::{kind}", "Properties": properties}


VARIABLES = {
    "JOBLANE_QUEUE_DEFAULT": {"Ref": "Work"},
    "JOBLANE_DEAD_DEFAULT": {"Ref": "Dead"},
    "JOBLANE_TABLE": {"Ref": "Table"},
    "JOBLANE_PARTIAL_BATCH": "1",
}
SHARED = {
    "Work": resource(
        "SQS::Queue",
        VisibilityTimeout=60,
        RedrivePolicy={"deadLetterTargetArn": arn("Dead"), "maxReceiveCount": 100},
    ),
    "Dead": resource("SQS::Queue"),
    "Table": resource("DynamoDB::Table"),
    "Timer": resource(
        "Scheduler::Schedule",
        ScheduleExpression="rate(1 hour)",
        Target={"Arn": arn("Work"), "Input": TICK},
    ),
}
FUNCTION = {"Timeout": 10, "RecursiveLoop": "Allow", "Environment": {"Variables": VARIABLES}}
REPORTS = {"FunctionResponseTypes": ["ReportBatchItemFailures"]}
STATEMENTS = [
    {"Effect": "Allow", "Action": "sqs:*", "Resource": [arn("Work"), arn("Dead")]},
    {"Effect": "Allow", "Action": ["dynamodb:*Item", "dynamodb:Query"], "Resource": arn("Table")},
]
# As CDK writes it: the policy is a resource of its own.
CDK = SHARED | {
    "Role": resource("IAM::Role"),
    "Policy": resource(
        "IAM::Policy", Roles=[{"Ref": "Role"}], PolicyDocument={"Statement": STATEMENTS}
    ),
    "Function": resource("Lambda::Function", Role=arn("Role"), **FUNCTION),
    "Mapping": resource(
        "Lambda::EventSourceMapping",
        FunctionName={"Ref": "Function"},
        EventSourceArn=arn("Work"),
        **REPORTS,
    ),
}


def findings(resources, **sections):
    router = Router()
    router.job("Tidy", schedule=Schedule(every=3600))(lambda: None)
    return check(router.registry, Deployment({"Resources": resources, **sections}))


def test_a_sound_template_has_no_findings():
    assert findings(CDK) == []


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
        ("Function.ReservedConcurrentExecutions", 5, "MaximumConcurrency"),
        ("Function.Environment.Variables.JOBLANE_TABLE", None, "pk and sk"),
        ("Function.Environment.Variables.JOBLANE_PARTIAL_BATCH", None, "Set it to 1"),
        ("Policy.PolicyDocument.Statement", STATEMENTS[:1], "in its role"),
        ("Timer.Target.Arn", arn("Dead"), "Add a schedule"),
        ("Function.Environment.Variables.JOBLANE_DEAD_DEFAULT", arn("Dead"), "queue's URL"),
        ("Timer.State", "DISABLED", "Add a schedule for rate(1 hour)"),
    ],
)
def test_each_fault_gives_one_error_with_its_fix(path, value, fix):
    resources = copy.deepcopy(CDK)
    name, *keys, last = path.split(".")
    properties = resources[name]["Properties"]
    for key in keys:
        properties = properties[key]
    properties.pop(last) if value is None else properties.update({last: value})
    [finding] = findings(resources)
    assert finding.level == "error" and fix in finding.fix and ", " in finding.problem


def test_sams_events_globals_and_policy_templates_are_understood():
    function = resource(
        "Serverless::Function",
        Events={"Jobs": {"Type": "SQS", "Properties": {"Queue": arn("Work"), **REPORTS}}},
        Policies=[
            {"DynamoDBCrudPolicy": {"TableName": {"Ref": "Table"}}},
            {"SQSSendMessagePolicy": {"QueueName": {"Fn::GetAtt": "Dead.QueueName"}}},
        ],
    )
    [finding] = findings(SHARED | {"Function": function}, Globals={"Function": FUNCTION})
    assert "sqs:ChangeMessageVisibility, sqs:SendMessage on the queue" in finding.problem


def test_what_cannot_be_known_or_is_merely_risky_is_a_warning():
    resources = copy.deepcopy(CDK)
    resources["Function"]["Properties"]["Role"] = "arn:aws:iam::123456789012:role/theirs"
    resources["Timer"]["Properties"]["Target"] = {"Arn": arn("Function"), "Input": TICK}
    unread, direct = findings(resources)
    assert (unread.level, direct.level) == (
        "warning",
        "warning",
    ) and "drops a run" in direct.problem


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


def test_aliases_and_conditions_are_seen_through():
    resources = copy.deepcopy(CDK)
    resources["Mapping"]["Properties"]["FunctionName"] = {"Ref": "Function.Alias"}
    queue = resources["Work"]["Properties"]
    queue["RedrivePolicy"] = {"Fn::If": ["Bare", {"Ref": "AWS::NoValue"}, queue["RedrivePolicy"]]}
    assert findings(resources) == []
