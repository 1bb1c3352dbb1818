import pytest

from joblane import Queue, Router, Sns
from joblane.testing import sqs_event

from support.events import failures

EVENT = {"joblane": "self-test", "queue": "default"}


def test_it_lists_the_jobs_and_neither_runs_nor_sends_any(router, cloud):
    router.job("Job", aliases=["Old"])(lambda: pytest.fail("it ran"))
    answer = router.handler(EVENT, None)
    assert answer["problems"] == []
    assert answer["jobs"]["Job"]["aliases"] == ["Old"]
    assert [each["Entries"] for each in cloud.made("SendMessageBatch")] == [[], [], []]


@pytest.mark.parametrize(
    "operation", ["SendMessageBatch", "ChangeMessageVisibilityBatch", "UpdateItem", "Query"]
)
def test_it_names_a_call_that_is_denied(router, cloud, operation):
    cloud.fail(operation, "AccessDeniedException")
    assert f":{operation.removesuffix('Batch')} on" in router.handler(EVENT, None)["problems"][0]


def test_it_finds_annotations_that_would_fail_at_the_first_run(router):
    @router.job
    def job(order: "Missing"): ...  # noqa: F821

    assert "Missing" in router.handler(EVENT, None)["problems"][0]


def test_under_sam_local_an_adopted_queue_calls_nothing_and_logical_ids_match(monkeypatch, capsys):
    made_up = {
        "AWS_SAM_LOCAL": "true",
        "JOBLANE_QUEUE_DEFAULT": "DefaultQueue",
        "JOBLANE_QUEUE_OLD": "https://sqs.eu-west-1.localhost/123456789012/old",
        "JOBLANE_TABLE": "JobTable",
        "JOBLANE_STACK": "local",
        "JOBLANE_REF_NEWS": "News",
    }
    for name, value in made_up.items():
        monkeypatch.setenv(name, value)
    router = Router([Queue("default"), Queue("old", arn="arn:aws:sqs:eu-west-1:123456789012:old")])
    router.job("Hear", on=Sns("News"), once=True)(lambda: router.enqueue("X", queue="old") and None)
    topic = "arn:aws:sns:us-east-1:123456789012:shop-News-1"
    event = sqs_event({"Type": "Notification", "TopicArn": topic, "Message": "{}"})
    assert failures(router, *event["Records"]) == []
    assert "would send 'X'" in capsys.readouterr().err
