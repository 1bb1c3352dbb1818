"""Fields and attributes that this release does not know travel on."""

import json

import pytest

from joblane import Context, Permanent, Snooze
from joblane.admin.dead import DeadLetters, Selection
from joblane.core.ports import Address

from support.events import failures, record

TENANT = {"tenant": {"dataType": "String", "stringValue": "17"}}


def waiting(router):
    [found] = router.system.backend.peek(Address(router.registry.queues["default"]))
    return json.loads(found["body"]), found["messageAttributes"]


@pytest.fixture
def send(router, box):
    @router.job("Job")
    def job(ctx: Context, does: str = ""):
        if error := {"snooze": Snooze(60), "die": Permanent()}.get(does):
            raise error

    def send(does="", **fields):
        body = {"job": "Job", "data": {"does": does}, "later": {"a": [1, None]}, **fields}
        box.send(body, attributes={"tenant": "17"})
        source = Address(router.registry.queues["default"])
        [received] = router.system.backend.receive(source, 1)
        failures(router, received)
        router.system.backend.delete(source, [received["receiptHandle"]])

    return send


def test_a_snooze_keeps_them(router, send):
    send("snooze")
    fields, attributes = waiting(router)
    assert fields["later"] == {"a": [1, None]}
    assert attributes == TENANT


def test_a_successor_keeps_those_of_its_predecessor_and_of_its_link(router, send):
    send(then={"job": "Job", "id": "next", "queue": "default", "own": 1})
    fields, attributes = waiting(router)
    assert fields["later"] == {"a": [1, None]}
    assert fields["own"] == 1
    assert attributes == TENANT


def test_a_successor_does_not_take_over_attempts_or_state(router, send):
    send(then={"job": "Job", "id": "next", "queue": "default"}, runs=3, state="x", step=2)
    assert not waiting(router)[0].keys() & {"runs", "state", "step", "then"}


def test_a_redrive_keeps_them(router, send):
    send("die", runs=2)
    DeadLetters(router.system, [router.registry.queues["default"]], Selection()).redrive()
    fields, attributes = waiting(router)
    assert fields["later"] == {"a": [1, None]}
    assert attributes["tenant"] == TENANT["tenant"]


def test_a_long_snooze_with_attributes_goes_through_sqs(router, cloud, monkeypatch):
    def job():
        raise Snooze(7200)

    monkeypatch.setenv("JOBLANE_SCHEDULER_ROLE", "arn:aws:iam::123456789012:role/scheduler")
    router.job(job)
    failures(router, record("job") | {"messageAttributes": TENANT})
    [entry] = cloud.made("SendMessageBatch")[0]["Entries"]
    assert entry["MessageAttributes"]["tenant"]["StringValue"] == "17"
