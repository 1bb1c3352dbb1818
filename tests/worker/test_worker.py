import asyncio
import itertools
import logging
import threading
import time
import urllib.error
import urllib.request

import boto3
import pytest
from botocore.stub import Stubber

from joblane import (
    BusinessError,
    ConfigurationError,
    Context,
    DeclarationError,
    JobTimeoutError,
    Limit,
    Queue,
    Retry,
    Router,
    Schedule,
    Snooze,
    UnknownJobError,
)
from joblane.core.ports import Address
from joblane.worker import (
    Health,
    IntervalSource,
    MemorySource,
    SqsSource,
    Worker,
    WorkerStoppingError,
)

from support.emulators import eventually
from support.events import json_lines


@pytest.fixture
def hasty(cloud):
    """A queue whose messages need extending within a second."""
    url = cloud.variables["JOBLANE_QUEUE_DEFAULT"]
    boto3.client("sqs").set_queue_attributes(QueueUrl=url, Attributes={"VisibilityTimeout": "2"})
    return cloud


def worker(router, *sources, **options):
    return Worker(router, sources, handle_signals=False, exit_process=False, **options)


def depth(router, queue="default", dead=False):
    return router.system.backend.depth(Address(router.registry.queues[queue], dead))


class Recorded:
    def __init__(self, name, calls, fails=False):
        self.name, self.calls, self.fails = name, calls, fails

    async def start(self, handle, fail, logger):
        self.handle, self.fail = handle, fail
        self.calls.append(f"start {self.name}")
        if self.fails:
            raise OSError(self.name)

    def stop(self):
        self.calls.append(f"stop {self.name}")


def test_memory_source_gives_outputs_and_errors_with_no_retries(router):
    runs = itertools.count()

    @router.job
    async def divide(a: int, b: int) -> float:
        next(runs)
        if a < 0:
            raise BusinessError("NEGATIVE")
        return a / b

    source = MemorySource()
    with worker(router, source, concurrency=2):
        assert isinstance(source.add("divide", {"a": 1, "b": 0}).exception(10), ZeroDivisionError)
        assert source.add("divide", {"a": -1, "b": 1}).exception(10).code == "NEGATIVE"
        assert isinstance(source.add("nope").exception(10), UnknownJobError)
        assert source.add("divide", {"a": 1, "b": 2}).result(10) == 0.5
    assert next(runs) == 3
    with pytest.raises(WorkerStoppingError):
        source.add("divide", {"a": 1, "b": 2})


def test_a_snoozed_or_limited_job_waits_in_memory(router, local):
    @router.job(limit=Limit(rate=1, per=0.05))
    def job(ctx: Context):
        if not ctx.state:
            raise Snooze(0.01, state="rested")
        return ctx.state

    source = MemorySource()
    with worker(router, source):
        assert source.add("job").result(10) == "rested"


def test_embedded_in_a_lifespan_async_jobs_use_the_applications_loop(router):
    @router.job
    async def where():
        return asyncio.get_running_loop()

    async def application():
        source = MemorySource()
        async with worker(router, source):
            assert await source.add("where") is asyncio.get_running_loop()

    asyncio.run(application())


def test_sources_start_in_order_and_a_failure_stops_those_started(router):
    calls = []
    failing = worker(router, *(Recorded(name, calls, name == "c") for name in "abcd"))
    with pytest.raises(OSError, match="c"):
        failing.start()
    assert calls == ["start a", "start b", "start c", "stop b", "stop a"]
    assert not failing.healthy


@pytest.mark.parametrize("cause", ["source", "worker", "shutdown_on"])
def test_a_failure_stops_the_worker_with_code_one(router, cause):
    calls = []
    source = Recorded("a", calls)
    failing = worker(router, source)
    router.job("Fatal", shutdown_on=ZeroDivisionError)(lambda: 1 / 0)
    act = {
        "source": lambda: source.fail(OSError()),
        "worker": lambda: failing.fail(OSError()),
        "shutdown_on": lambda: source.handle("Fatal"),
    }
    threading.Thread(target=lambda: eventually(lambda: calls) and act[cause]()).start()
    assert failing.run() == 1
    assert calls == ["start a", "stop a"]


def test_stopping_waits_for_running_jobs_and_gives_back_the_rest(router, local):
    release, source = threading.Event(), MemorySource()
    job = router.job("Wait", retry=Retry(attempts=1))(lambda ctx: release.wait(10) and ctx.attempt)
    router.job("Quick")(lambda: None).enqueue()
    job.enqueue_many([{}] * 5)
    with worker(router, SqsSource(), source) as first:
        eventually(lambda: first.running == 1 and depth(router) == (0, 5, 0))
        unstarted = source.add("Wait")
        threading.Thread(
            target=lambda: eventually(lambda: depth(router).waiting == 4) and release.set()
        ).start()
    assert isinstance(unstarted.exception(), WorkerStoppingError)
    assert depth(router) == (4, 0, 0)
    with worker(router, SqsSource()):
        eventually(lambda: depth(router) == (0, 0, 0))
    assert depth(router, dead=True) == (0, 0, 0)


def test_intervals_are_sub_second_and_a_running_job_skips_its_turn(router):
    release, slow, quick = threading.Event(), [], []
    router.job("Slow")(lambda n: slow.append(n) or release.wait(10))
    router.job("Quick")(lambda: quick.append(1) or 1 / 0)
    router.job("Rare")(lambda: slow.append("rare"))
    jobs = {
        "Slow": {"every": 0.01, "data": {"n": 1}, "immediately": True},
        "Quick": 0.01,
        "Rare": 60,
    }
    with worker(router, IntervalSource(jobs), concurrency=3):
        eventually(lambda: len(quick) > 10)
        assert slow == [1]
        release.set()
    with pytest.raises(DeclarationError, match="Did you mean 'every'"):
        IntervalSource({"Slow": {"evry": 1}})


def test_replicas_that_share_a_table_run_each_tick_once(router, local):
    ticks = []
    router.job("Tick", schedule=Schedule(every=0.05))(
        lambda ctx: ticks.append(ctx.scheduled_at) or 1 / 0
    )
    with worker(router, IntervalSource(router)), worker(router, IntervalSource(router)):
        eventually(lambda: len(ticks) > 10)
    assert len(ticks) == len(set(ticks))


def test_queued_jobs_are_retried_dead_lettered_and_kept_in_fifo_order(router, local):
    done = []

    @router.job(queue="orders", retry=Retry(attempts=2, backoff=0))
    def step(ctx: Context, group: int, n: int):
        assert n != 7
        assert n % 5 or ctx.attempt == 2
        done.append((group, n))

    router.enqueue_many(
        step.options(group=str(g)).prepare(g, n) for n in range(15) for g in range(4)
    )
    with worker(router, SqsSource("orders"), concurrency=4):
        eventually(lambda: depth(router, "orders") == (0, 0, 0))
    assert sorted(done, key=lambda each: each[0]) == [
        (g, n) for g in range(4) for n in range(15) if n != 7
    ]
    assert depth(router, "orders", dead=True).waiting == 4


def test_slow_jobs_are_not_hoarded_and_a_rate_of_zero_takes_nothing(router, local):
    release = threading.Event()
    router.job("Wait")(lambda: release.wait(10)).enqueue_many([{}] * 500)
    router.job("Never", queue="orders")(lambda: None).enqueue()
    with worker(router, SqsSource(), SqsSource("orders", rate=0), concurrency=3) as busy:
        eventually(lambda: busy.running == 3)
        assert depth(router).in_flight == 3
        release.set()
        eventually(lambda: depth(router) == (0, 0, 0))
    assert depth(router, "orders").waiting == 1


def test_a_wide_pool_of_slow_jobs_is_filled_by_overlapping_receives(router, cloud):
    release, receives, together = threading.Event(), itertools.count(), threading.Barrier(2)

    def meet(_):
        if next(receives) in (1, 2):
            together.wait(10)

    cloud.answers["ReceiveMessage"] = meet
    router.job("Wait")(lambda: release.wait(30)).enqueue_many([{}] * 60)
    with worker(router, SqsSource(poll_wait=0), concurrency=35) as busy:
        eventually(lambda: busy.running == 35 or together.broken)
        held = depth(router).in_flight
        release.set()
    assert not together.broken
    assert held == 35


def test_an_intake_rate_takes_small_batches(router, cloud):
    done = []
    router.job("Job")(lambda: done.append(1)).enqueue_many([{}] * 30)
    with worker(router, SqsSource(rate=0.01, poll_wait=0)):
        eventually(lambda: cloud.made("DeleteMessageBatch"))
    assert len(done) == 1
    assert len(cloud.made("ReceiveMessage")) == 1


def test_throttling_is_ridden_out_and_deletes_are_batched(router, cloud):
    router.job("Job")(lambda: None).enqueue_many([{}] * 40)
    for call in ("ReceiveMessage", "DeleteMessageBatch"):
        cloud.fail(call, "RequestThrottled")
    with worker(router, SqsSource(poll_wait=0)) as patient:
        for call in ("ReceiveMessage", "DeleteMessageBatch"):
            eventually(lambda call=call: len(cloud.made(call)) > 1)
            del cloud.answers[call]
        eventually(lambda: depth(router) == (0, 0, 0))
        assert patient.healthy
        assert len(cloud.made("DeleteMessageBatch")) < 20


def test_deletes_and_backoffs_do_not_wait_for_a_slow_neighbour(router, local):
    release, attempts = threading.Event(), []
    router.job("Slow")(lambda: release.wait(30)).enqueue()
    router.job("Quick")(lambda: None).enqueue()

    @router.job(retry=Retry(attempts=2, backoff=0))
    def flaky(ctx: Context):
        attempts.append(ctx.attempt)
        assert ctx.attempt == 2

    flaky.enqueue()
    with worker(router, SqsSource(), concurrency=3):
        eventually(lambda: attempts == [1, 2] and depth(router) == (0, 1, 0), 10)
        release.set()


def test_a_backoff_that_is_throttled_is_set_again(router, cloud):
    attempts = []
    router.job("Job", retry=Retry(attempts=2, backoff=0))(
        lambda ctx: attempts.append(ctx.attempt) or 1 / (ctx.attempt - 1)
    ).enqueue()
    cloud.fail("ChangeMessageVisibilityBatch", "RequestThrottled")
    with worker(router, SqsSource(poll_wait=0)):
        eventually(lambda: len(cloud.made("ChangeMessageVisibilityBatch")) > 1)
        cloud.answers.clear()
        eventually(lambda: attempts == [1, 2], 10)


def test_a_delete_that_overtakes_an_extension_is_no_cause_for_a_warning(router, hasty, caplog):
    release, overtaken = threading.Event(), threading.Event()

    def arrive_late(_):
        release.set()
        eventually(lambda: depth(router) == (0, 0, 0))
        overtaken.set()
        return {"Failed": [{"Id": "0", "SenderFault": True, "Code": "ReceiptHandleIsInvalid"}]}

    hasty.answers["ChangeMessageVisibilityBatch"] = arrive_late
    router.job("Slow")(lambda: release.wait(30)).enqueue()
    with worker(router, SqsSource(poll_wait=0), logger=logging.getLogger("worker")):
        assert overtaken.wait(10)
        time.sleep(0.1)
    assert [each.message for each in caplog.records if each.levelno >= logging.WARNING] == []


def test_a_delete_that_hangs_holds_up_no_extension_and_no_other_delete(router, hasty):
    release, answer, deletes = threading.Event(), threading.Event(), itertools.count()

    def hang_once(_):
        if next(deletes) == 0:
            answer.wait(30)

    hasty.answers["DeleteMessageBatch"] = hang_once
    router.job("Quick")(lambda: None).enqueue()
    slow = router.job("Slow")(lambda: release.wait(30))
    with worker(router, SqsSource(poll_wait=0)):
        try:
            eventually(lambda: hasty.made("DeleteMessageBatch"))
            slow.enqueue()
            eventually(lambda: hasty.made("ChangeMessageVisibilityBatch"), 10)
            release.set()
            eventually(lambda: len(hasty.made("DeleteMessageBatch")) > 1, 10)
        finally:
            release.set()
            answer.set()


@pytest.mark.parametrize("trouble", ["hangs", "fails"])
def test_a_fifo_delete_waits_for_the_earlier_ones_of_its_group(router, cloud, trouble):
    """Or the older message alone could come again, and undo the newer."""
    mended, first, done = threading.Event(), [], []

    def answer(call):
        first.extend([] if first else call["Entries"])
        if first[0] in call["Entries"] and not mended.wait(30 if trouble == "hangs" else 0):
            return {"Error": {"Code": "RequestThrottled"}}
        return None

    @router.job(queue="orders")
    def step(n: int):
        if n:
            eventually(lambda: first)
        done.append(n)

    cloud.answers["DeleteMessageBatch"] = answer
    router.enqueue_many(step.options(group="g").prepare(n) for n in range(3))
    with worker(router, SqsSource("orders", poll_wait=0), concurrency=3):
        eventually(lambda: done == [0, 1, 2])
        time.sleep(0.2)
        in_flight = depth(router, "orders").in_flight
        mended.set()
    assert in_flight == 3
    assert depth(router, "orders") == (0, 0, 0)


def test_deletes_that_are_throttled_one_by_one_are_tried_again_together(router, cloud):
    def sizes():
        return [len(call["Entries"]) for call in cloud.made("DeleteMessageBatch")]

    router.job("Job")(lambda: time.sleep(0.11)).enqueue_many([{}] * 4)
    cloud.fail("DeleteMessageBatch", "RequestThrottled")
    with worker(router, SqsSource(poll_wait=0)):
        eventually(lambda: 4 in sizes(), 10)
        cloud.answers.clear()
    assert depth(router) == (0, 0, 0)


def test_a_receipt_that_is_refused_holds_up_no_other_job(router, cloud):
    refused, done = set(), []

    def answer(call):
        entries = call["Entries"]
        refused.update([entries[0]["ReceiptHandle"]] * (len(refused) < 8))
        return {"Successful": [each for each in entries if each["ReceiptHandle"] not in refused]}

    cloud.answers["DeleteMessageBatch"] = answer
    router.job("Job")(lambda: done.append(1)).enqueue_many([{}] * 80)
    with worker(router, SqsSource(poll_wait=0), concurrency=2):
        eventually(lambda: len(done) == 80, 15)
        cloud.answers.clear()


@pytest.mark.parametrize(
    ("call", "code", "text"),
    [
        ("GetQueueAttributes", "QueueDoesNotExist", "does not exist"),
        ("ReceiveMessage", "AccessDenied", "allow sqs:ReceiveMessage"),
        ("DeleteMessageBatch", "AccessDenied", "allow sqs:DeleteMessage"),
    ],
)
def test_a_missing_queue_or_denied_access_is_fatal(router, cloud, call, code, text):
    router.job("Job")(lambda: None).enqueue()
    cloud.fail(call, code)
    failing = worker(router, SqsSource(poll_wait=0))
    with pytest.raises(ConfigurationError, match=text):
        failing.run()
        raise failing.error


def test_both_health_checks_go_bad_while_the_worker_is_stuck(tmp_path):
    router, release, source = Router([Queue("default")]), threading.Event(), MemorySource()
    router.job("Stuck", timeout=0.01)(lambda: release.wait(30))
    router.job("Fine")(lambda: "fine")
    health = Health(tmp_path / "beat", port=0)

    def status():
        try:
            return urllib.request.urlopen(f"http://127.0.0.1:{health.port}/").status
        except urllib.error.HTTPError as error:
            return error.code

    with worker(router, source, health=health):
        assert status() == 200
        assert health.file.exists()
        stuck, fine = source.add("Stuck"), source.add("Fine")
        eventually(lambda: status() == 503 and not health.file.exists())
        assert not stuck.done()
        assert not fine.done()
        release.set()
        assert isinstance(stuck.exception(10), JobTimeoutError)
        assert fine.result(10) == "fine"
        eventually(lambda: status() == 200 and health.file.exists())
    assert not health.file.exists()


def test_stuck_after_covers_jobs_with_no_timeout(router):
    release, source = threading.Event(), MemorySource()
    router.job("Wait")(lambda: release.wait(10))
    with worker(router, source, health=Health(stuck_after=0.05)) as jammed:
        time.sleep(0.1)
        assert jammed.healthy
        source.add("Wait")
        eventually(lambda: not jammed.healthy)
        release.set()


@pytest.mark.parametrize(
    ("stack", "outputs", "expected"),
    [
        ("shop", {}, ("Joblane", "shop")),
        ("arn:aws:cloudformation:us-east-1:123456789012:stack/shop/1", {}, ("Joblane", "shop")),
        (
            "shop",
            {"PowertoolsMetricsNamespace": "Acme", "PowertoolsServiceName": "shop-jobs"},
            ("Acme", "shop-jobs"),
        ),
    ],
)
def test_metrics_go_where_the_stacks_alarms_look(
    router, cloud, monkeypatch, capsys, stack, outputs, expected
):
    monkeypatch.setenv("JOBLANE_STACK", stack)
    router.job("Job")(lambda: None)
    listed = [{"OutputKey": key, "OutputValue": value} for key, value in outputs.items()]
    found = {"StackName": "shop", "CreationTime": 0, "StackStatus": "OK", "Outputs": listed}
    with Stubber(router.system.backend.clients.client("cloudformation")) as stacks:
        stacks.add_response("describe_stacks", {"Stacks": [found]})
        with worker(router, memory := MemorySource()):
            memory.add("Job").result(10)
    [record] = [line for line in json_lines(capsys.readouterr().out) if "_aws" in line]
    assert (record["_aws"]["CloudWatchMetrics"][0]["Namespace"], record["service"]) == expected
