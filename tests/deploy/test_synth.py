import json
import re

import pytest

JOBS = """
    nightly = Schedule(cron="0 3 * * *", timezone="Europe/Paris")

    @router.job("Tidy", schedule=[nightly, Schedule(every=60)])
    def tidy(text: str = ""): ...

    @router.job("Sum", queue="orders", schedule=Schedule(every=300))
    def total(): ...
"""
DEFAULT = 'Queue("default", timeout=30, batch_size=50, max_instances=5)'
ROUTER = f'Router([{DEFAULT}, Queue("orders", fifo=True)])'


@pytest.fixture
def app(project):
    project.app(JOBS, ROUTER)
    return project


def test_each_queue_is_wired_safely(app):
    resources = app.template()["Resources"]
    queue, mapping = (resources[f"Default{part}"]["Properties"] for part in ("Queue", "Mapping"))
    assert queue["VisibilityTimeout"] == 6 * 30 + mapping["MaximumBatchingWindowInSeconds"]
    assert queue["RedrivePolicy"]["maxReceiveCount"] * queue["VisibilityTimeout"] < 14 * 86_400
    assert mapping["FunctionResponseTypes"] == ["ReportBatchItemFailures"]
    assert mapping["ScalingConfig"] == {"MaximumConcurrency": 5}
    assert "FilterCriteria" not in mapping
    function = resources["DefaultFunction"]["Properties"]
    assert function["Handler"] == "app.handler"
    assert function["RecursiveLoop"] == "Allow"
    assert function["Environment"]["Variables"]["JOBLANE_PARTIAL_BATCH"] == "1"
    assert resources["OrdersDeadQueue"]["Properties"]["FifoQueue"]
    assert '"Resource": "*"' not in json.dumps(resources)


def test_what_holds_jobs_is_encrypted_kept_and_unnamed(app):
    for resource in app.template()["Resources"].values():
        properties = resource.get("Properties", {})
        fixed = {key for key, value in properties.items() if isinstance(value, str)}
        assert not {"QueueName", "TableName", "Name", "RoleName", "LogGroupName"} & fixed
        if resource["Type"] in ("AWS::SQS::Queue", "AWS::DynamoDB::Table"):
            assert resource["DeletionPolicy"] == "RetainExceptOnCreate"
            assert resource["UpdateReplacePolicy"] == "Retain"
            assert properties.get("SqsManagedSseEnabled") or properties["SSESpecification"]


def test_schedules_go_through_the_queue(app):
    resources = app.template()["Resources"]
    tidy, total = (resources[f"{name}Schedule"]["Properties"] for name in ("Tidy", "Sum"))
    assert tidy["ScheduleExpression"] == "cron(0 3 * * ? *)"
    assert tidy["ScheduleExpressionTimezone"] == "Europe/Paris"
    assert tidy["Target"]["DeadLetterConfig"]
    assert tidy["Target"]["RetryPolicy"]
    assert json.loads(total["Target"]["Input"])["scheduled_at"] == "<aws.scheduler.scheduled-time>"
    assert total["Target"]["SqsParameters"] == {"MessageGroupId": "Sum"}
    assert resources["OrdersQueue"]["Properties"]["ContentBasedDeduplication"]
    [trust] = resources["SchedulerRole"]["Properties"]["AssumeRolePolicyDocument"]["Statement"]
    assert set(trust["Condition"]["StringEquals"]) == {"aws:SourceAccount", "aws:SourceArn"}


def test_a_schedules_data_stays_text(project):
    text = "${AWS::AccountId} {{{resolve:ssm:x}} <aws.scheduler.execution-id>\n- '\""
    project.app(
        f"router.job('Job', schedule=Schedule(every=60, data={{'t': {text!r}}}))(lambda t: 0)"
    )
    body = project.template()["Resources"]["JobSchedule"]["Properties"]["Target"]["Input"]
    assert json.loads(body)["data"] == {"t": text}
    assert not any(mark in body for mark in ("${", "{{", "<aws.scheduler.exec"))


def test_adding_a_queue_or_job_changes_no_logical_id(app):
    before = app.template()["Resources"]
    app.app(
        "router.job('A', schedule=Schedule(every=60))(lambda: 0)\n" + JOBS.replace("\n    ", "\n"),
        ROUTER.replace("[", '[Queue("a"), '),
    )
    after = app.template()["Resources"]
    assert all(after[name]["Type"] == resource["Type"] for name, resource in before.items())


def test_users_add_resources_variables_policies_and_a_vpc(app):
    path = app.write(
        "infra/extra.yaml",
        """
        Globals:
          Function:
            MemorySize: 1024
            Architectures: [arm64]
            Environment:
              Variables: {BUCKET: !Ref Files, ACCOUNT: 012345670123}
            VpcConfig: {SubnetIds: [subnet-1], SecurityGroupIds: [sg-1]}
            Policies:
              - S3ReadPolicy: {BucketName: !Ref Files}
        Resources:
          Files:
            Type: AWS::S3::Bucket
          OrdersFunction:
            Properties:
              Policies:
                - Version: 2012-10-17
                  Statement: [{Effect: Allow, Action: "s3:PutObject", Resource: !GetAtt Files.Arn}]
        """,
    )
    template = app.template()
    orders = template["Resources"]["OrdersFunction"]["Properties"]
    assert orders["Environment"]["Variables"]["ACCOUNT"] == "012345670123"
    _, shared, own = orders["Policies"]
    assert shared == {"S3ReadPolicy": {"BucketName": {"Ref": "Files"}}}
    assert own["Version"] == "2012-10-17"
    assert "MemorySize" not in orders
    assert set(template["Globals"]["Function"]) == {
        "MemorySize",
        "Architectures",
        "Environment",
        "VpcConfig",
    }
    assert "--architecture arm64" in (app.root / "infra/bundle/Makefile").read_text()
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    app.cli("synth", "--check")


BOMB = "a: &a [1,1,1,1,1,1,1,1,1]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n"
    for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("resources: {}", "Did you mean 'Resources'"),
        ("Resources:\n  DefaultFunctoin: {Properties: {}}", "Did you mean 'DefaultFunction'"),
        ("Resources:\n  A: {Type: x}\n  A: {Type: y}", "line 3: 'A' is given twice"),
        ("Resources:\n\tA: 1", "line 2"),
        (BOMB, "over 500,000 values"),
    ],
    ids=range(5),
)
def test_a_bad_overlay_names_the_file_and_the_cause(app, text, problem):
    app.write("infra/extra.yaml", text)
    said = app.cli("synth", code=1).stderr
    assert "extra.yaml" in said
    assert problem in said


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ("schedule=Schedule(every=90, data={'n': 1})", "whole minutes"),
        ("schedule=Schedule(every=60)", "n: Field required"),
        ("retry=Retry(attempts=5000)", "fewer than 5000 attempts"),
        ("limit=Limit(rate=1, by='m')", "not a parameter"),
    ],
)
def test_what_cannot_be_deployed_fails_in_synth(project, options, problem):
    project.app(f"@router.job('Job', {options})\ndef job(n: int): ...")
    said = project.cli("synth", code=1).stderr
    assert "Job 'Job'" in said
    assert problem in said


def test_check_fails_on_drift_and_a_hand_edit_is_not_overwritten(app):
    app.cli("synth", "--check", code=1)
    app.cli("synth")
    app.cli("synth", "--check", PYTHONHASHSEED="1")
    path = app.root / "template.yaml"
    edited = path.read_text().replace("Timeout: 30", "Timeout: 31")
    path.write_text(edited)
    assert "-      Timeout: 31" in app.cli("synth", "--check", code=1).stdout
    assert "--force" in app.cli("synth", code=1).stderr
    assert path.read_text() == edited
    app.cli("synth", "--force")
    app.cli("synth", "--check")


def test_the_dashboard_and_the_alarms_for_stopped_schedules_follow_the_metrics(app):
    resources = app.template()["Resources"]
    body = resources["Dashboard"]["Properties"]["DashboardBody"]["Fn::Sub"]
    titles = [widget["properties"]["title"] for widget in json.loads(body)["widgets"]]
    assert {"Finished, by job", "Backlog", "Dead letters", "Recent errors"} <= set(titles)
    assert set(re.findall(r"\$\{(\w+)[.}]", body)) <= set(resources)
    alarm = resources["SumStoppedAlarm"]["Properties"]
    assert alarm["Period"] * alarm["EvaluationPeriods"] > 2 * 300
    assert alarm["TreatMissingData"] == "breaching"
    app.app(JOBS, ROUTER.replace("])", "], metrics=False)"))
    resources = app.template()["Resources"]
    assert "SumStoppedAlarm" not in resources
    assert "by job" not in str(resources["Dashboard"])
