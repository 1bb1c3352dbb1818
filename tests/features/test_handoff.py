from datetime import date, timedelta

import pytest

from joblane import BusinessError, Context, JobTimeoutError, Permanent, Retry, UnknownJobError

from support.jobs import Report, outcomes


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
    assert handle.status() == "handed_off"
    assert len(tokens) == 1
    with pytest.raises(ValueError, match="day"):
        router.complete(tokens[0], {})
    router.complete(tokens[0], Report(day=date.max))
    assert handle.result(timeout=1) == Report(day=date.max)
    with pytest.raises(UnknownJobError, match="answered"):
        router.complete(tokens[0], Report(day=date.min))
    box.advance(3600)
    assert len(tokens) == 1
    assert box.enqueued() == []


def test_an_answer_may_come_before_the_job_has_returned(router, box, tokens):
    assert router.enqueue("Sign", {"at_once": True}).result(timeout=1) == Report(day=date.min)


def test_with_no_answer_in_time_the_job_is_retried_and_the_token_is_void(router, box, tokens):
    router.enqueue("Sign")
    box.advance(86_400 + 5)
    with pytest.raises(UnknownJobError):
        router.fail(tokens[0], "too late")
    box.advance(86_400)[-1].assert_failed(JobTimeoutError, "Nobody completed")
    assert len(tokens) == 2
    assert box.dead()[0].attempts == 2


@pytest.mark.parametrize(
    ("error", "outcome"),
    [("busy", "retrying"), (Permanent("no"), "dead"), (BusinessError("NO"), "finished")],
)
def test_a_token_can_fail_its_job(router, box, tokens, error, outcome):
    router.enqueue("Sign")
    box.drain()
    router.fail(tokens[0], error)
    assert outcomes(box.drain()) == [outcome]


def test_a_fifo_job_goes_on_as_soon_as_it_is_answered(router, box):
    given = []
    router.job("Head", queue="orders")(lambda ctx: given.append(ctx.hand_off(3600))).enqueue()
    router.job("Follower", queue="orders")(lambda: None).enqueue()
    box.advance(60)
    router.complete(given[0])
    assert [(each.name, each.outcome) for each in box.drain()] == [
        ("Head", "finished"),
        ("Follower", "finished"),
    ]
