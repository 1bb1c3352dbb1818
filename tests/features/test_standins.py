"""A FIFO job's waits cost its followers nothing."""

import logging
from datetime import UTC, datetime, timedelta

import pytest

from joblane import Context, Permanent, Queue, Retry, Router, Snooze
from joblane.admin.dead import DeadLetters, Selection
from joblane.core.ports import Address
from joblane.testing import Sandbox

from support.jobs import finished


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level(logging.CRITICAL)


@pytest.fixture
def router():
    """Its queue's messages are dead after 112 receives."""
    return Router([Queue("default", fifo=True, timeout=900)])


@pytest.fixture
def poll(router):
    @router.job("Poll", retry=Retry(attempts=200, backoff=1, max_backoff=1))
    def poll(ctx: Context, n: int, snoozes: int = 0, fails: int = 0, dies: bool = False):
        if (ctx.state or 0) < snoozes:
            raise Snooze(10, state=(ctx.state or 0) + 1)
        if ctx.attempt <= fails:
            raise OSError
        if dies and not redriven:
            raise Permanent
        return {"n": n + 100}

    poll.redriven = redriven = []
    return poll


def order(box):
    return [output["n"] - 100 for _, output in finished(box.results)]


@pytest.mark.parametrize("waits", [{"snoozes": 60}, {"fails": 120}])
def test_a_group_of_jobs_that_each_wait_often_finishes_in_order(box, poll, waits):
    poll.enqueue_many({"n": n, **waits} for n in range(4))
    box.advance(3600)
    assert order(box) == [0, 1, 2, 3]
    assert box.enqueued() + box.dead() == []


def test_a_follower_starts_as_soon_as_the_stand_in_has_ended(box, poll):
    poll.enqueue_many([{"n": 0, "snoozes": 60}, {"n": 1}])
    box.advance(599)
    assert order(box) == []
    box.advance(1)
    assert order(box) == [0, 1]


def test_a_stand_ins_successor_goes_to_the_back_of_the_jobs_own_group(box, poll):
    poll.options(group="a", then=poll).enqueue(0, snoozes=60)
    poll.options(group="a").enqueue(1, snoozes=3)
    box.advance(3600)
    assert order(box) == [0, 1, 100]


def test_a_dead_stand_in_is_redriven_to_the_jobs_own_group(router, poll):
    queue = router.registry.queues["default"]
    with Sandbox(router, start=datetime(2024, 1, 1, tzinfo=UTC)) as box:
        poll.options(group="a").enqueue_many([{"n": 0, "snoozes": 60, "dies": True}, {"n": 1}])
        box.advance(3600)
        poll.redriven.append(True)
        DeadLetters(router.system, [queue], Selection()).redrive()
        [message] = router.system.backend.peek(Address(queue))
        box.drain()
    assert message["attributes"]["MessageGroupId"] == "a"
    assert order(box) == [1, 0]


def test_a_tracked_member_is_counted_once_by_its_stand_in(router):
    @router.job(track=True, once=True)
    def member(ctx: Context):
        if (ctx.state or 0) < 55:
            raise Snooze(1, state=(ctx.state or 0) + 1)
        raise Permanent

    with Sandbox(router, deliver_twice=True) as box:
        group = router.group([member.options(key="k", channel="c").prepare()])
        box.advance(600)
        assert group.progress() == (1, 0, 1)
        assert router.handle("k").status() == "dead"
        assert [*router.channel("c").events(timeout=0)][-1].kind == "dead"


def test_a_job_that_snoozes_for_ever_is_buried_before_sqs_would_drop_it(router, box):
    @router.job
    def step(n: int):
        if n == 0:
            raise Snooze(3 * 3600)

    step.enqueue_many({"n": n} for n in range(2))
    box.advance(timedelta(days=14))
    assert finished(box.results) == [("step", None)]
    assert "Use a standard queue" in box.dead()[0].error
    assert box.enqueued() == []
