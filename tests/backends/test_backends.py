"""One contract, for the embedded backend and for boto3 against moto."""

import time
from types import SimpleNamespace

import pytest
from botocore.awsrequest import AWSResponse

from joblane import BackendError, ConfigurationError, Queue
from joblane.backends.sqlite import SqliteBackend
from joblane.core.ports import Address, Outgoing

from support.emulators import eventually

STANDARD, FIFO = Address(Queue("default")), Address(Queue("orders", fifo=True))
KEY = ("a", "b")


@pytest.fixture(params=["embedded", "aws"])
def backend(request, router, tmp_path):
    if request.param == "embedded":
        return SqliteBackend(str(tmp_path / "local.db"))
    request.getfixturevalue("cloud")
    return router.system.backend


def send(backend, to, *bodies, **fields):
    grouped = [{"group": b[0], "dedup": b} if to.queue.fifo else {} for b in bodies]
    messages = [
        Outgoing(b, len(b), **more, **fields) for b, more in zip(bodies, grouped, strict=True)
    ]
    assert backend.send(to, messages) == {}


def bodies(records):
    return [record["body"] for record in records]


def test_a_received_message_is_hidden_until_it_is_released_or_deleted(backend):
    send(backend, STANDARD, "a")
    [first] = backend.receive(STANDARD, 10)
    assert backend.receive(STANDARD, 10) == []
    assert backend.depth(STANDARD) == (0, 1, 0)
    assert backend.hide(STANDARD, [(first["receiptHandle"], 0)]) == {}
    [second] = eventually(lambda: backend.receive(STANDARD, 10))
    assert second["messageId"] == first["messageId"]
    assert second["attributes"]["ApproximateReceiveCount"] == "2"
    assert backend.delete(STANDARD, [second["receiptHandle"]]) == {}
    assert backend.depth(STANDARD) == (0, 0, 0)


def test_delays_and_visibility_lapse(backend):
    send(backend, STANDARD, "a", delay=1)
    assert backend.receive(STANDARD, 10) == []
    assert backend.depth(STANDARD) == (0, 0, 1)
    assert bodies(backend.receive(STANDARD, 10, wait=5, visibility=1)) == ["a"]
    assert bodies(backend.receive(STANDARD, 10, wait=5)) == ["a"]


@pytest.mark.parametrize(
    "more", [{}, {"blob": {"dataType": "Binary", "binaryValue": "/wA="}}], ids=["text", "binary"]
)
def test_attributes_travel(backend, more):
    attributes = {"text": {"dataType": "String", "stringValue": "é"}, **more}
    send(backend, STANDARD, "a", attributes=attributes)
    assert backend.receive(STANDARD, 1)[0]["messageAttributes"] == attributes


@pytest.mark.parametrize("body", [b"", b"<html>", b'{"Messages": null, "Successful": null}'])
def test_an_answer_that_says_nothing_gives_no_message_and_confirms_no_send(router, cloud, body):
    def answer(request, **_):
        return AWSResponse(request.url, 200, {}, SimpleNamespace(stream=lambda: [body]))

    for patient in (False, True):
        events = cloud.clients.client("sqs", "us-east-1", patient).meta.events
        events.register_first("before-send.sqs", answer)
    assert router.system.backend.receive(STANDARD, 10) == []
    assert router.system.backend.send(STANDARD, [Outgoing("a", 1)])[0].retryable


def test_a_fifo_group_is_ordered_blocked_while_in_flight_and_deduplicated(backend):
    send(backend, FIFO, "a1", "a2", "b1")
    send(backend, FIFO, "a1")
    [head] = backend.receive(FIFO, 1)
    assert bodies([head, *backend.receive(FIFO, 10)]) == ["a1", "b1"]
    backend.delete(FIFO, [head["receiptHandle"]])
    assert bodies(backend.receive(FIFO, 10)) == ["a2"]


def test_a_message_received_too_often_is_moved_to_the_dead_letters(backend):
    send(backend, STANDARD, "a")
    receives = 0
    while backend.depth(Address(STANDARD.queue, dead=True)).waiting == 0:
        receives += len(backend.receive(STANDARD, 1, visibility=0))
    assert receives == STANDARD.queue.max_receives


def test_an_oversized_batch_is_refused(backend):
    with pytest.raises(BackendError):
        send(backend, STANDARD, "a" * 600_000, "b" * 600_000)


def test_a_swap_needs_the_version_that_is_there(backend):
    store, later = backend.store, time.time() + 60
    won, first = store.swap(KEY, None, {"n": 1}, later)
    assert won
    assert store.swap(KEY, None, {"n": 2}, later) == (False, first)
    won, second = store.swap(KEY, first, {"n": 3}, later)
    assert won
    assert store.swap(KEY, first, {"n": 4}, later) == (False, second)
    assert store.get(KEY).value == {"n": 3}
    store.delete(KEY)
    assert store.swap(KEY, second, {}, later) == (False, None)


def test_an_expired_item_counts_as_absent(backend):
    backend.store.put(KEY, {"n": 1}, time.time() - 5)
    assert backend.store.get(KEY) is None
    assert backend.store.swap(KEY, None, {"n": 2}, time.time() + 60)[0]


def test_counters_marks_and_scans(backend):
    store, later = backend.store, time.time() + 60
    assert [store.increment(("n", "#"), later) for _ in range(2)] == [1, 2]
    store.mark(("p", "3"), {"a": [1]}, later)
    store.mark(("p", "3"), {"b": [2]}, later)
    assert store.mark(("p", "3"), {"a": [9]}, later) == {"a": [1], "b": [2]}
    store.put(("p", "1"), {"n": 1}, later)
    store.put(("p", "2"), {"n": 2}, time.time() - 5)
    assert store.scan("p", "", 1) == [("1", {"n": 1})]
    assert store.scan("p", "1", 1) == [("3", {"a": [1], "b": [2]})]


def test_a_file_that_is_no_database_is_refused_and_left_alone(tmp_path):
    (tmp_path / "notes").write_text("my notes " * 100)
    with pytest.raises(ConfigurationError, match="JOBLANE_LOCAL"):
        SqliteBackend(str(tmp_path / "notes"))
    assert (tmp_path / "notes").read_text() == "my notes " * 100


def test_processes_sharing_a_file_take_each_message_once(project):
    project.app("""
        import sys
        from joblane.core.ports import Address

        job = router.job("Job")(lambda n: None)
        job.enqueue_many({"n": f"{sys.argv[1]}-{n}"} for n in range(300))
        while records := router.system.backend.receive(Address(Queue("default")), 7):
            for record in records:
                note(record["body"])
    """)
    with project.running("app.py", "a") as a, project.running("app.py", "b") as b:
        project.python("app.py", "c")
        assert (a.wait(60), b.wait(60)) == (0, 0)
    assert len(project.notes()) == 900
    assert len(set(project.notes())) == 900
