"""Keys, boundaries and producers in the template."""

import pytest

from support.templates import allowed, arn, statements

KEY = "arn:aws:kms:us-east-1:123456789012:key/1234"
ROLES = ["DefaultFunction", "SchedulerRole", "ProducerPolicy", "WorkerPolicy", "HandOffPolicy"]
API = """
    Resources:
      Api:
        Type: AWS::Serverless::Function
        Metadata: {Joblane: producer}
        Properties: {CodeUri: ./api/, Handler: web.handler, Runtime: %s, Policies: ReadOnlyAccess}
"""


def by_setting(project):
    project.write("pyproject.toml", f'[tool.joblane]\napp = "app:router"\nkms_key = "{KEY}"')


def by_queue(project):
    project.app("", f"Router([Queue('default', kms_key={KEY!r})])")


def by_overlay(project):
    overlay = {"Resources": {"DefaultQueue": {"Properties": {"KmsMasterKeyId": KEY}}}}
    project.write("infra/key.yaml", str(overlay))


@pytest.mark.parametrize("set_key", [by_setting, by_queue, by_overlay])
def test_a_key_brings_its_permissions_however_it_is_set(project, set_key):
    project.app("")
    set_key(project)
    resources = project.template()["Resources"]
    assert [allowed(resources, name, "kms:GenerateDataKey") for name in ROLES] == [[KEY]] * 5
    assert "SqsManagedSseEnabled" not in resources["DefaultQueue"]["Properties"]


def test_a_key_in_the_stack_admits_the_services_that_send_and_is_kept(project):
    project.app(
        "router.job('A', on=EventBridge('a'))(lambda: 0)", "Router([Queue('a', kms_key='K')])"
    )
    project.write("infra/key.yaml", "Resources: {K: {Type: 'AWS::KMS::Key'}}")
    key = project.template()["Resources"]["K"]
    account, sender = key["Properties"]["KeyPolicy"]["Statement"]
    assert account["Action"] == ["kms:*"]
    assert sender["Principal"] == {"Service": "events.amazonaws.com"}
    assert key["DeletionPolicy"] == "RetainExceptOnCreate"


@pytest.mark.parametrize(
    ("key", "code", "text"),
    [(KEY, 0, "must allow kms:Decrypt"), ("alias/aws/sqs", 1, "cannot use AWS's own key")],
)
def test_a_key_whose_policy_is_out_of_reach_is_pointed_out(project, key, code, text):
    project.app("router.job('A', on=EventBridge('a'))(lambda: 0)")
    project.write(
        "infra/k.yaml", f"Resources: {{DefaultQueue: {{Properties: {{KmsMasterKeyId: '{key}'}}}}}}"
    )
    assert text in project.cli("synth", code=code).stderr


def test_a_key_by_parameter_is_allowed_only_through_sqs(project):
    project.app("", "Router([Queue('default', kms_key='Key')])")
    assert "neither an ARN nor" in project.cli("synth", code=1).stderr
    project.write("infra/key.yaml", "Parameters: {Key: {Type: String}}")
    last = statements(project.template()["Resources"], "DefaultFunction")[-1]
    assert "sqs." in str(last["Condition"]["StringEquals"]["kms:ViaService"])


def test_a_permissions_boundary_reaches_every_role(project):
    project.app("")
    project.write("infra/a.yaml", "Globals: {Function: {PermissionsBoundary: 'arn:boundary'}}")
    resources = project.template()["Resources"]
    assert {resources[name]["Properties"]["PermissionsBoundary"] for name in ROLES[:2]} == {
        "arn:boundary"
    }


def test_a_function_may_answer_any_queues_hand_off_but_read_only_its_own(project):
    project.app("", "Router([Queue('a'), Queue('b')])")
    resources = project.template()["Resources"]
    assert arn("BQueue") in allowed(resources, "AFunction", "sqs:ChangeMessageVisibility")
    assert allowed(resources, "AFunction", "sqs:ReceiveMessage") == [arn("AQueue")]


def test_one_line_makes_a_function_a_producer(project):
    project.app("")
    project.write("infra/app.yaml", API % "python3.12")
    api = project.template()["Resources"]["Api"]["Properties"]
    assert api["Policies"] == [
        "ReadOnlyAccess",
        {"Ref": "ProducerPolicy"},
        {"Ref": "HandOffPolicy"},
    ]
    assert api["Environment"]["Variables"]["JOBLANE_QUEUE_DEFAULT"] == {"Ref": "DefaultQueue"}
    rule = "--runtime python3.12 --architecture x86_64 --code api --code . --handler web.handler"
    assert rule in (project.root / "infra/bundle/Makefile").read_text()


def test_a_producer_in_another_language_keeps_its_own_build(project):
    project.app("")
    project.write("infra/app.yaml", API % "nodejs22.x")
    assert project.template()["Resources"]["Api"]["Metadata"] == {"Joblane": "producer"}


def test_a_producers_conditional_variables_are_kept(project):
    project.app("")
    variables = "Environment: {Variables: !If [Prod, {DB: prod}, !Ref 'AWS::NoValue']}"
    project.write("infra/app.yaml", API % f"python3.12, {variables}")
    api = project.template()["Resources"]["Api"]["Properties"]
    _, first, second = api["Environment"]["Variables"]["Fn::If"]
    assert "JOBLANE_TABLE" in second
    assert first == second | {"DB": "prod"}


def test_a_key_may_name_a_producers_role(project):
    project.app("", "Router([Queue('default', kms_key='Key')])")
    policy = {"Statement": [{"Effect": "Allow", "Principal": {"AWS": arn("Role")}}]}
    project.write("infra/app.yaml", API % "python3.12, Role: !GetAtt Role.Arn")
    own = {
        "Role": {"Type": "AWS::IAM::Role"},
        "Key": {"Type": "AWS::KMS::Key", "Properties": {"KeyPolicy": policy}},
    }
    project.write("infra/key.yaml", str({"Resources": own}))
    assert project.template()["Resources"]["ProducerPolicy"]["Properties"]["Roles"] == [
        {"Ref": "Role"}
    ]
