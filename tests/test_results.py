import asyncio
from datetime import date, timedelta
from typing import Annotated

import pytest
from pydantic import BaseModel

from joblane import (
    BusinessError,
    Context,
    Data,
    Header,
    InvalidDataError,
    JobFailedError,
    JobTimeoutError,
    Permanent,
    Retry,
    Router,
    UnknownJobError,
)
from joblane.testing import Sandbox

from support.events import poll


class Report(BaseModel):
    day: date
    blob: bytes = b"\xff"


def outcomes(results):
    return [result.outcome for result in results]


def test_a_class_job_gets_a_new_instance_with_its_settings():
    router, instances = Router(settings={"Greet": {"word": "Hei"}}), []

    @router.job
    class Greet:
        def __init__(self, word):
            self.word = word
            instances.append(self)

        async def perform(self, ctx: Context, name: str) -> str:
            return f"{self.word} {name} {ctx.attempt}"

    with Sandbox(router) as box:
        Greet.enqueue_many({"name": name} for name in "ab")
        assert [result.output for result in box.drain()] == ["Hei a 1", "Hei b 1"]
    assert len(instances) == 2 and Greet("Hi").word == "Hi"


def test_inputs_come_from_data_headers_or_the_first_that_is_present(router, box):
    @router.job
    def job(
        tenant: Annotated[int, Header("x-tenant")],
        user: Annotated[str, Data("user_id"), Header()] = "nobody",
    ):
        return tenant, user

    box.run(job, {"user_id": "a"}, headers={"x-tenant": "1", "user": "b"}).assert_completed(
        (1, "a")
    )
    box.run(job, headers={"x-tenant": 1, "user": "b"}).assert_completed((1, "b"))
    box.run(job, headers={"x-tenant": 1}).assert_completed((1, "nobody"))
    box.run(job, {"tenant": 1}).assert_failed(
        InvalidDataError, "tenant: missing from header 'x-tenant'"
    )
    job.enqueue(tenant=2, user="c")
    job.options(headers={"x-tenant": 3}).enqueue()
    assert [(each.data, each.headers) for each in box.enqueued()] == [
        ({"user_id": "c"}, {"x-tenant": 2}),
        ({}, {"x-tenant": 3}),
    ]


def test_a_parameter_can_take_the_whole_of_data(router, box):
    @router.job
    def total(numbers: Annotated[list[int], Data()]) -> Report:
        return {"day": date.min} if numbers else {}

    total.enqueue([1, 2])
    assert box.enqueued()[0].data == [1, 2] and outcomes(box.drain()) == ["finished"]
    box.run(total, []).assert_failed("output.day: Field required")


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
    assert handle.result() == asyncio.run(handle.aresult()) == Report(day=date.max)
    assert seen == ["queued", "running", "retrying", "running"] and not handle.cancel()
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
    assert asyncio.run(handle.acancel()) and asyncio.run(handle.astatus()) == "cancelled"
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


def test_a_job_that_uses_none_of_it_never_touches_the_table(router, cloud):
    router.job("Job")(lambda ctx: ctx.emit("unheard")).enqueue()
    assert poll(router) == (1, 0)
    assert {name for name, _ in cloud.calls} == {
        "SendMessageBatch",
        "ReceiveMessage",
        "DeleteMessageBatch",
    }


@pytest.fixture
def tokens(router):
    given = []

    @router.job("Sign", track=True, once=True, retry=Retry(attempts=2, backoff=1))
    def sign(ctx: Context, at_once: bool = False) -> Report:
        given.append(ctx.hand_off(timedelta(days=1)))
        if at_once:
            router.complete(given[-1], {"day": date.min})

    return given


def test_a_job_that_is_handed_off_is_completed_by_its_token(router, box, tokens):
    handle = router.enqueue("Sign", key="k")
    router.enqueue("Sign", key="k", delay=5)
    box.advance(13 * 3600)
    assert handle.status() == "handed_off" and len(tokens) == 1
    with pytest.raises(ValueError, match="day"):
        router.complete(tokens[0], {})
    router.complete(tokens[0], Report(day=date.max))
    assert handle.result(timeout=1) == Report(day=date.max)
    with pytest.raises(UnknownJobError, match="answered"):
        router.complete(tokens[0], Report(day=date.min))
    box.advance(3600)
    assert len(tokens) == 1 and box.enqueued() == []


def test_an_answer_may_come_before_the_job_has_returned(router, box, tokens):
    assert router.enqueue("Sign", {"at_once": True}).result(timeout=1) == Report(day=date.min)


def test_with_no_answer_in_time_the_job_is_retried_and_the_token_is_void(router, box, tokens):
    router.enqueue("Sign")
    box.advance(86_400 + 5)
    with pytest.raises(UnknownJobError):
        router.fail(tokens[0], "too late")
    box.advance(86_400)[-1].assert_failed(JobTimeoutError, "Nobody completed")
    assert len(tokens) == 2 and box.dead()[0].attempts == 2


@pytest.mark.parametrize(
    ("error", "outcome"),
    [("busy", "retrying"), (Permanent("no"), "dead"), (BusinessError("NO"), "finished")],
)
def test_a_token_can_fail_its_job(router, box, tokens, error, outcome):
    router.enqueue("Sign")
    box.drain()
    router.fail(tokens[0], error)
    assert outcomes(box.drain()) == [outcome]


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
    assert outcomes(box.drain()) == ["killed"] and handle.status() == "dead"
