import threading
from datetime import UTC, datetime, timedelta

import pytest

from joblane import Context, Limit, Permanent, Queue, Retry, Router, Schedule, Snooze
from joblane.testing import Sandbox

from support.events import failures, record


def outcomes(results):
    return [result.outcome for result in results]


def meanwhile(router, *records):
    """Deliver a batch to another instance, while the calling job is still running."""
    reported = []
    thread = threading.Thread(target=lambda: reported.extend(failures(router, *records)))
    thread.start()
    thread.join()
    return reported


def tick(box, job, ago=0):
    return record(job, schedule=1, scheduled_at=(box.now - timedelta(seconds=ago)).isoformat())


def test_a_key_runs_once_for_each_job_for_longer_than_a_message_can_live(router, box):
    first, second = (router.job(name, once=True)(lambda: None) for name in "AB")
    for job in (first, first, second):
        job.options(key="k").enqueue()
    assert outcomes(box.drain()) == ["finished", "skipped", "finished"]
    box.advance(timedelta(days=28))
    first.options(key="k").enqueue()
    assert outcomes(box.drain()) == ["skipped"]


def test_a_duplicate_of_a_running_job_waits_and_runs_if_that_fails(router, box):
    @router.job(once=True)
    def charge(ctx: Context, first: bool):
        if first:
            duplicate = record("charge", {"first": False}, id="m")
            duplicate["body"] = duplicate["body"].replace("{", '{"id": "k", ', 1)
            assert meanwhile(router, duplicate) == ["m"]
            raise Permanent("declined")

    charge.options(key="k").enqueue(first=True)
    assert outcomes(box.drain()) == ["deferred", "dead"] and "declined" in box.dead()[0].error
    charge.options(key="k").enqueue(first=False)
    assert outcomes(box.drain()) == ["finished"]


def test_a_crash_frees_the_lease(router, box):
    job = router.job("Job", once=True, limit=Limit(concurrent=1))(lambda: None)
    box.kill(job)
    job.enqueue()
    assert outcomes(box.advance(400)) == ["killed", "finished"]


def test_a_run_that_outlives_its_lease_does_not_free_the_next_holders(router, box):
    entered, leave = threading.Event(), threading.Event()
    duplicate = {"body": '{"job": "job", "id": "k", "data": {"role": "second"}}'}
    second = threading.Thread(target=lambda: failures(router, record("") | duplicate))

    @router.job(once=True)
    def job(role: str):
        if role == "first":
            router.system.clock.sleep(3600)
            second.start()
            entered.wait(10)
            raise OSError
        entered.set()
        leave.wait(10)

    job.options(key="k").enqueue(role="first")
    box.drain()
    reported = failures(router, record("", id="third") | duplicate)
    leave.set()
    second.join()
    assert reported == ["third"]


def test_a_duplicate_does_not_fork_a_snoozing_job(router, box):
    @router.job(once=True)
    def job(ctx: Context):
        if not ctx.state:
            raise Snooze(60, state=1)

    for _ in range(2):
        job.options(key="k").enqueue()
    assert outcomes(box.advance(61)) == ["snoozed", "skipped", "finished"]


def test_once_without_a_table_fails_rather_than_run_unprotected(router):
    ran = []
    router.job("Job", once=True)(lambda: ran.append(1))
    assert failures(router, record("Job", id="m")) == ["m"] and ran == []


def test_a_tick_delivered_twice_runs_once(router, box):
    router.job("Job", schedule=Schedule(every=60))(lambda ctx: ctx.scheduled_at)
    assert failures(router, tick(box, "Job"), tick(box, "Job")) == []
    assert outcomes(box.results) == ["finished", "skipped"] and box.results[0].output == box.now


@pytest.mark.parametrize(("overlap", "second"), [("skip", "skipped"), ("allow", "finished")])
def test_a_run_does_not_overlap_the_last(router, box, overlap, second):
    @router.job(schedule=Schedule(every=60), overlap=overlap)
    def job(ctx: Context):
        if ctx.scheduled_at < box.now:
            assert meanwhile(router, tick(box, "job")) == []

    failures(router, tick(box, "job", ago=60))
    assert outcomes(box.results) == [second, "finished"]


def test_a_skipped_turn_is_logged_and_counted(router, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("JOBLANE_LOCAL", str(tmp_path / "db"))
    router.job("Job")(lambda: None)
    failures(router, *[record("Job", scheduled_at="2026-01-01T00:00:00Z") for _ in range(2)])
    said = capsys.readouterr().out
    assert '"reason":"duplicate"' in said and '"Skipped":1' in said


def test_piled_up_ticks_run_one_catch_up_and_the_newest(router, box):
    router.job("Job", schedule=Schedule(every=60))(lambda ctx: box.now - ctx.scheduled_at)
    assert failures(router, *[tick(box, "Job", ago=60 * n) for n in range(200, -1, -1)]) == []
    late = [result.output for result in box.results if result.outcome == "finished"]
    assert late == [timedelta(minutes=200), timedelta(0)]


def test_a_failing_tick_has_the_same_retries_and_dead_letter():
    router = Router()
    router.job("Job", schedule=Schedule(every=60), retry=Retry(attempts=3, backoff=100))(
        lambda: 1 / 0
    )
    with Sandbox(router) as box:
        box.advance(600)
        assert box.dead()[0].attempts == 3 and "skipped" not in outcomes(box.results)


def test_a_snoozing_tick_keeps_its_turn():
    router = Router()

    @router.job(schedule=Schedule(every=60))
    def job(ctx: Context):
        if not ctx.state:
            raise Snooze(90, state=1)

    with Sandbox(router) as box:
        assert outcomes(box.advance(181)) == ["snoozed", "skipped", "finished", "snoozed"]


def test_schedules_with_different_data_do_not_take_each_others_turn():
    router = Router([Queue("orders", fifo=True)])
    schedules = [
        Schedule(cron="0 9 * * *", timezone="Europe/Paris", data={"shop": s}) for s in "ab"
    ]
    router.job("Job", schedule=schedules)(lambda ctx, shop: (shop, ctx.scheduled_at.hour))
    with Sandbox(router, start=datetime(2026, 3, 28, tzinfo=UTC)) as box:
        ran = [result.output for result in box.advance(timedelta(days=2))]
    assert ran == [("a", 8), ("b", 8), ("a", 7), ("b", 7)]


def test_a_concurrency_limit_holds_for_each_value(router, box):
    @router.job(limit=Limit(concurrent=1, by="shop"))
    def sync(shop: int, outer: bool = False):
        if outer:
            batch = [record("sync", {"shop": shop}, id=f"shop {shop}") for shop in ("1", 2)]
            return meanwhile(router, *batch)
        return None

    box.run(sync, {"shop": 1, "outer": True}).assert_completed(["shop 1"])
    box.run(sync, {"shop": 1}).assert_completed()


@pytest.mark.parametrize(
    ("queue", "rate", "jobs"), [("default", 5, 200), ("default", 120, 600), ("orders", 2, 40)]
)
def test_a_rate_holds_in_every_span_without_spinning_or_spending_attempts(
    router, box, queue, rate, jobs
):
    @router.job(queue=queue, limit=Limit(rate=rate, per=60), retry=Retry(attempts=1))
    def call():
        return box.now.timestamp()

    call.enqueue_many([{}] * jobs)
    box.advance(60 * jobs / rate)
    starts = [result.output for result in box.results if result.outcome == "finished"]
    assert len(starts) == jobs
    assert all(
        later - earlier > 59.99 for earlier, later in zip(starts, starts[rate:], strict=False)
    )
    assert len(box.results) <= jobs * (2 if queue == "default" else 6)


def test_a_job_that_is_deferred_for_ever_never_reaches_sqs_backstop(router, box):
    @router.job(limit=Limit(concurrent=1))
    def job(ctx: Context, hog: bool):
        while hog and len(box.results) < 1100:
            ctx.extend(60)
            box.advance(20)

    job.options(delay=1).enqueue(hog=False)
    box.run(job, {"hog": True})
    assert box.dead() == []
    assert outcomes(r for r in box.advance(600) if not r.data["hog"]) == ["finished"]
