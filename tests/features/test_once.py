import threading
from datetime import timedelta

import pytest

from joblane import Context, Limit, Permanent, Router, Snooze

from support.events import failures, record
from support.jobs import fail_next, meanwhile, outcomes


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
    assert outcomes(box.drain()) == ["deferred", "dead"]
    assert "declined" in box.dead()[0].error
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
    assert failures(router, record("Job", id="m")) == ["m"]
    assert ran == []


@pytest.mark.parametrize(("call", "times"), [("send", 1), ("swap", 1), ("swap", 3)])
def test_once_runs_once_though_calls_fail_after_the_work(router, box, monkeypatch, call, times):
    backend, ran = router.system.backend, []
    due = fail_next(monkeypatch, backend if call == "send" else backend.store, call)

    @router.job(once=True)
    def invoice():
        due.extend([] if ran else range(times))
        ran.append("invoice")

    mail = router.job("Mail")(lambda: ran.append("mail"))
    for _ in range(2):
        invoice.options(key="17", then=mail).enqueue()
    box.advance(3600)
    assert ran == ["invoice", "mail"]
    assert box.enqueued() == []


def test_once_and_its_result_survive_a_rename(monkeypatch, tmp_path):
    monkeypatch.setenv("JOBLANE_LOCAL", str(tmp_path / "db"))
    before, after, ran = Router(), Router(), []
    for router, names in ((before, {"name": "Old"}), (after, {"name": "New", "aliases": ["Old"]})):
        router.job(**names, once=True, track=True)(lambda: ran.append(1) or "sent")
        router.handler({"job": names["name"], "id": "17"})
        router.handler({"job": names["name"], "scheduled_at": "2027-01-01T00:00Z"})
    assert len(ran) == 2
    assert after.handle("17").result(0) == "sent"
