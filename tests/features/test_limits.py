import json
import logging
import threading
import time
from decimal import Decimal

import pytest

from joblane import Context, DeclarationError, Limit, Retry, Router, Schedule, Snooze
from joblane.backends.sqlite import SqliteBackend
from joblane.core.ports import Address
from joblane.testing import FakeClock
from joblane.worker import MemorySource, SqsSource, Worker

from support.emulators import eventually
from support.events import json_lines, poll, record
from support.jobs import meanwhile, outcomes


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level(logging.ERROR)


@pytest.fixture
def starts():
    """When each job started, in seconds from the first."""
    return {}


@pytest.fixture
def limited(router, box, starts):
    began = box.now

    def declare(limit, **options):
        @router.job("Call", limit=limit, **{"retry": Retry(attempts=1), **options})
        def call(n: int, shop: str = "", padding: str = ""):
            starts[n] = (box.now - began).total_seconds()

        return call

    return declare


def numbered(count):
    return [{"n": n} for n in range(count)]


def source(router, name="default"):
    return Address(router.registry.queues[name])


def test_a_concurrency_limit_holds_for_each_value(router, box):
    @router.job(limit=Limit(concurrent=1, by="shop"))
    def sync(shop: int, outer: bool = False):
        if outer:
            meanwhile(router, *[record("sync", {"shop": shop}) for shop in ("1", 2)])

    box.run(sync, {"shop": 1, "outer": True})
    box.drain()
    ran = [each.data["shop"] for each in box.results if each.outcome == "finished"]
    assert ran == [2, 1, "1"]


@pytest.mark.parametrize("queue", ["default", "orders"])
@pytest.mark.parametrize(("rate", "per", "jobs"), [(1, 60, 20), (5, 3600, 100), (120, 60, 360)])
def test_a_backlog_starts_in_order_as_soon_as_the_rate_allows(
    router, box, limited, starts, queue, rate, per, jobs
):
    call = limited(Limit(rate=rate, per=per), queue=queue)
    router.enqueue_many(call.options(group=str(n)).prepare(n) for n in range(jobs))
    box.advance(per * jobs / rate)
    assert starts == {n: n // rate * per for n in range(jobs)}
    assert len(box.results) <= 3 * jobs


@pytest.mark.parametrize("queue", ["default", "orders"])
def test_a_long_line_is_not_in_the_queue(router, box, limited, queue):
    call = limited(Limit(rate=1, per=60), queue=queue)
    router.enqueue_many(call.options(group=str(n)).prepare(n) for n in range(200))
    box.drain()
    assert sum(router.system.backend.depth(source(router, queue))) == 2
    assert [each.data["n"] for each in box.enqueued("Call")] == [*range(1, 200)]


@pytest.mark.parametrize("queue", ["default", "orders"])
def test_the_metric_of_waiting_has_the_time_in_line(router, tmp_path, capsys, queue):
    clock = FakeClock(time.time())
    backend = SqliteBackend(str(tmp_path / "db"), clock)
    job = router.job("Job", queue=queue, limit=Limit(rate=1, per=60))(lambda n: n)
    with router.using(clock=clock, connect=lambda: backend):
        router.enqueue_many(job.options(group=str(n)).prepare(n) for n in range(6))
        for _ in range(6):
            while poll(router, queue)[0]:
                pass
            clock.sleep(60)
    lines = json_lines(capsys.readouterr().out)
    waits = [round(wait / 1000) for line in lines for wait in line.get("QueueWait", ())]
    assert waits == [0, 60, 120, 180, 240, 300]


def test_newcomers_do_not_jump_the_line(box, limited, starts):
    call = limited(Limit(rate=10, per=60))
    call.enqueue_many(numbered(50))
    for n in range(50, 100):
        box.advance(7)
        call.enqueue(n)
    box.advance(600)
    assert sorted(starts, key=lambda n: (starts[n], n)) == [*range(100)]


def test_a_waiter_keeps_its_place_however_often_it_comes_early(router, box, limited, starts):
    call, backend = limited(Limit(rate=1, per=600), queue="orders"), router.system.backend
    router.enqueue_many(call.options(group=str(n)).prepare(n) for n in range(6))
    for _ in range(60):  # Often enough for each to need a stand-in.
        box.advance(5)
        hidden = backend.peek(source(router, "orders"))[:5]
        backend.hide(
            source(router, "orders"), [(each["receiptHandle"], 0) for each in hidden[::-1]]
        )
    box.advance(3600)
    assert starts == {n: n * 600 for n in range(6)}


def test_a_job_that_has_run_goes_to_the_back(router, box):
    ran = []

    @router.job(limit=Limit(rate=1, per=60))
    def job(ctx: Context, n: int):
        ran.append(n)
        if n == 1 and not ctx.state:
            raise Snooze(1, True)

    job.enqueue_many(numbered(6))
    box.advance(600)
    assert ran == [0, 1, 2, 3, 4, 5, 1]


def test_each_tenant_has_its_own_line_and_its_own_plan(box, limited, starts):
    plans = {"free": 1, "pro": 3, "own": None}
    call = limited(Limit(rate=plans.get, per=60, by="shop"))
    call.enqueue_many({"n": n, "shop": "free"} for n in range(50))
    call.enqueue_many({"n": n, "shop": "pro"} for n in range(100, 106))
    call.enqueue_many({"n": n, "shop": "own"} for n in range(200, 205))
    box.advance(60)
    assert starts == {
        0: 0,
        1: 60,
        100: 0,
        101: 0,
        102: 0,
        103: 60,
        104: 60,
        105: 60,
        **dict.fromkeys(range(200, 205), 0),
    }


@pytest.mark.parametrize("queue", ["default", "orders"])
def test_a_better_plan_reaches_the_front_of_the_line_too(box, limited, starts, queue):
    plans = {"": 1}
    call = limited(Limit(rate=plans.get, per=3600, by="shop"), queue=queue)
    for n in range(7):
        plans[""] = 1 if n < 6 else Decimal(1000)
        call.options(group=str(n)).enqueue(n)
        box.advance(10)
    assert starts == {0: 0} | dict.fromkeys(range(1, 7), 60)


def test_a_line_outlasts_an_outage_of_its_plans(box, limited, starts):
    plans = {"": 1}
    limited(Limit(rate=plans.__getitem__, per=60, by="shop")).enqueue_many(numbered(30))
    box.drain()
    plans.clear()
    box.advance(1000)
    plans[""] = 1
    box.advance(3600)
    assert sorted(starts) == [*range(30)]


def test_a_better_plan_reaches_those_in_line(box, limited, starts):
    plans = {"": 1}
    limited(Limit(rate=plans.get, per=60, by="shop")).enqueue_many(numbered(40))
    box.advance(30)
    plans[""] = 100
    box.advance(90)
    assert len(starts) == 40


def test_a_plan_that_is_not_a_number_fails_the_job(box, limited):
    result = box.run(limited(Limit(concurrent=lambda shop: 0, by="shop")), {"n": 1})
    result.assert_failed(ValueError, "Limit's concurrent must be a whole number")


def test_a_function_needs_a_value_to_go_by(router):
    with pytest.raises(DeclarationError, match="needs by="):
        router.job("Job", limit=Limit(rate=lambda shop: 1))(lambda: None)


def test_a_function_cannot_be_async(router):
    async def plan(shop):
        return 1

    with pytest.raises(DeclarationError, match="cannot be async"):
        router.job("Job", limit=Limit(rate=plan, by="shop"))(lambda shop: None)


def test_a_schedule_skips_ticks_while_one_waits_in_line(router, box):
    router.job("Tick", schedule=Schedule(every=60), limit=Limit(rate=1, per=300))(lambda: None)
    box.advance(3600)
    assert len(box.enqueued()) <= 1
    assert outcomes(box.results).count("finished") == 12


def test_a_waiter_that_vanishes_does_not_stop_the_line(router, box, limited, starts):
    limited(Limit(rate=1, per=60)).enqueue_many(numbered(6))
    box.drain()
    backend = router.system.backend
    backend.delete(source(router), [backend.peek(source(router))[0]["receiptHandle"]])
    box.advance(300)
    assert starts == {0: 0, 2: 120, 3: 180, 4: 240, 5: 300}


@pytest.mark.parametrize("queue", ["default", "orders"])
@pytest.mark.parametrize("cancelled", [{1}, {2}, {1, 2}, {*range(1, 8)}])
def test_cancelled_waiters_use_none_of_the_rate_and_keep_the_order(
    box, limited, starts, queue, cancelled
):
    call = limited(Limit(rate=1, per=3600), track=True, queue=queue)
    handles = [call.options(group=str(n)).enqueue(n) for n in range(10)]
    box.drain()
    for n in cancelled:
        handles[n].cancel()
    box.advance(36_000)
    assert starts == {n: turn * 3600 for turn, n in enumerate(sorted({*range(10)} - cancelled))}


def test_a_holder_that_dies_delays_the_line_only_for_its_lease(box, limited, starts):
    call = limited(Limit(concurrent=1), timeout=5)
    box.kill(call)
    box.run(call, {"n": 0})
    call.enqueue_many({"n": n} for n in range(1, 30))
    box.advance(10)
    assert list(starts) == [*range(30)]


def test_a_job_that_is_too_large_for_the_table_waits_in_place(box, limited, starts):
    call = limited(Limit(rate=1, per=60))
    call.enqueue_many({"n": n, "padding": "x" * 400_000 * (n == 4)} for n in range(6))
    box.advance(300)
    assert starts == {n: n * 60 for n in range(6)}


def test_a_job_that_crashes_is_dead_although_it_must_wait_each_time(box, limited):
    call = limited(Limit(rate=1, per=1000), retry=Retry(attempts=2))
    box.kill(call, times=100)
    call.enqueue(0)
    box.advance(20_000)
    assert "process died" in box.dead()[0].error


def test_a_waiter_that_comes_back_for_ever_never_reaches_sqs_backstop(router, box):
    @router.job(limit=Limit(concurrent=1))
    def job(ctx: Context, hog: bool):
        while hog and len(box.results) < 120:
            ctx.extend(60)
            box.advance(40)

    job.options(delay=1).enqueue(hog=False)
    box.run(job, {"hog": True})
    waiting = router.system.backend.peek(source(router))
    assert max(int(each["attributes"]["ApproximateReceiveCount"]) for each in waiting) < 50
    assert ({"hog": False}, "finished") in [(each.data, each.outcome) for each in box.drain()]


@pytest.mark.parametrize(
    "deployed", [{"name": "Job"}, {"name": "New", "aliases": ["Job"], "limit": Limit(rate=100)}]
)
def test_a_line_goes_on_when_a_deploy_removes_its_limit_or_renames_its_job(tmp_path, deployed):
    clock, ran = FakeClock(time.time()), []
    backend = SqliteBackend(str(tmp_path / "db"), clock)
    for options in ({"name": "Job", "limit": Limit(rate=1, per=600)}, deployed):
        job = (router := Router()).job(**options)(lambda n: ran.append(n))
        with router.using(clock=clock, connect=lambda: backend, sandboxed=True):
            job.enqueue_many(numbered(0 if ran else 20))
            while poll(router)[0]:
                pass
        clock.sleep(1200)
    assert ran == [*range(20)]


def test_a_line_of_format_version_1_goes_on(router, box, limited, starts):
    call, now = limited(Limit(rate=2, per=60)), box.now.timestamp()
    item = {"holders": {}, "starts": [[now - 30, now - 30, 2]], "line": [now + 9000, 2]}
    router.system.store.put(("limit#Call#", "-"), item, now + 86_400)
    call.enqueue_many(numbered(4))
    router.system.backend.receive(source(router), 10, visibility=0)
    box.advance(90)
    assert starts == {0: 30, 1: 30, 2: 90, 3: 90}


def test_a_released_consumer_would_leave_a_called_job_alone(router, box, limited):
    limited(Limit(rate=1, per=60)).enqueue_many(numbered(2))
    box.drain()
    assert json.loads(router.system.backend.peek(source(router))[0]["body"])["v"] == 2


def test_a_line_works_on_dynamodb(router, cloud):
    ran = []
    router.job("Job", limit=Limit(rate=3, per=0.2))(lambda n: ran.append(n))
    router.enqueue_many("Job", numbered(12))
    eventually(lambda: poll(router) and len(ran) == 12, every=0)
    assert sorted(ran) == [*range(12)]


def test_many_threads_share_a_few_slots_without_an_error(router, local, caplog):
    running, most, lock, done = [], [], threading.Lock(), []

    @router.job(limit=Limit(concurrent=5))
    def job(n: int):
        with lock:
            running.append(n)
            most.append(len(running))
        time.sleep(0.005)
        running.remove(n)
        done.append(n)

    job.enqueue_many(numbered(150))
    logger = logging.getLogger("limited")
    with Worker(router, [SqsSource(poll_wait=0)], 32, handle_signals=False, logger=logger):
        eventually(lambda: len(done) == 150)
    assert sorted(done) == [*range(150)]
    assert max(most) <= 5
    assert caplog.records == []


def test_jobs_from_memory_wait_their_turn_too(router, local):
    router.job("Job", limit=Limit(rate=2, per=0.1))(lambda n: n)
    with Worker(router, [memory := MemorySource()], 2, handle_signals=False):
        futures = [memory.add("Job", each) for each in numbered(6)]
        assert [future.result(20) for future in futures] == [*range(6)]
