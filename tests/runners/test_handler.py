import asyncio
import json
import sys
import threading
import time

import pytest

from joblane import Permanent, Queue, Router, UnknownEventError, UnknownJobError

from support.emulators import ROOT
from support.events import failures, poll, record

SAMPLES = sorted((ROOT.parent / "shared/events").glob("*/*.json"))


def check(ok: bool):
    assert ok


def test_only_failed_messages_are_reported(router, box):
    router.job(check)
    batch = [record("check", {"ok": n != 1}, id=f"m{n}") for n in range(3)]
    assert failures(router, *batch) == ["m1"]


def test_a_batch_that_fails_whole_is_reported_not_raised_even_with_no_backend(router):
    router.job(check)
    assert failures(router, record("check", {"ok": False}, id="m")) == ["m"]


async def cancelled():
    raise asyncio.CancelledError


async def exits():
    sys.exit(0)


async def forgets_to_await():
    return cancelled()


async def forgets_to_await_a_future():
    return asyncio.gather(asyncio.sleep(0))


class Empty(Exception):
    def __len__(self):
        return 0


async def raises_something_false():
    raise Empty


def interrupted():
    raise KeyboardInterrupt


@pytest.mark.parametrize("concurrency", [1, 4])
@pytest.mark.parametrize(
    "job",
    [
        cancelled,
        exits,
        forgets_to_await,
        forgets_to_await_a_future,
        raises_something_false,
        interrupted,
        lambda: sys.exit(0),
        lambda: cancelled(),
        lambda: (n for n in "ab"),
    ],
)
def test_nothing_succeeds_by_accident(job, concurrency):
    router = Router([Queue("default", concurrency=concurrency)])
    router.job("Bad")(job)
    router.job(check)
    assert failures(router, record("Bad", id="bad"), record("check", {"ok": True})) == ["bad"]


@pytest.mark.parametrize(
    "event",
    [
        None,
        [],
        "job",
        {},
        {"Records": None},
        {"Records": [{"eventSource": "aws:s3"}]},
        {"Records": [{**record("a"), "messageId": ""}]},
        {"source": "aws.ec2", "detail-type": "EC2 State", "detail": {}},
    ],
)
def test_an_unknown_event_raises(router, event):
    with pytest.raises(UnknownEventError):
        router.handler(event, None)


def test_a_direct_event_returns_the_output_or_raises(router):
    router.job("Divide")(lambda a, b: a / b)
    assert router.handler({"job": "Divide", "data": {"a": 1, "b": 2}}, None)["output"] == 0.5
    with pytest.raises(ZeroDivisionError):
        router.handler({"job": "Divide", "data": {"a": 1, "b": 0}}, None)
    with pytest.raises(UnknownJobError, match="Did you mean 'Divide'"):
        router.handler({"job": "divide"}, None)


@pytest.mark.parametrize("concurrency", [1, 3])
def test_a_fifo_failure_holds_back_only_the_rest_of_its_group(concurrency):
    router, ran = Router([Queue("orders", fifo=True, concurrency=concurrency)]), []

    @router.job
    def step(name: str):
        time.sleep(0.01 * (name == "b1"))
        ran.append(name)
        assert name != "a2"

    names = ["a1", "b1", "a2", "b2", "a3", "b3"]
    batch = [record("step", {"name": n}, id=n, group=n[0], queue="orders.fifo") for n in names]
    assert failures(router, *batch) == ["a2", "a3"]
    assert sorted(ran, key=lambda name: name[0]) == ["a1", "a2", "b1", "b2", "b3"]


def test_a_fair_queues_group_holds_nothing_back(router, box):
    router.job(check)
    batch = [record("check", {"ok": n > 0}, id=f"m{n}", group="tenant") for n in range(3)]
    assert failures(router, *batch) == ["m0"]


def test_a_fifo_group_goes_on_past_a_dead_letter(router, box):
    @router.job(queue="orders")
    def step(n: int):
        if n == 0:
            raise Permanent("no")

    step.enqueue_many({"n": n} for n in range(2))
    assert [result.outcome for result in box.drain()] == ["dead", "finished"]


def test_sync_jobs_share_threads_up_to_the_concurrency():
    router, barrier, threads = (
        Router([Queue("default", concurrency=3)]),
        threading.Barrier(3),
        set(),
    )
    router.job("Meet")(lambda: (threads.add(threading.get_ident()), barrier.wait(10)))
    assert failures(router, *[record("Meet") for _ in range(9)]) == []
    assert len(threads) == 3


def test_async_jobs_share_one_loop_across_invocations():
    router, loops, barrier = Router([Queue("default", concurrency=3)]), set(), asyncio.Barrier(3)

    @router.job
    async def meet(wait: bool):
        loops.add(asyncio.get_running_loop())
        if wait:
            await asyncio.wait_for(barrier.wait(), 10)

    assert failures(router, record("meet", {"wait": False})) == []
    for _ in range(2):
        assert failures(router, *[record("meet", {"wait": True}) for _ in range(3)]) == []
    assert len(loops) == 1


def test_a_plain_success_imports_no_boto3_and_no_tooling(project):
    project.app("@router.job\ndef plain(n: int) -> None: ...")
    done = project.script(
        f"""
        import sys
        answer = handler({{"Records": [{record("plain", {"n": 1})}]}}, None)
        assert answer["batchItemFailures"] == []
        print(sorted({{"boto3", "sqlite3", "click", "yaml", "joblane.deploy"}} & set(sys.modules)))
        """,
        JOBLANE_LOCAL="",
        JOBLANE_QUEUE_DEFAULT="http://127.0.0.1:9/1/default",
        JOBLANE_TABLE="jobs",
    )
    assert done.stdout.endswith("[]\n")


def test_under_sam_local_it_says_what_it_would_do(router, monkeypatch, capsys):
    monkeypatch.setenv("AWS_SAM_LOCAL", "true")
    monkeypatch.setenv("JOBLANE_QUEUE_DEFAULT", "DefaultQueue")
    monkeypatch.setenv("JOBLANE_TABLE", "JobTable")
    child = router.job(check)
    router.job("Parent", once=True)(lambda: child.enqueue(ok=True).id)
    batch = [record("Parent"), record("check", {"ok": False}, id="m"), record("", body="?")]
    assert failures(router, *batch) == ["m"]
    said = capsys.readouterr().err
    for what in ("would send 'check'", "would return a message", "would send a dead letter"):
        assert what in said


@pytest.mark.skipif(not SAMPLES, reason="AWS's sample events are not beside the checkout")
@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_no_public_sample_is_acknowledged_unhandled(router, box, path):
    event = json.loads(path.read_bytes())
    if "Records" not in event:
        with pytest.raises((UnknownEventError, UnknownJobError)):
            router.handler(event, None)
        return
    reported = failures(router, *event["Records"])
    acknowledged = [each for each in event["Records"] if each["messageId"] not in reported]
    assert len(box.dead()) == len(acknowledged)


def test_a_body_that_is_not_a_string_is_refused(router, box):
    with pytest.raises(UnknownEventError, match="body is not a string"):
        failures(router, record("", body={"job": "Job"}))


def test_a_job_that_uses_none_of_it_never_touches_the_table(router, cloud):
    router.job("Job")(lambda ctx: ctx.emit("unheard")).enqueue()
    assert poll(router) == (1, 0)
    assert {name for name, _ in cloud.calls} == {
        "SendMessageBatch",
        "ReceiveMessage",
        "DeleteMessageBatch",
    }
