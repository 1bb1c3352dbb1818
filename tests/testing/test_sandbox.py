import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from joblane import (
    BusinessError,
    ConfigurationError,
    Context,
    InvalidDataError,
    JoblaneError,
    Queue,
    Retry,
    Router,
    Schedule,
)
from joblane.testing import Sandbox, fifo_event, scheduled_event, sqs_event


@pytest.fixture
def divide(router):
    @router.job(retry=Retry(attempts=3))
    async def divide(a: int, b: int = 1) -> float:
        if a < 0:
            raise BusinessError("NEGATIVE")
        return a / b

    return divide


def test_run_gives_the_outcome_of_an_attempt_and_data_passes_through_json(router, box, divide):
    assert box.run("divide", {"a": 1, "b": 0}, attempt=2).outcome == "retrying"
    assert box.run(divide, {"a": 1, "b": 0}, attempt=3).outcome == "dead"
    [letter] = box.dead(divide)
    assert (letter.name, letter.data) == ("divide", {"a": 1, "b": 0})
    assert "ZeroDiv" in letter.error
    with pytest.raises(InvalidDataError, match="pair: cannot travel"):
        box.run(router.job("Echo")(lambda pair: pair), {"pair": (1, 2)})


@pytest.mark.parametrize(
    ("data", "holds", "fails", "shown"),
    [
        (
            {"a": 2},
            lambda r: r.assert_completed(2),
            lambda r: r.assert_completed(3),
            "with output 2.0",
        ),
        ({"a": 2}, lambda r: r.assert_completed(), lambda r: r.assert_failed(), "finished"),
        (
            {"a": 1, "b": 0},
            lambda r: r.assert_failed("by zero"),
            lambda r: r.assert_failed(KeyError),
            "a / b",
        ),
        (
            {"a": -1},
            lambda r: r.assert_business_error("NEGATIVE"),
            lambda r: r.assert_completed(),
            "NEGATIVE",
        ),
    ],
)
def test_a_failing_assertion_says_what_did_happen(box, divide, data, holds, fails, shown):
    result = box.run(divide, data)
    holds(result)
    with pytest.raises(AssertionError, match=shown):
        fails(result)


def test_assertions_on_what_is_enqueued(box, divide):
    box.assert_not_enqueued(divide)
    divide.enqueue(a=1, b=2)
    box.assert_enqueued("divide", {"a": 1})
    for wrong in (
        lambda: box.assert_enqueued(divide, {"a": 2}),
        lambda: box.assert_not_enqueued(divide),
    ):
        with pytest.raises(AssertionError, match="Waiting:\n  divide {'a': 1, 'b': 2}"):
            wrong()


def test_duplicates_and_kills_expose_a_job_that_is_not_idempotent(router):
    steps = []
    job = router.job("Job")(lambda: [step() for step in actions] and None)
    with Sandbox(router, deliver_twice=True) as box:
        actions = [lambda: steps.append("charge"), box.die]
        job.enqueue()
        assert [each.outcome for each in box.drain()] == ["killed"]
        actions.pop()
        box.advance(3600)
    assert steps == ["charge"] * 3


def test_it_works_inside_an_async_test_and_leaves_nothing_behind(router, divide):
    async def test():
        with Sandbox(router) as box:
            box.kill(divide, times=0)
            await divide.aenqueue(a=4)
            box.drain()[0].assert_completed(4)

    asyncio.run(test())
    assert router.registry.middleware == []
    with pytest.raises(ConfigurationError):
        divide.enqueue(a=1)


def test_a_month_of_a_five_minute_schedule(router, box):
    router.job("Tick", schedule=Schedule(every=300))(lambda: None)
    assert [each.outcome for each in box.advance(timedelta(days=30))] == ["finished"] * 8640


def test_event_builders_feed_the_handler(router, box, divide):
    jobs = [divide.prepare(a=1, b=0), divide.prepare(a=1)]
    assert len(router.handler(sqs_event(*jobs), None)["batchItemFailures"]) == 1
    assert len(router.handler(fifo_event(*jobs), None)["batchItemFailures"]) == 2

    @router.job
    def tick(ctx: Context):
        return ctx.scheduled_at.year

    assert (
        router.handler(scheduled_event("tick", datetime(2030, 1, 1, tzinfo=UTC)), None)["output"]
        == 2030
    )


def test_a_wait_that_could_never_end_raises(router, box):
    with pytest.raises(JoblaneError, match="give a timeout"):
        list(router.channel("c").events())


def test_a_raw_message_goes_to_the_only_queue():
    router = Router([Queue("only")])
    router.job("Job")(lambda: "ran")
    with Sandbox(router) as box:
        box.send({"job": "Job"})
        assert [each.output for each in box.drain()] == ["ran"]
