"""Hangs, crashes and duplicates on a deployed stack with short timeouts."""

import json

import pytest

from support import emulators
from support.accounts import DRILL_PROFILE
from support.projects import example
from support.stacks import deployed, lint

pytestmark = pytest.mark.deployed

APP = """
    import os, time
    from joblane import *

    router = Router([Queue("default", timeout=2), Queue("overlapping")])
    handler = router.handler

    @router.job
    def fine(ctx: Context):
        ctx.logger.info("ran")

    @router.job(retry=Retry(attempts=2, backoff=1))
    def hang():
        time.sleep(60)

    @router.job(retry=Retry(attempts=1))
    def crash():
        os._exit(9)

    @router.job(once=True)
    def charge(ctx: Context):
        time.sleep(0.5)
        ctx.logger.info("charged")

    @router.job
    def bill(n: int):
        if n % 3 == 0 and not os.environ.get("FIXED"):
            raise Permanent(f"no tax rate for order {n}")
        if n % 3 == 1:
            raise Permanent(f"customer c{n}@example.com is closed")

    @router.job(retry=Retry(attempts=1))
    def ship(n: int):
        raise ConnectionError("the warehouse is down")

    @router.job(on=[EventBridge("drill"), Sns("News"), S3("Files")])
    def hear(ctx: Context, key: str):
        ctx.logger.info("heard", key=key)

    @router.job(on=S3("Files", suffix=".txt"), queue="overlapping")
    def hear_too(ctx: Context, key: str):
        ctx.logger.info("heard too", key=key)
"""
SOURCES = """
    Resources:
      News: {Type: "AWS::SNS::Topic"}
      Files: {Type: "AWS::S3::Bucket"}
    Outputs:
      News: {Value: !Ref News}
      Files: {Value: !Ref Files}
"""


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    project = example(tmp_path_factory.mktemp("drill"))
    project.write("src/drill.py", APP)
    project.write("infra/sources.yaml", SOURCES)
    project.env["JOBLANE_APP"] = "drill:router"
    with deployed(project, "drill", DRILL_PROFILE) as stack:
        yield stack


if DRILL_PROFILE:

    @pytest.fixture(autouse=True)
    def loopback():
        """Takes the place of the fixture that cuts every test off from AWS."""


def eventually(check, seconds=30, every=0.05):
    """AWS's logs and counts lag behind."""
    return emulators.eventually(check, seconds * (5 if DRILL_PROFILE else 1), every)


def among_nine(stack, job):
    stack.produce(f"""
from drill import *
jobs = [fine.options(key=f"{job}-{{n}}").prepare() for n in range(9)]
jobs.insert(4, {job}.options(key="{job}").prepare())
router.enqueue_many(jobs)
""")
    return [f"{job}-{n}" for n in range(9)]


def test_a_hang_is_stopped_and_its_neighbours_run_once(stack):
    neighbours = among_nine(stack, "hang")
    letter = eventually(lambda: stack.dead().get("hang"), 60, 0.5)
    assert (letter["joblane.error"], letter["joblane.attempts"]) == ("JobTimeoutError", "2")
    assert sorted(line["job_id"] for line in stack.logs(message="ran")) == neighbours


def test_a_crash_ends_as_a_dead_letter_and_its_neighbours_finish(stack):
    neighbours = among_nine(stack, "crash")
    assert eventually(lambda: stack.dead().get("crash"), 90, 0.5)["joblane.error"] == "CrashError"
    url = stack.outputs["JoblaneQueueDefault"]

    def left():
        counts = stack.client("sqs").get_queue_attributes(QueueUrl=url, AttributeNames=["All"])
        return {n for name, n in counts["Attributes"].items() if name.startswith("Approximate")}

    eventually(lambda: left() == {"0"})
    assert not set(neighbours) & set(stack.dead())


def test_duplicates_run_once(stack):
    stack.produce("from drill import *\nfor _ in range(5): charge.options(key='c').enqueue()")
    eventually(lambda: stack.ids("skipped").count("c") == 4, 60, 0.5)
    assert len(stack.logs(message="charged")) == 1


def test_events_of_other_services_reach_their_job(stack):
    entry = {"Source": "drill", "DetailType": "Test", "Detail": '{"key": "bus"}'}
    stack.client("events").put_events(Entries=[entry])
    stack.client("sns").publish(TopicArn=stack.outputs["News"], Message='{"key": "topic"}')
    stack.client("s3").put_object(Bucket=stack.outputs["Files"], Key="a b.txt", Body=b"")
    eventually(lambda: len(stack.logs(message="heard")) == 3, 30, 0.5)
    assert {line["key"] for line in stack.logs(message="heard")} == {"bus", "topic", "a b.txt"}
    assert eventually(lambda: stack.logs(message="heard too", key="a b.txt"), 30, 0.5)
    lint(stack.project.root)


def test_the_runbook(stack):
    cli = stack.project.cli
    cli("dead", "delete", "--all", "--yes")
    stack.produce("""
from drill import *
jobs = [bill, bill, ship]
router.enqueue_many(jobs[n % 3].options(key=f"n{n}").prepare(n) for n in range(1000))
""")

    def dead():
        return json.loads(cli("status", "--json").stdout)["queues"][0]["dead"]

    # On a busy machine a letter's answer can outlast the two seconds, and it is then sent again.
    def letters():
        return {letter["id"] for letter in json.loads(cli("dead", "list", "--json").stdout)}

    eventually(lambda: dead() >= 1000 and len(letters()) == 1000, 120, 1)
    causes = [line.split() for line in cli("dead", "list").stdout.splitlines()[1:]]
    assert sorted(job for job, *_ in causes) == ["bill", "bill", "ship"]
    assert all(333 <= int(count) < 400 for _, count, *_ in causes)
    stack.project.write(
        "infra/fix.yaml", "Globals: {Function: {Environment: {Variables: {FIXED: '1'}}}}"
    )
    stack.deploy()
    redrive = "dead", "redrive", "--job", "bill", "--error", "tax rate", "--yes"
    with stack.project.running("-m", "joblane", *redrive, "--rate", "15") as first:
        eventually(lambda: dead() < 950)
        first.kill()
    assert dead() > 666
    cli(*redrive)
    fixed = {f"n{n}" for n in range(0, 1000, 3)}
    eventually(lambda: fixed <= set(stack.ids("finished")), 60, 1)
    assert letters() == {f"n{n}" for n in range(1000)} - fixed


def test_check_reads_the_live_resources(stack):
    findings = json.loads(stack.project.cli("check", "--json").stdout)
    assert [each for each in findings if each["level"] == "error"] == []
    url = stack.outputs["JoblaneQueueDefault"]
    stack.client("sqs").set_queue_attributes(QueueUrl=url, Attributes={"VisibilityTimeout": "1"})
    assert "VisibilityTimeout to at least 12" in stack.project.cli("check", code=1).stdout
    said = stack.project.cli("status", "--stack", "nope", code=1).stderr
    assert said.count("\n") == 1
    assert "does not exist" in said


@pytest.mark.skipif(bool(DRILL_PROFILE), reason="AWS enforces them itself")
def test_the_generated_policies_cover_every_call(stack):
    assert "sqs:DeleteMessage" in {action for _, action, _ in stack.calls}
    assert stack.denied() == []
