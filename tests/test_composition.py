import enum
import json
import logging

import pytest

from joblane import BusinessError, Context, InvalidDataError, Permanent, Retry
from joblane.testing import Sandbox
from shop import jobs as shop
from shop.services import Order

from support.events import failures, json_lines, poll, record
from support.projects import example


def finished(results):
    return [(result.name, result.output) for result in results if result.outcome == "finished"]


@pytest.fixture
def double(router):
    return router.job("Double")(lambda ctx, n: {"n": 2 * n, **ctx.headers})


@pytest.fixture
def callback(router):
    @router.job("Done")
    def done(done: int, dead: int, label: str = ""):
        return label, done, dead

    return done


def test_each_output_becomes_the_next_jobs_data_with_headers_carried_along(router, box, double):
    last = router.job("Last", queue="orders", track=True)(lambda n: n).options(key="end")
    double.options(headers={"h": 1}, then=double.options(delay=60, then=last)).enqueue(n=1)
    assert finished(box.advance(59)) == [("Double", {"n": 2, "h": 1})]
    assert finished(box.advance(2)) == [("Double", {"n": 4, "h": 1}), ("Last", 4)]
    assert router.handle("end").result() == 4


@pytest.mark.parametrize(("total", "follows"), [(10, "ShipOrder"), (9000, "ReviewOrder")])
def test_the_shop_fulfils_an_order_or_branches_on_fraud(total, follows):
    with Sandbox(shop.router, deliver_twice=True) as box:
        shop.fulfil.enqueue(Order(order_id="A1", total=total))
        assert [name for name, _ in finished(box.drain())] == ["ChargeOrder", follows]


def test_a_code_with_no_branch_and_no_tracking_is_logged_and_counted(router, capsys):
    def job():
        raise BusinessError("ODD")

    router.job(job)
    assert failures(router, record("job", id="m")) == []
    warning, metrics = json_lines(capsys.readouterr().out)
    assert (warning["level"], warning["code"], metrics["UnhandledCode"]) == ("WARNING", "ODD", 1)


def test_a_crash_or_a_duplicate_neither_drops_nor_doubles_a_successor(router, box, double):
    box.deliver_twice = True
    box.kill(double)
    double.options(then=router.job("Next")(lambda n: n)).enqueue(n=1)
    assert finished(box.advance(3600)).count(("Next", 2)) == 1


def test_a_successor_that_cannot_be_sent_is_sent_later_without_running_the_job_again(router, cloud):
    runs = []
    job = router.job("Job", retry=Retry(attempts=1))(lambda: runs.append(1) or {"n": 1})
    body = job.options(then=job).prepare().outgoing.body
    cloud.fail("SendMessageBatch", "InternalError")
    assert failures(router, record("", body=body, id="m")) == ["m"]
    cloud.answers.clear()
    assert failures(router, record("", body=body, id="m", receives=2)) == []
    [successor] = cloud.read("JOBLANE_QUEUE_DEFAULT")
    assert runs == [1] and json.loads(successor["Body"])["data"] == {"n": 1}


@pytest.mark.parametrize("size", [0, 1, 64, 65, 4097])
def test_a_group_calls_back_once_with_its_counts(router, box, callback, size, caplog):
    caplog.set_level(logging.CRITICAL)

    @router.job
    def member(n: int):
        if n % 50 == 1:
            raise Permanent("no")

    box.deliver_twice = True
    group = router.group(map(member.prepare, range(size)), then=callback, data={"label": "x"})
    assert group.progress() == (size, 0, 0)
    dead = len(range(1, size, 50))
    assert [out for name, out in finished(box.drain()) if name == "Done"] == [
        ("x", size - dead, dead)
    ]
    assert group.progress() == (size, size - dead, dead)


def test_a_group_waits_for_its_members_chains_and_not_for_duplicates(router, box, double, callback):
    once = router.job("Once", once=True)(lambda: None).options(key="k")
    chained = double.options(then=double.options(delay=60))
    router.group([once.prepare(), once.prepare(), chained.prepare(n=1)], then=callback)
    assert "Done" not in dict(finished(box.drain()))
    assert dict(finished(box.advance(60)))["Done"] == ("", 3, 0)


def test_a_job_that_starts_a_group_twice_under_one_key_gets_one_callback(
    router, box, double, callback
):
    @router.job
    def fan_out(ctx: Context):
        router.group((double.prepare(n=n) for n in range(3)), then=callback, key=ctx.id)

    box.kill(fan_out)
    fan_out.enqueue()
    assert [out for name, out in finished(box.advance(3600)) if name == "Done"] == [("", 3, 0)]


def test_a_group_is_checked_before_anything_is_sent(router, box, double):
    with pytest.raises(InvalidDataError, match="n: Field required"):
        router.group([double.prepare(n=1)], then=double)
    assert box.enqueued() == []


def test_groups_work_on_dynamodb(router, cloud, double, callback):
    group = router.group((double.prepare(n=n) for n in range(3)), then=callback)
    assert [poll(router), poll(router), group.progress()] == [(3, 0), (1, 0), (3, 3, 0)]


def test_follow_shows_the_shops_group_of_ten_thousand_as_a_bar(tmp_path):
    project = example(tmp_path)
    with project.running("-m", "joblane", "dev"):
        said = project.cli("enqueue", "ReindexCatalogue", "--follow").stdout
        project.logged("index published  done=10000  dead=0")
        bad = '{"to": "a@blocked.example"}'
        assert (
            "blocked"
            in project.cli("enqueue", "SendWelcomeEmail", "--data", bad, "--follow", code=1).stdout
        )
    assert "━ 10000/10000" in said and "finished  PublishIndex" in said


def test_a_code_may_be_an_enum_and_a_successor_may_ignore_the_output(router, box):
    Code = enum.Enum("Code", {"FRAUD": "FRAUD"}, type=str)

    @router.job
    def job(fails: bool):
        if fails:
            raise BusinessError(Code.FRAUD)
        return 1

    after = router.job("After")(lambda: None)
    job.options(then=after, on_error={"FRAUD": after}).enqueue_many(
        [{"fails": True}, {"fails": False}]
    )
    assert finished(box.drain()).count(("After", None)) == 2


def test_fifo_deduplication_does_not_swallow_a_member(router, box, callback):
    member = router.job("Member", queue="orders")(lambda: None).options(key="k")
    member.enqueue()
    router.group([member.prepare()], then=callback)
    assert dict(finished(box.drain()))["Done"] == ("", 1, 0)
