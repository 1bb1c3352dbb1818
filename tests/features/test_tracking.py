import asyncio
from datetime import date, timedelta

import pytest

from joblane import (
    BusinessError,
    Context,
    EnqueueError,
    JobFailedError,
    Permanent,
    Retry,
    UnknownJobError,
)

from support.jobs import Report, fail_next, outcomes


def test_a_tracked_job_shows_its_status_and_its_typed_result(router, box):
    seen = []

    @router.job(track=True)
    def report(ctx: Context) -> Report:
        seen.append(router.handle(ctx.id).status())
        assert ctx.attempt == 2
        return Report(day=date.max)

    handle = report.enqueue()
    seen.append(handle.status())
    with pytest.raises(TimeoutError):
        handle.result(timeout=1)
    seen.append(handle.status())
    assert handle.result() == Report(day=date.max)
    assert asyncio.run(handle.aresult()) == Report(day=date.max)
    assert seen == ["queued", "running", "retrying", "running"]
    assert not handle.cancel()
    box.advance(timedelta(days=31))
    with pytest.raises(UnknownJobError, match="expired"):
        handle.status()


@pytest.mark.parametrize(
    ("does", "error", "text"),
    [
        ("die", JobFailedError, "Permanent: no stock"),
        ("decline", BusinessError, "DECLINED: no funds"),
        ("overflow", JobFailedError, "too large to store"),
    ],
)
def test_result_raises_what_went_wrong(router, box, does, error, text):
    @router.job(track=True)
    def job(does: str) -> str:
        if does == "overflow":
            return "x" * 400_000
        raise Permanent("no stock") if does == "die" else BusinessError("DECLINED", "no funds")

    with pytest.raises(error, match=text):
        job.enqueue(does).result()
    assert len(box.results) == 1


def test_a_cancelled_job_never_runs_and_its_key_can_be_used_again(router, box):
    job = router.job("Job", track=True, once=True)(lambda: "ran")
    handle = job.options(delay=timedelta(days=300), key="k").enqueue()
    assert asyncio.run(handle.acancel())
    assert asyncio.run(handle.astatus()) == "cancelled"
    assert outcomes(box.advance(timedelta(days=301))) == ["skipped"]
    with pytest.raises(JobFailedError, match="cancelled"):
        handle.result()
    assert [job.options(key="k").enqueue().result() for _ in range(2)] == ["ran", "ran"]


def test_jobs_that_share_a_key_keep_their_own_records(router, box):
    for name in "AB":
        router.job(name, track=True)(lambda ctx: ctx.name).options(key="k").enqueue()
    assert router.handle("k", job="B").result() == "B"
    with pytest.raises(UnknownJobError, match="A, B share"):
        router.handle("k")


def test_a_cancelled_job_stays_cancelled_when_its_key_is_used_to_reschedule(router, box):
    job = router.job("Job", track=True)(lambda n: n)
    job.options(key="k", delay=600).enqueue(1).cancel()
    assert job.options(key="k", delay=1200).enqueue(2).result() == 2
    assert outcomes(box.results) == ["skipped", "finished"]


def test_a_duplicate_that_crashes_does_not_hide_that_the_job_is_dead(router, box):
    job = router.job("Job", track=True, retry=Retry(attempts=1))(lambda: 1 / 0)
    duplicate = job.options(key="k").prepare()
    [handle] = router.enqueue_many([duplicate])
    box.drain()
    box.kill(job)
    box.send(duplicate.outgoing.body)
    assert outcomes(box.drain()) == ["killed"]
    assert handle.status() == "dead"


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


def test_another_jobs_business_error_fails_the_job_that_lets_it_escape(router, box):
    @router.job(track=True)
    def check():
        raise BusinessError("FRAUD")

    handle = check.enqueue()
    box.drain()
    result = box.run(router.job("Wait")(lambda: handle.result(0)))
    assert result.outcome == "retrying"
    result.assert_failed(JobFailedError, "ended with code 'FRAUD'")
