"""Outcomes mean what they say, wherever they are raised and whatever fails around them."""

import asyncio
import json

import pytest
from fastapi import Depends, FastAPI
from fastapi.testclient import TestClient

from joblane import (
    S3,
    BackendError,
    BusinessError,
    Context,
    EnqueueError,
    JobFailedError,
    JoblaneError,
    Permanent,
    Retry,
    RetryAfter,
    Router,
    Schedule,
    Snooze,
    Sns,
    UnknownEventError,
)
from joblane.testing import Sandbox

from support.events import failures, record

TOPIC = "arn:aws:sns:us-east-1:123456789012:uploads"


class Several(ExceptionGroup):
    pass


def fail_next(monkeypatch, owner, name):
    """Return a list. For each item that is put in it, one call fails."""
    real, due = getattr(owner, name), []

    def call(*args):
        if due:
            due.pop()
            raise BackendError("throttled")
        return real(*args)

    monkeypatch.setattr(owner, name, call)
    return due


@pytest.mark.parametrize(
    ("errors", "policy", "outcome", "named", "delay"),
    [
        ([Permanent()], {}, "dead", Permanent, 0),
        ([Snooze(5), Snooze(60)], {}, "snoozed", type(None), 60),
        ([BusinessError("A")], {}, "finished", BusinessError, 0),
        ([RetryAfter(99), OSError()], {}, "retrying", RetryAfter, 99),
        ([KeyError()], {"never": KeyError}, "dead", KeyError, 0),
        ([OSError()], {"on": OSError}, "retrying", OSError, 10),
        ([OSError()], {"on": ExceptionGroup}, "retrying", OSError, 10),
        ([OSError(), KeyError()], {"on": OSError}, "dead", KeyError, 0),
        ([BusinessError("A"), Snooze(5), OSError()], {}, "retrying", OSError, 10),
        ([OSError(), ExceptionGroup("", [Permanent()])], {}, "dead", Permanent, 0),
        ([Several("", [OSError()])], {"never": Several}, "dead", OSError, 0),
    ],
    ids=range(11),
)
def test_the_gravest_error_of_a_group_decides(router, box, errors, policy, outcome, named, delay):
    async def part(error):
        raise error

    @router.job(retry=Retry(jitter=False, **policy))
    async def fan():
        async with asyncio.TaskGroup() as group:
            for error in errors:
                group.create_task(part(error))

    result = box.run(fan)
    assert (result.outcome, type(result.error), result.delay) == (outcome, named, delay)


def test_the_traceback_shows_the_other_errors_of_a_group(router, box, caplog):
    @router.job
    def fan():
        raise ExceptionGroup("both", [OSError("disk"), Permanent("declined")])

    box.run(fan)
    assert box.dead()[0].error == "Permanent: declined"
    assert "OSError: disk" in caplog.records[-1].exception


def test_another_jobs_business_error_fails_the_job_that_lets_it_escape(router, box):
    @router.job(track=True)
    def check():
        raise BusinessError("FRAUD")

    handle = check.enqueue()
    box.drain()
    result = box.run(router.job("Wait")(lambda: handle.result(0)))
    assert result.outcome == "retrying"
    result.assert_failed(JobFailedError, "ended with code 'FRAUD'")


@pytest.mark.parametrize(("call", "times"), [("send", 1), ("swap", 1), ("swap", 3)])
def test_once_runs_once_though_calls_fail_after_the_work(router, box, monkeypatch, call, times):
    backend, ran = router.system.backend, []
    due = fail_next(monkeypatch, backend if call == "send" else backend.store, call)

    @router.job(once=True)
    def invoice():
        due.extend([] if ran else range(times))
        ran.append("invoice")

    mail = router.job("Mail")(lambda: ran.append("mail"))
    for _ in range(2):
        invoice.options(key="17", then=mail).enqueue()
    box.advance(3600)
    assert ran == ["invoice", "mail"]
    assert box.enqueued() == []


def test_once_and_its_result_survive_a_rename(monkeypatch, tmp_path):
    monkeypatch.setenv("JOBLANE_LOCAL", str(tmp_path / "db"))
    before, after, ran = Router(), Router(), []
    for router, names in ((before, {"name": "Old"}), (after, {"name": "New", "aliases": ["Old"]})):
        router.job(**names, once=True, track=True)(lambda: ran.append(1) or "sent")
        router.handler({"job": names["name"], "id": "17"})
        router.handler({"job": names["name"], "scheduled_at": "2027-01-01T00:00Z"})
    assert len(ran) == 2
    assert after.handle("17").result(0) == "sent"


def test_a_hold_in_a_sync_dependency_fails_before_anything_is_sent(router, box):
    api, job = FastAPI(), router.job("Job")(lambda: None)

    def session():
        with router.hold():
            yield

    @api.post("/held")
    def held():
        with router.hold():
            job.enqueue()

    api.post("/", dependencies=[Depends(session)])(lambda: job.enqueue().id)
    with pytest.raises(JoblaneError, match="async def"):
        TestClient(api).post("/")
    assert box.enqueued() == []
    assert TestClient(api).post("/held").status_code == 200


def test_the_holds_of_two_routers_each_drop_their_jobs(router, box):
    other = Router()
    jobs = [each.job("Job")(lambda: None) for each in (router, other)]
    with Sandbox(other) as second:
        with pytest.raises(KeyError), router.hold(), other.hold():
            for job in jobs:
                job.enqueue()
            raise KeyError
        assert box.enqueued() + second.enqueued() == []


@pytest.mark.parametrize("queue", ["default", "orders"])
def test_a_snooze_keeps_the_state_unless_it_gives_one(router, box, queue):
    snoozes, seen = [Snooze(1, "page 2"), Snooze(1), Snooze(1, None)], []

    @router.job(queue=queue)
    def job(ctx: Context):
        seen.append(ctx.state)
        if snoozes:
            raise snoozes.pop(0)

    job.enqueue()
    box.advance(10)
    assert seen == [None, "page 2", "page 2", None]


def test_a_tracked_job_shows_a_failed_direct_invocation_until_it_is_retried(router, box):
    router.job("Divide", track=True)(lambda by: 1 / by)
    with pytest.raises(ZeroDivisionError):
        router.handler({"job": "Divide", "id": "d", "data": {"by": 0}})
    assert router.handle("d").status() == "failed"
    with pytest.raises(JobFailedError, match="ZeroDivisionError"):
        router.handle("d").result(0)
    router.handler({"job": "Divide", "id": "d", "data": {"by": 1}})
    assert router.handle("d").result(0) == 1


@pytest.mark.parametrize("many", [False, True])
def test_a_failed_send_leaves_no_job_queued_and_hides_no_result(router, box, monkeypatch, many):
    job = router.job("Job", track=True)(lambda: None)
    job.options(key="old").enqueue()
    box.drain()
    fail_next(monkeypatch, router.system.backend, "send").extend([1, 1])
    for key in ("old", "new"):
        keyed = job.options(key=key)
        with pytest.raises(EnqueueError):
            router.enqueue_many([keyed.prepare()]) if many else keyed.enqueue()
    assert [router.handle(key).status() for key in ("old", "new")] == ["finished", "unsent"]


def test_an_extra_field_may_have_a_name_that_logging_keeps(router, box, caplog):
    job = router.job("Job")(lambda ctx: ctx.logger.error("x", extra={"filename": "a"}, name="b"))
    box.run(job).assert_completed(None)
    assert (caplog.records[0].filename_, caplog.records[0].name_) == ("a", "b")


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


def test_a_body_that_is_not_a_string_is_refused(router, box):
    with pytest.raises(UnknownEventError, match="body is not a string"):
        failures(router, record("", body={"job": "Job"}))


def test_a_rate_of_one_takes_either_spelling_of_its_unit(router):
    router.job("Job", schedule=Schedule(cron="rate(1 minutes)"))(lambda: None)
    assert router.registry.jobs["Job"].timetables[0].expressions == ("rate(1 minute)",)
