"""Templates against tools that others made: CDK, checkov and cfn-lint."""

import json
import re
import subprocess

import pytest

from support.emulators import ROOT, TOOLS, environment
from support.stacks import lint

pytestmark = pytest.mark.deployed

CDK = """
import os
import aws_cdk as cdk
from aws_cdk import aws_dynamodb as db, aws_lambda as fn, aws_sqs as sqs
from aws_cdk import aws_scheduler as scheduler, aws_scheduler_targets as targets
from aws_cdk.aws_lambda_event_sources import SqsEventSource

def queues(stack):
    dead = sqs.Queue(stack, "Dead")
    return dead, sqs.Queue(
        stack, "Work", visibility_timeout=cdk.Duration.minutes(6),
        dead_letter_queue=sqs.DeadLetterQueue(queue=dead, max_receive_count=1000),
    )

def jobs(name, runtime="PYTHON_3_13", handler="app.handler", key="pk", loop=False, split=False):
    stack = cdk.Stack(app, name)
    dead, work = queues(cdk.Stack(app, "Queues") if split else stack)
    table = db.TableV2(
        stack, "Table", time_to_live_attribute="expires",
        partition_key=db.Attribute(name=key, type=db.AttributeType.STRING),
        sort_key=db.Attribute(name="sk", type=db.AttributeType.STRING),
    )
    function = fn.Function(
        stack, "Jobs", runtime=getattr(fn.Runtime, runtime), handler=handler,
        code=fn.Code.from_asset("code"), timeout=cdk.Duration.minutes(1),
        recursive_loop=fn.RecursiveLoop.ALLOW,
        environment={
            "JOBLANE_QUEUE_DEFAULT": work.queue_url,
            "JOBLANE_DEAD_DEFAULT": (work if loop else dead).queue_url,
            "JOBLANE_TABLE": table.table_name,
            "JOBLANE_PARTIAL_BATCH": "1",
        },
    )
    function.add_alias("live").add_event_source(
        SqsEventSource(work, report_batch_item_failures=True)
    )
    body = '{"v":1,"job":"Tidy","data":{},"scheduled_at":"<aws.scheduler.scheduled-time>"}'
    scheduler.Schedule(
        stack, "Tidy", schedule=scheduler.ScheduleExpression.expression("cron(0 * * * ? *)"),
        target=targets.SqsSendMessage(work, input=scheduler.ScheduleTargetInput.from_text(body)),
    )

app = cdk.App(outdir="cdk.out")
jobs("Sound")
jobs("Split", split=True)
jobs("Wrong", runtime="NODEJS_22_X", handler="index.handler", key="id", loop=True)
app.synth()
"""


def test_check_on_real_cdk_output(project):
    project.app("router.job('Tidy', schedule=Schedule(every=3600))(lambda: 0)")
    project.write("code/empty", "")
    env = environment()
    env["PATH"] = f"{TOOLS / 'cdk/bin'}:{env['PATH']}"
    subprocess.run([TOOLS / "cdk/bin/python", "-c", CDK], cwd=project.root, env=env, check=True)

    def levels(name):
        done = project.cli("check", f"cdk.out/{name}.template.json", "--json", code=None)
        return sorted(each["level"] for each in json.loads(done.stdout))

    assert levels("Sound") == ["unchecked"]
    assert levels("Split") == ["unchecked"] * 3
    assert levels("Wrong") == ["error"] * 4 + ["unchecked"]


def test_the_docs_answer_each_of_checkovs_findings():
    options = "--framework", "cloudformation", "--skip-download", "--output", "json"
    command = [TOOLS / "checkov/bin/checkov", "-f", ROOT / "template.yaml", *options]
    report = json.loads(subprocess.run(command, env=environment(), capture_output=True).stdout)
    found = {each["check_id"] for each in report["results"]["failed_checks"]}
    assert found == set(re.findall(r"CKV\w+", (ROOT / "docs/security.md").read_text()))


def test_a_template_with_every_kind_of_wiring_passes_cfn_lint(project):
    project.app(
        """
        far = Sns("arn:aws:sns:eu-west-1:123456789012:far")
        staged = Schedule(every=5400, stages=["prod", "live"])
        router.job("A", on=[S3("Files"), far, Sns("Ledger")], schedule=staged)(lambda: 0)
        router.job("B", queue="b", on=[S3("Files", suffix=".a"), S3("Other")])(lambda: 0)
        """,
        'Router([Queue("default"), Queue("b", kms_key="Key")])',
    )
    project.write(
        "infra/own.yaml",
        """
        Globals:
          Function:
            AutoPublishAlias: live
            PermissionsBoundary: arn:aws:iam::123456789012:policy/limit
        Resources:
          Key: {Type: "AWS::KMS::Key"}
          Files: {Type: "AWS::S3::Bucket"}
          Other: {Type: "AWS::S3::Bucket"}
          Ledger: {Type: "AWS::SNS::Topic", Properties: {FifoTopic: true, TopicName: a.fifo}}
        """,
    )
    project.cli("synth")
    lint(project.root)
