"""Joblane's own calls failing."""

import threading

import pytest

from joblane import JoblaneError, Permanent, Retry, Snooze

from support.events import Remaining, failures, poll, record


@pytest.fixture
def ran(router):
    runs = []

    @router.job(retry=Retry(attempts=2))
    def job(does: str):
        runs.append(does)
        errors = {"fail": OSError(), "die": Permanent("no"), "snooze": Snooze(5)}
        if does in errors:
            raise errors[does]

    return runs


def batch(**more):
    return [
        record("job", {"does": does}, id=does, **more) for does in ("ok", "fail", "die", "snooze")
    ]


CALLS = [
    "SendMessageBatch",
    "ChangeMessageVisibilityBatch",
    "DeleteMessageBatch",
    "PutItem",
    "GetItem",
]


@pytest.mark.parametrize("code", ["ThrottlingException", "AccessDeniedException"])
def test_refused_calls_err_toward_redelivery(router, cloud, ran, code, capsys):
    for call in CALLS:
        cloud.fail(call, code)
    assert failures(router, *batch()) == ["fail", "die", "snooze"]
    assert "Denied" not in code or "allow sqs:ChangeMessageVisibility" in capsys.readouterr().out
    assert failures(router, *batch(receives=2)) == ["ok", "fail", "die", "snooze"]
    assert len(ran) == 4


def test_hanging_calls_do_not_keep_the_handler_from_answering(router, cloud, ran):
    release = threading.Event()
    for call in CALLS:
        cloud.answers[call] = lambda _: release.wait(60) and {"Error": {"Code": "Late"}}
    answer = router.handler({"Records": batch()}, Remaining(1))
    release.set()
    assert [each["itemIdentifier"] for each in answer["batchItemFailures"]] == [
        "fail",
        "die",
        "snooze",
    ]


def test_a_dead_letter_that_failed_is_sent_later_without_running_the_job_again(router, cloud, ran):
    cloud.fail("SendMessageBatch", "InternalError")
    assert failures(router, record("job", {"does": "die"}, id="m")) == ["m"]
    cloud.answers.clear()
    assert failures(router, record("job", {"does": "die"}, id="m", receives=2)) == []
    [letter] = cloud.read("JOBLANE_DEAD_DEFAULT")
    assert ran == ["die"]
    assert letter["MessageAttributes"]["joblane.error"]["StringValue"] == "Permanent"


def test_without_the_flag_finished_messages_are_deleted_and_the_invocation_fails(
    router, cloud, ran, monkeypatch
):
    monkeypatch.setenv("AWS_LAMBDA_FUNCTION_NAME", "jobs")
    router.enqueue("job", {"does": "ok"})
    assert poll(router) == (1, 0)
    router.enqueue_many("job", [{"does": "ok"}, {"does": "fail"}])
    with pytest.raises(JoblaneError, match="ReportBatchItemFailures.*JOBLANE_PARTIAL_BATCH=1"):
        poll(router)
    assert len(cloud.made("DeleteMessageBatch")[-1]["Entries"]) == 1
    monkeypatch.setenv("JOBLANE_PARTIAL_BATCH", "1")
    assert failures(router, *batch()) == ["fail"]
