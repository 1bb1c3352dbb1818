"""A batch shares its calls, and what must be safe before the next job starts is."""

import time
from collections import Counter

import pytest

from joblane import Context, Limit, Permanent, Snooze

from support.events import failures, poll, record
from support.jobs import raising


@pytest.fixture
def unhurried(router, cloud, monkeypatch):
    """The background thread never gets a turn, as with jobs that are quick."""
    monkeypatch.setattr(router.system.backend, "soon", lambda work: None)
    return cloud


def calls_for(router, cloud):
    cloud.calls.clear()
    poll(router)
    made = Counter(name for name, _ in cloud.calls)
    return made - Counter(ReceiveMessage=1, DeleteMessageBatch=1)


@pytest.mark.parametrize("error", [Permanent(), Snooze(60)], ids=["dead", "snoozed"])
def test_ten_letters_or_copies_go_in_one_request(router, unhurried, error):
    router.job("Job")(raising(error)).enqueue_many([{}] * 10)
    assert calls_for(router, unhurried) == {"SendMessageBatch": 1}


def test_ten_successors_go_in_one_request(router, unhurried):
    job = router.job("Job")(lambda: None)
    job.options(then=job).enqueue_many([{}] * 10)
    assert calls_for(router, unhurried) == {"SendMessageBatch": 1}


def test_ten_members_are_counted_in_one_write(router, unhurried):
    job = router.job("Job")(lambda: None)
    group = router.group([job.prepare() for _ in range(10)])
    assert calls_for(router, unhurried) == {"UpdateItem": 1, "GetItem": 1}
    assert group.progress() == (10, 10, 0)


def test_a_channels_updates_take_their_numbers_together(router, unhurried):
    router.job("Job")(lambda ctx: ctx.emit(1)).options(channel="c").enqueue_many([{}] * 10)
    assert calls_for(router, unhurried) == {"UpdateItem": 2, "PutItem": 40}


def test_a_slot_passes_to_the_next_job_in_one_write(router, unhurried):
    router.job("Job", limit=Limit(concurrent=1))(lambda: None).enqueue_many([{}] * 10)
    assert calls_for(router, unhurried) == {"GetItem": 1, "PutItem": 11}


def test_one_redelivery_costs_a_large_batch_only_a_few_calls(router, unhurried):
    router.job("Job")(lambda: None)
    assert failures(router, *[record("Job", receives=1 + (n == 500)) for n in range(1000)]) == []
    assert len(unhurried.calls) < 10


def test_a_result_is_recorded_before_the_next_job_starts(router, unhurried):
    seen = []
    first = router.job("First", track=True)(lambda: None).enqueue()
    router.job("Second")(lambda: seen.append(first.status())).enqueue()
    poll(router)
    assert seen == ["finished"]


def test_a_successor_is_known_by_the_time_that_its_predecessors_result_is(router, unhurried):
    seen, job = [], router.job("Job", track=True)(lambda: None)
    job.options(then=job.options(key="next")).enqueue()
    router.job("Second")(lambda: seen.append(router.handle("next").status())).enqueue()
    poll(router)
    assert seen == ["queued"]


def test_a_listener_hears_of_a_finished_job_once_its_successor_is_sent(router, unhurried):
    sent, job = [], router.job("Job")(lambda: None)
    router.on("finished")(lambda event: sent.append(len(unhurried.made("SendMessageBatch"))))
    job.options(then=job).enqueue()
    poll(router)
    assert sent == [2]


def test_a_fifo_follower_waits_while_its_heads_letter_cannot_be_sent(router, unhurried):
    ran = []
    router.job("Head", queue="orders")(raising(Permanent())).enqueue()
    router.job("Follower", queue="orders")(lambda: ran.append(1)).enqueue()
    unhurried.fail("SendMessageBatch", "InternalError")
    assert poll(router, "orders") == (2, 2)
    assert ran == []


def test_progress_can_be_read_while_its_job_runs(router, cloud):
    @router.job
    def job(ctx: Context):
        ctx.emit("half")
        events = router.channel("c").events(timeout=10)
        seen.extend(next(events).kind for _ in range(2))

    seen = []
    job.options(channel="c").enqueue()
    poll(router)
    assert seen == ["taken", "progress"]


def test_jobs_that_there_is_no_time_to_put_back_are_still_reported(router, cloud):
    router.job("Job")(lambda: time.sleep(0.05))
    cloud.answers["ChangeMessageVisibilityBatch"] = lambda _: time.sleep(1) or {"Failed": []}
    assert len(failures(router, *[record("Job") for _ in range(3000)], seconds=0.4)) > 2990


def test_a_listener_can_still_cancel_the_next_job(router, unhurried):
    cancelled, job = [], router.job("Job", track=True)(lambda: None)
    router.on("finished")(lambda event: cancelled.append(second.cancel()))
    job.enqueue()
    second = job.enqueue()
    poll(router)
    assert cancelled == [True]


def test_a_result_is_on_its_channel_before_its_successor_is_sent(router, unhurried):
    job = router.job("Job")(lambda: None)
    job.options(channel="c", then=job).enqueue()
    calls_for(router, unhurried)
    assert [name for name, _ in unhurried.calls][-2:] == ["SendMessageBatch", "DeleteMessageBatch"]
