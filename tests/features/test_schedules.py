import json
from datetime import UTC, datetime, timedelta

import pytest

from joblane import Context, Queue, Retry, Router, Schedule, Snooze
from joblane.testing import Sandbox

from support.events import failures, record
from support.jobs import meanwhile, outcomes


def tick(box, job, ago=0):
    return record(job, schedule=1, scheduled_at=(box.now - timedelta(seconds=ago)).isoformat())


def test_a_tick_delivered_twice_runs_once(router, box):
    router.job("Job", schedule=Schedule(every=60))(lambda ctx: ctx.scheduled_at)
    assert failures(router, tick(box, "Job"), tick(box, "Job")) == []
    assert outcomes(box.results) == ["finished", "skipped"]
    assert box.results[0].output == box.now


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
    assert '"reason":"duplicate"' in said
    assert '"Skipped":1' in said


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
        assert box.dead()[0].attempts == 3
        assert "skipped" not in outcomes(box.results)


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


@pytest.mark.parametrize(
    ("source", "resource", "detail"),
    [("aws.scheduler", "schedule/group/Tidy", "{}"), ("aws.events", "rule/nightly", {})],
)
def test_scheduled_envelopes_are_routed_by_name(router, box, source, resource, detail):
    @router.job("Tidy", aliases=["nightly"], schedule=Schedule(every=60, data={"days": 3}))
    def tidy(ctx: Context, days: int):
        return [days, ctx.scheduled_at.isoformat()]

    event = {
        "detail-type": "Scheduled Event",
        "source": source,
        "time": "2026-05-01T03:00:00Z",
        "resources": [f"arn:aws:x:us-east-1:123456789012:{resource}"],
        "detail": detail,
    }
    assert router.handler(event, None)["output"] == [3, "2026-05-01T03:00:00+00:00"]
    assert router.handler(event, None)["outcome"] == "skipped"
    later = json.dumps(event | {"time": box.now.isoformat()})
    assert failures(router, record("", body=later)) == []
    assert box.results[-1].outcome == "finished"
