"""A FIFO group that waits for a limit leaves its queue, and keeps its order."""

import logging
from datetime import UTC, datetime, timedelta

import pytest

from joblane import Context, Limit, Permanent, Retry, Snooze
from joblane.admin.dead import DeadLetters, Selection
from joblane.core.ports import KEPT, Address
from joblane.testing import Sandbox

from support.emulators import eventually
from support.events import poll


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level(logging.CRITICAL)


@pytest.fixture
def ended():
    return []


@pytest.fixture
def declare(router, ended):
    def declare(limit, name="Call"):
        @router.job(name, queue="orders", limit=limit, retry=Retry(attempts=3, backoff=100))
        def call(ctx: Context, n: int, plan: str = "", padding: str = ""):
            if plan == "snooze" and not ctx.state:
                raise Snooze(500, True)
            if plan == "fail" and ctx.attempt < 3:
                raise OSError
            if plan == "die" and "mended" not in ended:
                raise Permanent
            ended.append(n)

        return call

    return declare


@pytest.fixture
def call(declare):
    """One starts each minute."""
    return declare(Limit(rate=1, per=60))


@pytest.fixture
def queue(router):
    return Address(router.registry.queues["orders"])


def numbered(count, **plans):
    by_number = {n: plan for plan, n in plans.items()}
    return [{"n": n, "plan": by_number.get(n, "")} for n in range(count)]


def by_group(numbers, groups):
    return sorted(numbers, key=lambda n: n % groups)


@pytest.mark.parametrize("groups", [1, 4, 20])
def test_a_backlog_outlasts_sqs_retention(router, box, declare, ended, groups):
    call = declare(Limit(rate=1, per=timedelta(days=1)))
    router.enqueue_many(call.options(group=str(n % groups)).prepare(n) for n in range(20))
    box.advance(timedelta(days=19))
    assert by_group(ended, groups) == by_group(range(20), groups)
    assert router.system.store.starting(KEPT) == []


@pytest.mark.parametrize("groups", [1, 5])
def test_followers_take_at_most_three_deliveries(router, box, call, ended, groups):
    router.enqueue_many(call.options(group=str(n % groups)).prepare(n) for n in range(40))
    box.advance(39 * 60)
    assert by_group(ended, groups) == by_group(range(40), groups)
    assert len(box.results) <= 3 * 40


def test_groups_keep_their_places_when_each_is_settled_alone(router, box, call, ended):
    router.on("deferred")(lambda event: None)
    router.enqueue_many(call.options(group=str(n)).prepare(n) for n in range(8))
    box.advance(600)
    assert ended == [*range(8)]


def test_a_job_with_no_limit_waits_for_its_group_and_for_no_other(box, declare, call, ended):
    plain = declare(None, "Plain")
    call.options(group="a").enqueue_many(numbered(3))
    box.drain()
    plain.options(group="a").enqueue(3)
    plain.options(group="b").enqueue(-1)
    box.advance(120)
    assert ended == [0, -1, 1, 2, 3]


def test_a_group_runs_from_its_queue_again_once_its_siding_is_empty(box, call):
    call.enqueue_many(numbered(3))
    box.advance(600)
    call.enqueue(3)
    assert [each.outcome for each in box.drain()] == ["finished"]


@pytest.mark.parametrize("plan", ["snooze", "fail"])
def test_a_job_that_waits_again_holds_back_its_group(box, call, ended, plan):
    call.enqueue_many(numbered(4, **{plan: 1}))
    box.advance(3600)
    assert ended == [0, 1, 2, 3]


def test_a_group_goes_on_past_a_dead_letter_which_is_redriven_to_its_back(
    router, call, ended, queue
):
    with Sandbox(router, start=datetime(2024, 1, 1, tzinfo=UTC)) as box:
        call.enqueue_many(numbered(5, die=1))
        box.advance(130)
        ended.append("mended")
        DeadLetters(router.system, [queue.queue], Selection()).redrive()
        box.advance(3600)
    assert ended == [0, 2, "mended", 3, 4, 1]


def test_a_job_that_is_too_large_for_the_table_keeps_its_turn(box, call, ended):
    call.enqueue_many({"n": n, "padding": "x" * 400_000 * (n == 3)} for n in range(6))
    box.advance(300)
    assert ended == [*range(6)]


def test_a_purged_stand_in_is_sent_again_by_the_groups_next_job(router, box, call, ended, queue):
    call.enqueue_many(numbered(4))
    box.drain()
    backend = router.system.backend
    backend.delete(queue, [each["receiptHandle"] for each in backend.peek(queue)])
    box.advance(1000)
    call.enqueue(4)
    box.advance(600)
    assert ended == [*range(5)]


def test_a_long_wait_in_line_is_not_taken_for_a_purge(router, box, declare, ended):
    call = declare(Limit(rate=1, per=3600))
    for n in range(8):
        call.options(group=str(min(n, 4))).enqueue(n)
        box.advance(1000 * (n > 3))
    box.advance(8 * 3600)
    assert ended == [*range(8)]
    assert "skipped" not in [each.outcome for each in box.results]


def test_a_job_that_kills_its_process_keeps_its_turn(box, call, ended):
    call.enqueue_many(numbered(4))
    box.drain()
    box.kill(call)
    box.advance(7200)
    assert ended == [0, 1, 1, 2, 3]


def test_a_siding_works_on_dynamodb(router, cloud, declare, ended):
    declare(Limit(concurrent=1, rate=2, per=0.5)).enqueue_many(numbered(5))
    eventually(lambda: poll(router, "orders") and len(ended) == 5, every=0)
    assert ended == [*range(5)]
