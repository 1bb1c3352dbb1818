"""Writing dead letters."""

import pytest

from joblane import Permanent

from support.events import failures, record
from support.jobs import raising


def test_a_dead_letter_keeps_its_body_and_says_why(router, cloud):
    router.job("Job")(raising(Permanent("bad \x00 \ud800 address")))
    sent = record("Job")
    sent["messageAttributes"] = {"tenant": {"dataType": "String", "stringValue": "acme"}}
    assert failures(router, sent) == []
    [letter] = cloud.read("JOBLANE_DEAD_DEFAULT")
    why = {name: each["StringValue"] for name, each in letter["MessageAttributes"].items()}
    assert letter["Body"] == sent["body"]
    assert "raise error" in why.pop("joblane.traceback")
    assert why.pop("joblane.time").endswith("Z")
    assert why == {
        "tenant": "acme",
        "joblane.job": "Job",
        "joblane.id": sent["messageId"],
        "joblane.error": "Permanent",
        "joblane.message": "bad \ufffd \\ud800 address",
        "joblane.attempts": "1",
    }


def test_an_exception_whose_text_raises_changes_nothing(router, box):
    class Odd(Permanent):
        def __str__(self):
            raise SystemExit

    def job():
        raise Odd

    assert box.run(router.job(job)).outcome == "dead"
    assert box.dead()[0].error.startswith("Odd:")


@pytest.mark.parametrize("spare", [0, 40, 400])
def test_a_reason_gives_way_to_a_body_of_one_mebibyte(router, cloud, spare):
    def job():
        raise Permanent("é" * 5000)

    router.job(job)
    sent = record("job")
    sent["body"] = sent["body"].ljust(2**20 - spare)
    assert failures(router, sent) == []
    [entry] = cloud.made("SendMessageBatch")[0]["Entries"]
    attributes = entry.get("MessageAttributes", {})
    size = sum(
        len(f"{name}String{each['StringValue']}".encode()) for name, each in attributes.items()
    )
    assert entry["MessageBody"] == sent["body"]
    assert size <= spare
    assert bool(attributes) == bool(spare)


def test_ten_attributes_of_a_producer_survive_beside_the_reason(router, cloud):
    sent = record("", body="not JSON")
    sent["messageAttributes"] = {
        f"a{n}": {"dataType": "String", "stringValue": "x"} for n in range(10)
    }
    failures(router, sent)
    attributes = cloud.read("JOBLANE_DEAD_DEFAULT")[0]["MessageAttributes"]
    assert "a9" in attributes["joblane.attributes"]["StringValue"]
    assert "joblane.error" in attributes
