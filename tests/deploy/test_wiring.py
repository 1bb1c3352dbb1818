"""How `on=` bindings and queue policies come out in the template."""

import pytest

from support.templates import arn, statements

TWO = 'Router([Queue("default"), Queue("other"), Queue("orders", fifo=True)])'
SOURCES = """
    Resources:
      Files: {Type: "AWS::S3::Bucket"}
      News: {Type: "AWS::SNS::Topic"}
      Ledger: {Type: "AWS::SNS::Topic", Properties: {FifoTopic: true}}
"""
THEIRS = {"Effect": "Allow", "Principal": {"AWS": "111122223333"}, "Action": "sqs:SendMessage"}


def bind(project, **bindings):
    lines = (f"router.job({q!r}, queue={q!r}, on={on})(lambda: 0)" for q, on in bindings.items())
    project.app("\n".join(lines), TWO)
    project.write("infra/sources.yaml", SOURCES)
    return project


def test_of_two_overlapping_bindings_the_second_goes_by_a_rule(project):
    resources = bind(project, default='S3("Files")', other='S3("Files", suffix=".jpg")').template()[
        "Resources"
    ]
    notifications = resources["Files"]["Properties"]["NotificationConfiguration"]
    assert [each["Queue"] for each in notifications["QueueConfigurations"]] == [arn("DefaultQueue")]
    assert notifications["EventBridgeConfiguration"] == {"EventBridgeEnabled": True}
    assert resources["OtherTrigger"]["Properties"]["EventPattern"]["detail"] == {
        "bucket": {"name": [{"Ref": "Files"}]},
        "object": {"key": [{"suffix": ".jpg"}]},
    }


def test_a_binding_that_overlaps_the_users_own_function_goes_by_a_rule(project):
    bind(project, default='S3("Files", prefix="in/")').write(
        "infra/own.yaml",
        """
        Resources:
          Scan:
            Type: AWS::Serverless::Function
            Properties:
              Events:
                Put: {Type: S3, Properties: {Bucket: !Ref Files, Events: "s3:ObjectCreated:Put"}}
        """,
    )
    pattern = project.template()["Resources"]["DefaultTrigger"]["Properties"]["EventPattern"]
    assert pattern["detail"]["object"] == {"key": [{"prefix": "in/"}]}


@pytest.mark.parametrize("topic", ["News", "arn:aws:sns:eu-west-1:123456789012:news"])
def test_a_standard_topic_cannot_feed_a_fifo_queue(project, topic):
    said = bind(project, orders=f"Sns({topic!r})").cli("synth", code=1).stderr
    assert "cannot feed the FIFO queue 'orders'" in said


@pytest.mark.parametrize(
    ("queue", "spare"), [("default", "UndeliveredFifoEvents"), ("orders", "OrdersDeadQueue")]
)
def test_what_a_fifo_topic_cannot_deliver_goes_to_a_fifo_queue(project, queue, spare):
    resources = bind(project, **{queue: 'Sns("Ledger")'}).template()["Resources"]
    subscription = resources[f"{queue.title()}Trigger"]["Properties"]
    assert subscription["RedrivePolicy"] == {"deadLetterTargetArn": arn(spare)}
    assert resources[spare]["Properties"]["FifoQueue"]


def test_a_topic_has_a_dead_letter_queue_only_in_its_own_region(project):
    template = bind(project, default='Sns("arn:aws:sns:eu-west-1:123456789012:news")').template()
    redrive = template["Resources"]["DefaultTrigger"]["Properties"]["RedrivePolicy"]
    condition, _, otherwise = redrive["Fn::If"]
    assert template["Conditions"][condition]["Fn::Equals"] == [{"Ref": "AWS::Region"}, "eu-west-1"]
    assert otherwise == {"Ref": "AWS::NoValue"}


def test_every_queue_refuses_plain_http(project):
    resources = bind(project).template()["Resources"]
    queues = [name for name, each in resources.items() if each["Type"] == "AWS::SQS::Queue"]
    first = [statements(resources, f"{name}Policy")[0] for name in queues]
    assert [(each["Effect"], each["Condition"]) for each in first] == 7 * [
        ("Deny", {"Bool": {"aws:SecureTransport": "false"}})
    ]


def own_policy(queues, **more):
    properties = {"Queues": [{"Ref": q} for q in queues], "PolicyDocument": {"Statement": THEIRS}}
    return str(
        {"Resources": {"Mine": {"Type": "AWS::SQS::QueuePolicy", "Properties": properties, **more}}}
    )


def test_whichever_policy_is_applied_last_has_the_users_statements_and_ours(project):
    bind(project, default='Sns("News")').write("infra/own.yaml", own_policy(["DefaultQueue"]))
    resources = project.template()["Resources"]
    merged = statements(resources, "DefaultQueuePolicy")
    principals = ["*", {"Service": "sns.amazonaws.com"}, THEIRS["Principal"]]
    assert [each["Principal"] for each in merged] == principals
    assert statements(resources, "Mine") == merged


def test_a_policy_for_the_users_queue_too_keeps_only_that_queue(project):
    bind(project).write("infra/own.yaml", own_policy(["OtherQueue", "Theirs"]))
    resources = project.template()["Resources"]
    assert resources["Mine"]["Properties"]["Queues"] == [{"Ref": "Theirs"}]
    assert THEIRS in statements(resources, "OtherQueuePolicy")


def test_a_conditional_policy_stays_conditional(project):
    bind(project).write("infra/own.yaml", own_policy(["OtherQueue"], Condition="IsProd"))
    last = statements(project.template()["Resources"], "OtherQueuePolicy")[-1]
    assert last == {"Fn::If": ["IsProd", THEIRS, {"Ref": "AWS::NoValue"}]}


def test_synth_says_what_an_adopted_queue_needs(project):
    project.app("", 'Router([Queue("old", arn="arn:aws:sqs:eu-west-1:123456789012:old")])')
    assert "fails unless its visibility timeout is at least 60 s" in project.cli("synth").stderr


def test_a_policy_that_makes_a_circle_with_a_bucket_is_refused(project):
    circular = own_policy(["DefaultQueue"]).replace("'111122223333'", str(arn("Files")))
    bind(project, default='S3("Files")').write("infra/own.yaml", circular)
    assert "would wait for each other" in project.cli("synth", code=1).stderr


def test_a_buckets_conditional_notifications_are_kept(project):
    theirs = {"TopicConfigurations": [{"Event": "s3:ObjectRemoved:*", "Topic": "arn:topic"}]}
    own = {"NotificationConfiguration": {"Fn::If": ["Prod", theirs, {"Ref": "AWS::NoValue"}]}}
    bind(project, default='S3("Files")').write(
        "infra/z.yaml", str({"Resources": {"Files": {"Properties": own}}})
    )
    found = project.template()["Resources"]["Files"]["Properties"]["NotificationConfiguration"]
    _, first, second = found["Fn::If"]
    assert list(second) == ["QueueConfigurations"]
    assert first == theirs | second


def test_a_rule_waits_for_a_bus_of_the_stack(project):
    bus = "Resources: {Bus: {Type: 'AWS::Events::EventBus', Properties: {Name: orders}}}"
    bind(project, default='EventBridge("a", bus="orders")').write("infra/bus.yaml", bus)
    rule = project.template()["Resources"]["DefaultTrigger"]["Properties"]
    assert rule["EventBusName"] == {"Ref": "Bus"}
