import json
from typing import Annotated, Any
from urllib.parse import quote_plus

import pytest

from joblane import S3, Context, Data, DeclarationError, EventBridge, Queue, Router, Sns
from joblane.testing import Sandbox, sqs_event

from support.emulators import ROOT
from support.events import failures

TOPIC = "arn:aws:sns:eu-west-1:123456789012:signups"
SAMPLES = sorted((ROOT.parent / "shared/events").glob("*/*.json"))


def whole(ctx: Context, data: Annotated[Any, Data()]):
    return data, ctx.headers


def text(body: Annotated[str, Data()]):
    return body


def change(key, event="ObjectCreated:Put"):
    s3 = {"bucket": {"name": "photos"}, "object": {"key": quote_plus(key, "/"), "sequencer": "1"}}
    return {"eventSource": "aws:s3", "eventName": event, "s3": s3}


def test_an_eventbridge_event_comes_through_a_queue_or_directly(router, box):
    @router.job(on=EventBridge("shop.orders", "Order Placed"), once=True)
    def placed(ctx: Context, order: int):
        return order, ctx.id, ctx.headers["detail_type"]

    event = {
        "id": "e1",
        "source": "shop.orders",
        "detail-type": "Order Placed",
        "detail": {"order": 7},
    }
    box.send(event)
    box.drain()[0].assert_completed((7, "e1", "Order Placed"))
    assert router.handler(event, None)["outcome"] == "skipped"
    box.send(event | {"detail-type": "Order Lost"})
    [unbound] = box.drain()
    assert unbound.outcome == "retrying"
    assert "No job is bound" in str(unbound.error)


def test_sns_messages_wrapped_and_raw(router, box):
    router.job("Wrapped", on=Sns(TOPIC))(whole)
    router.job("Raw", on=Sns("Alerts", raw=True))(text)
    attributes = {"plan": {"Type": "String", "Value": "pro"}}
    box.send(
        {
            "Type": "Notification",
            "TopicArn": TOPIC,
            "Message": '{"a": 1}',
            "MessageAttributes": attributes,
        }
    )
    box.send("123")
    box.assert_enqueued("Raw", "123")
    assert [each.output for each in box.drain()] == [
        ({"a": 1}, {"plan": "pro", "topic": TOPIC}),
        "123",
    ]


def test_each_s3_record_is_a_job_of_its_own_with_its_key_decoded(router, box):
    @router.job(on=S3("photos", suffix=".jpg"))
    def resize(ctx: Context, key: str):
        assert key != "b.jpg" or ctx.attempt > 1
        return key

    keys = ["a b+ü%.jpg", "b.jpg", *(f"{n}.jpg" for n in range(11))]
    box.send({"Service": "Amazon S3", "Event": "s3:TestEvent"})
    box.send({"Records": [*map(change, keys), change("c.jpg", "ObjectRemoved:Delete")]})
    detail = {"bucket": {"name": "photos"}, "object": {"key": "d+e.jpg"}}
    box.send({"source": "aws.s3", "detail-type": "Object Created", "detail": detail})
    ran = [each.output for each in box.advance(86_400) if each.outcome == "finished"]
    assert sorted(ran) == sorted([*keys, "d+e.jpg"])
    assert box.results[0].reason == "it is S3's test event"
    assert len(box.dead()) == 1


def test_a_notification_stays_if_its_records_cannot_be_sent_on(router, cloud):
    router.job("Job", on=S3("photos"))(lambda: None)
    cloud.fail("SendMessageBatch", "InternalError")
    assert (
        len(failures(router, *sqs_event({"Records": [change("a"), change("b")]})["Records"])) == 1
    )


def test_a_queue_names_the_job_by_attribute_field_or_default():
    router = Router(
        [Queue("default", job_attribute="Kind", job_field="meta.type", default_job="C")]
    )
    jobs = [router.job(name)(whole) for name in "ABC"]
    with Sandbox(router) as box:
        box.send({"meta": {"type": "B"}}, attributes={"Kind": "A"})
        box.send({"meta": {"type": "B"}})
        box.send({"job": "plumber"})
        box.send("plain text")
        jobs[0].enqueue([1])
        assert [(each.name, each.output[0]) for each in box.drain()] == [
            ("A", {"meta": {"type": "B"}}),
            ("B", {"meta": {"type": "B"}}),
            ("C", {"job": "plumber"}),
            ("C", "plain text"),
            ("A", [1]),
        ]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (EventBridge("a"), EventBridge("a", "b")),
        (EventBridge("a", "b"), EventBridge("a")),
        (Sns("A", raw=True), Sns("B", raw=True)),
        (S3("photos", prefix="a/"), S3("photos", suffix=".jpg")),
    ],
)
def test_two_jobs_cannot_compete_for_an_event_on_one_queue(router, first, second):
    router.job("First", on=first)(whole)
    with pytest.raises(DeclarationError, match="'First' takes the same events"):
        router.job("Second", on=second)(whole)


@pytest.mark.skipif(not SAMPLES, reason="AWS's sample events are not beside the checkout")
@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_every_public_sample_reaches_a_job_intact(path):
    event = json.loads(path.read_bytes())
    router = Router([Queue("default", default_job="Text")])
    router.job("Text")(text)
    router.job("Event", on=EventBridge(event.get("source", "-")))(whole)
    with Sandbox(router) as box:
        router.handler(event, None)
    outputs = [result.output for result in box.results]
    if "Records" in event:
        assert outputs == [record["body"] for record in event["Records"]]
    else:
        assert outputs[0][0] == ({} if event["detail"] == "{}" else event["detail"])
        assert outputs[0][1]["resources"] == event["resources"]


def test_synth_wires_rules_subscriptions_buckets_and_adopted_queues(project):
    project.app(
        f"""
        buckets = [S3("Files", prefix="a b/"), S3("theirs")]
        topic = Sns({TOPIC!r}, raw=True)
        router.job("Job", on=[EventBridge("shop"), topic, *buckets])(lambda: None)
        """,
        'Router([Queue("default"), Queue("old", arn="arn:aws:sqs:eu-west-1:123456789012:old")])',
    )
    assert "declares no AWS::S3::Bucket 'Files'" in project.cli("synth", code=1).stderr
    project.write("infra/files.yaml", "Resources: {Files: {Type: 'AWS::S3::Bucket'}}")
    resources = project.template()["Resources"]
    assert resources["JobTrigger"]["Properties"]["EventPattern"] == {"source": ["shop"]}
    assert resources["JobTrigger2"]["Properties"]["RawMessageDelivery"]
    assert resources["JobTrigger4"]["Properties"]["EventPattern"]["source"] == ["aws.s3"]
    assert resources["Files"]["DependsOn"] == ["DefaultQueuePolicy"]
    assert "a+b/" in str(resources["Files"])
    statements = resources["DefaultQueuePolicy"]["Properties"]["PolicyDocument"]["Statement"]
    assert len(statements) == 4
    assert all(each["Condition"] for each in statements)
    assert "OldQueue" not in resources
    assert "OldDeadQueue" in resources
    assert resources["OldMapping"]["Properties"]["EventSourceArn"].endswith(":old")


def through_sns(message):
    return {"Type": "Notification", "TopicArn": TOPIC, "Message": json.dumps(message)}


def test_s3_events_that_come_through_sns_reach_an_s3_job(router, box):
    router.job("Index", on=S3("uploads"))(lambda key: key)
    changes = [{"bucket": {"name": "uploads"}, "object": {"key": key}} for key in ("a+b", "c")]
    put = {"eventSource": "aws:s3", "eventName": "ObjectCreated:Put"}
    box.send(through_sns({"Records": [put | {"s3": change} for change in changes]}))
    assert [result.output for result in box.drain() if result.name == "Index"] == ["a b", "c"]


def test_s3s_test_event_is_skipped_in_snss_envelope(router, box):
    router.job("Index", on=Sns(TOPIC))(lambda Records: None)
    box.send(through_sns({"Service": "Amazon S3", "Event": "s3:TestEvent"}))
    assert [result.outcome for result in box.drain()] == ["skipped"]
