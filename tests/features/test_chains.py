import enum
import json

import pytest

from joblane import BusinessError, Retry
from joblane.testing import Sandbox
from shop import jobs as shop
from shop.services import Order

from support.events import failures, json_lines, record
from support.jobs import finished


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
    assert (warning["level"], warning["code"]) == ("WARNING", "ODD")
    assert metrics["UnhandledCode"] == 1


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
    assert runs == [1]
    assert json.loads(successor["Body"])["data"] == {"n": 1}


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
