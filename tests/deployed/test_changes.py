"""`joblane check`, `status` and `drain` on one stack as its code changes, in order."""

import json

import pytest

from support.emulators import eventually
from support.projects import example
from support.stacks import deployed

pytestmark = pytest.mark.deployed

APP = """
    import os
    from joblane import *

    if os.environ.get("BROKEN"):
        raise KeyError("DATABASE_URL")
    router = Router([Queue("default"), {queue}])
    handler = router.handler

    router.job("Bill", schedule=Schedule(every=86_400, stages=["prod"]))(lambda: None)

    @router.job({mail}, queue=list(router.registry.queues)[1])
    def mail(ctx: Context, to: str):
        if to == "nobody":
            raise Permanent("no address")
        ctx.logger.info("mailed", to=to)
"""
SAMCONFIG = """
    version = 0.1
    [default.deploy.parameters]
    parameter_overrides = "Stage=staging"
    [staging.global.parameters]
    stack_name = "changes"
"""


def declare(project, queue='Queue("mail")', mail='"Mail"'):
    project.write("src/changing.py", APP.format(queue=queue, mail=mail))


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    project = example(tmp_path_factory.mktemp("changes"))
    declare(project)
    project.write("samconfig.toml", SAMCONFIG)
    project.env["JOBLANE_APP"] = "changing:router"
    with deployed(project, "changes") as stack:
        yield stack


def errors(stack, *options):
    done = stack.project.cli("check", "--config-env", "staging", "--json", *options, code=None)
    found = [each for each in json.loads(done.stdout) if each["level"] == "error"]
    assert done.returncode == bool(found)
    return [f"{each['subject']}: {each['problem']} {each['fix']}" for each in found]


def test_a_sound_stack_passes_and_its_self_test_runs_no_job(stack):
    assert errors(stack) == []
    assert stack.logs(job="Bill") == []
    assert stack.denied() == []


def test_a_schedule_of_another_stage_is_off(stack):
    [schedule] = stack.client("scheduler").list_schedules()["Schedules"]
    assert schedule["State"] == "DISABLED"
    [shown] = json.loads(stack.project.cli("status", "--json").stdout)["schedules"]
    assert (shown["on"], shown["next_run"]) == (False, None)


@pytest.mark.parametrize(
    ("effect", "resource", "count"), [("Deny", "arn:aws:s3:::other", 0), ("Deny", "*", 4)]
)
def test_iam_is_asked_about_permissions(stack, effect, resource, count):
    function = stack.client("lambda").get_function(FunctionName=stack.outputs["MailFunction"])
    role = {"RoleName": function["Configuration"]["Role"].rpartition("/")[2], "PolicyName": "More"}
    document = {"Statement": [{"Effect": effect, "Action": "*", "Resource": resource}]}
    stack.client("iam").put_role_policy(**role, PolicyDocument=json.dumps(document))
    found = errors(stack)
    stack.client("iam").delete_role_policy(**role)
    assert len([each for each in found if "may not" in each]) == count


def test_an_adopted_queues_default_visibility_is_reported_before_the_deploy(stack):
    url = stack.client("sqs").create_queue(QueueName="theirs")["QueueUrl"]
    arn = f"arn:aws:sqs:us-east-1:{url.split('/')[-2]}:theirs"
    declare(stack.project, f'Queue("mail"), Queue("old", arn="{arn}")')
    found = errors(stack)
    first = stack.project.cli("check", "--stack", "not-yet", code=1).stdout
    stack.client("sqs").delete_queue(QueueUrl=url)
    assert any("the deploy fails" in each for each in found)
    assert "the deploy fails" in first


def test_an_idle_queue_or_job_may_go(stack):
    declare(stack.project, 'Queue("post")', '"Post"')
    assert errors(stack) == []


def test_a_function_that_fails_to_load_is_reported_by_check_and_by_status(stack):
    declare(stack.project)
    stack.produce("""
from changing import *
mail.enqueue("nobody")
mail.options(delay=86_400).enqueue("later")
""")
    eventually(lambda: stack.dead("Mail"))
    broken = "Resources: {MailFunction: {Properties: {Environment: {Variables: {BROKEN: '1'}}}}}"
    stack.project.write("infra/broken.yaml", broken)
    stack.deploy()
    [error] = errors(stack)
    assert "queue mail: Its function cannot run" in error
    assert "failed invocations" in stack.project.cli("status").stdout


def test_a_job_name_that_is_still_needed_cannot_go_unless_it_is_an_alias(stack):
    [mapping] = stack.client("lambda").list_event_source_mappings(
        FunctionName=stack.outputs["MailFunction"]
    )["EventSourceMappings"]
    stack.client("lambda").update_event_source_mapping(UUID=mapping["UUID"], Enabled=False)
    stack.produce("from changing import *\nmail.enqueue_many({'to': str(n)} for n in range(25))")

    def about_job(*options):
        return [each for each in errors(stack, *options) if each.startswith("job Mail")]

    declare(stack.project, mail='"Post"')
    stored, waiting = about_job()
    assert "1 dead letter and 1 long delay" in stored
    assert "25 messages" in waiting
    assert about_job("--retired", "Mail") == [stored]
    declare(stack.project, mail='"Post", aliases=["Mail"]')
    assert about_job() == []


def test_variables_in_place_of_a_stack_find_the_same(stack):
    declare(stack.project, mail='"Post"')
    outputs = stack.client("cloudformation").describe_stacks(StackName=stack.name)["Stacks"][0]
    named = {o["Description"]: o["OutputValue"] for o in outputs["Outputs"] if o.get("Description")}
    said = stack.project.cli("check", code=1, JOBLANE_STACK="", **named).stdout
    assert "1 dead letter and 1 long delay" in said


def test_a_queue_that_is_still_needed_cannot_go(stack):
    declare(stack.project, 'Queue("post")')
    [error] = errors(stack)
    assert "25 messages and 1 dead letter and 1 long delay" in error


def test_a_retained_queue_is_shown_and_drained(stack):
    old = [stack.outputs[f"Joblane{kind}Mail"] for kind in ("Queue", "Dead")]
    (stack.project.root / "infra/broken.yaml").unlink()
    stack.deploy()
    commands = sorted(each.split("Run joblane ")[1].rstrip(".").split() for each in errors(stack))
    assert {name for _, name in commands} == {url.rpartition("/")[2] for url in old}
    for command in commands:
        stack.project.cli(*command)
    eventually(lambda: len(stack.logs(message="mailed")) == 25)
    assert [each["joblane.message"] for each in stack.dead("Post").values()] == ["no address"]
    [delay] = stack.client("scheduler").list_schedules(NamePrefix="delay-")["Schedules"]
    assert "PostQueue" in delay["Target"]["Arn"]
    assert errors(stack) == []
    for url in old:
        stack.client("sqs").delete_queue(QueueUrl=url)
