import json

import pytest

from joblane import EnqueueError

from support.jobs import greet


def test_batches_are_packed_by_count_and_by_bytes(router, cloud):
    job = router.job(greet)
    job.enqueue_many({"to": "a"} for _ in range(25))
    job.enqueue_many({"to": "a" * 400_000} for _ in range(3))
    sizes = [len(call["Entries"]) for call in cloud.made("SendMessageBatch")]
    assert sorted(sizes[:3]) == [5, 10, 10]
    assert sorted(sizes[3:]) == [1, 2]


def test_enqueue_many_sends_while_it_reads(router, box):
    def calls():
        for n in range(100):
            assert len(box.enqueued()) > n - 30
            yield {"to": "a"}

    assert len(router.job(greet).enqueue_many(calls())) == 100


def refusing(cloud, should_refuse, sender_fault=False):
    """Make SQS refuse some entries. Return the list of those that it accepts."""
    accepted = []

    def answer(params):
        result = {"Successful": [], "Failed": []}
        for entry in params["Entries"]:
            to = json.loads(entry["MessageBody"])["data"]["to"]
            refused = should_refuse(to)
            accepted.extend([] if refused else [to])
            failure = {"Code": "InternalError", "SenderFault": sender_fault}
            result["Failed" if refused else "Successful"].append({"Id": entry["Id"], **failure})
        return result

    cloud.answers["SendMessageBatch"] = answer
    return accepted


def test_failed_entries_are_retried_and_a_fifo_group_stays_in_order(router, cloud):
    flaky = {"a03", "b00", "c07"}
    accepted = refusing(cloud, lambda to: to in flaky and not flaky.remove(to))
    job, names = router.job(greet, queue="orders"), [f"{g}{n:02}" for n in range(20) for g in "abc"]
    router.enqueue_many(job.options(group=name[0]).prepare(name) for name in names)
    assert sorted(accepted, key=lambda name: name[0]) == sorted(names)


def test_the_error_accounts_for_every_job(router, cloud):
    accepted = refusing(cloud, lambda to: to == "a1", sender_fault=True)
    job = router.job(greet, queue="orders")
    jobs = [job.options(group=to[0], key=to).prepare(to) for to in ("a0", "a1", "b0", "a2")]
    with pytest.raises(EnqueueError, match="2 jobs were accepted and 3 were not") as raised:
        router.enqueue_many([*jobs, "not a job"])
    assert [handle.id for handle in raised.value.accepted] == ["a0", "b0"]
    assert sorted(accepted) == ["a0", "b0"]
    failed = [(each.position, each.job) for each in raised.value.failed]
    assert failed == [(1, jobs[1]), (3, jobs[3]), (4, None)]


def test_an_outage_or_a_broken_input_is_accounted_for(router, cloud):
    job = router.job(greet)
    with pytest.raises(EnqueueError, match="input then raised ZeroDivisionError") as raised:
        job.enqueue_many({"to": str(1 / n)} for n in (2, 1, 0))
    assert len(raised.value.accepted) == 2
    assert len(cloud.read("JOBLANE_QUEUE_DEFAULT")) == 2
    cloud.fail("SendMessageBatch", "InternalError")
    with pytest.raises(EnqueueError) as raised:
        job.enqueue_many([{"to": "a"}] * 3000)
    assert [each.position for each in raised.value.failed] == list(range(3000))
    with pytest.raises(EnqueueError):
        job.enqueue(to="a")


def test_a_fifo_group_does_not_go_on_past_an_invalid_item(router, box):
    with pytest.raises(EnqueueError, match="1 jobs were accepted and 2 were not"):
        router.job(greet, queue="orders").enqueue_many({"to": to} for to in ("a", 1, "b"))
