import asyncio
import json
import re
import signal
import socket
import time

import pytest

from joblane import Context, JobTimeoutError, Queue, Retry, Router
from joblane.testing import Sandbox

from support.events import failures, poll, record


def sleeps():
    time.sleep(60)


def spins():
    while True:
        pass


def waits_on_a_socket():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.recv(1)


def backtracks():
    re.match(r"(a+)+$", "a" * 60 + "b")


def swallows():
    while True:
        try:  # noqa: SIM105
            sum(range(100))
        except Exception:
            pass


def returns_when_stopped():
    try:
        spins()
    except BaseException:
        return


async def awaits():
    await asyncio.sleep(60)


async def blocks_the_loop():
    dawdles()


def dawdles():
    time.sleep(0.2)


SYNC = [sleeps, waits_on_a_socket, backtracks, spins, swallows, returns_when_stopped]


@pytest.mark.parametrize(
    ("job", "concurrency"),
    [(job, 1) for job in (*SYNC, awaits, blocks_the_loop)]
    + [(job, 3) for job in (dawdles, awaits, blocks_the_loop)],
)
def test_an_overrun_is_stopped_and_fails_in_the_ordinary_way(job, concurrency):
    router = Router([Queue("default", concurrency=concurrency)])
    router.job("Slow", timeout=0.05)(job)
    router.job("Fine")(lambda: None)
    with Sandbox(router) as box:
        assert failures(router, record("Fine"), record("Slow", id="slow"), record("Fine")) == [
            "slow"
        ]
    [result] = [each for each in box.results if each.name == "Slow"]
    result.assert_failed(JobTimeoutError, "its timeout")


def test_the_timer_signal_is_given_back(router, box):
    router.job("Slow", timeout=0.01)(sleeps)
    before = signal.getsignal(signal.SIGALRM)
    failures(router, record("Slow"))
    assert signal.getsignal(signal.SIGALRM) == before
    assert signal.getitimer(signal.ITIMER_REAL)[0] == 0


def test_lambdas_time_caps_a_timeout_and_jobs_behind_it_spend_no_attempt(router, box):
    router.job("Slow", timeout=30, retry=Retry(attempts=1))(sleeps).enqueue()
    router.job("Fine", retry=Retry(attempts=1))(lambda: None).enqueue()
    assert poll(router, seconds=0.4) == (2, 1)
    assert poll(router) == (1, 0)
    assert [(r.name, r.outcome, r.attempt) for r in box.results] == [
        ("Slow", "dead", 1),
        ("Fine", "deferred", 1),
        ("Fine", "finished", 1),
    ]


def test_a_job_cut_short_by_its_neighbours_spends_no_attempt(router, box):
    router.job("Greedy")(lambda ctx: time.sleep(ctx.remaining / 2)).enqueue()
    router.job("Slow", retry=Retry(attempts=1))(sleeps).enqueue()
    poll(router, seconds=1)
    assert box.results[1].outcome == "deferred"
    assert box.dead() == []
    poll(router, seconds=0.2)
    assert [letter.attempts for letter in box.dead()] == [1]


def test_a_job_is_not_started_with_less_time_than_it_has_just_needed(router, box):
    router.job("Long")(lambda ctx: time.sleep(ctx.remaining * 0.6)).enqueue_many([{}] * 2)
    poll(router, seconds=1)
    assert box.results[1].reason == "no time was left to start it"


def test_extend_moves_the_deadline_as_far_as_lambda_allows(router, box):
    @router.job(timeout=0.2)
    def patient(ctx: Context):
        ctx.extend(3600)
        time.sleep(0.3)
        return ctx.remaining

    assert 30 < box.run(patient).output < 60


STUBBORN = """
    @router.job(timeout=0.1, retry=Retry(backoff=100))
    def threaded():
        time.sleep(60)

    @router.job(timeout=0.1, retry=Retry(backoff=100))
    async def blocking():
        time.sleep(60)

    @router.job(timeout=0.1, retry=Retry(backoff=100))
    def deaf():
        while True:
            try:
                time.sleep(60)
            except BaseException:
                pass

    @router.job(timeout=0.1, retry=Retry(backoff=100))
    async def offloaded():
        await asyncio.to_thread(time.sleep, 60)

    @router.job(shutdown_on=ConnectionError, retry=Retry(backoff=100))
    def poisoned():
        raise ConnectionResetError

    @router.job(retry=Retry(backoff=100))
    def starved():
        raise MemoryError

    @router.job
    def fine():
        note("fine")
"""


@pytest.mark.parametrize(
    ("job", "concurrency"),
    [
        ("threaded", 2),
        ("threaded", 1),
        ("blocking", 1),
        ("deaf", 1),
        ("offloaded", 1),
        ("poisoned", 1),
        ("starved", 2),
    ],
)
def test_the_batch_is_settled_and_the_process_ends(project, job, concurrency):
    queue = f"Queue('default', timeout=4, concurrency={concurrency})"
    project.app(STUBBORN, f"Router([{queue}], shutdown_on=MemoryError)")
    consume = """
        from joblane.core.ports import Address
        backend, source = router.system.backend, Address(router.registry.queues["default"])
    """
    said = project.script(
        f"""{consume}
        fine.enqueue(), {job}.enqueue(), fine.enqueue()
        handler({{"Records": backend.receive(source, 10)}}, None)
        """,
        code=1,
    ).stdout
    assert "ending the process" in said
    assert '"outcome":"retrying"' in said
    left = project.script(f"{consume}\n        print(list(backend.depth(source)))").stdout
    waiting, hidden, _ = json.loads(left)
    assert len(project.notes()) + waiting == 2
    assert hidden == 1
    assert project.notes()


def test_async_timeouts_keep_working_one_after_another():
    router = Router([Queue("default", concurrency=10)])
    router.job("Slow", timeout=0.005)(awaits)
    with Sandbox(router):
        for _ in range(20):
            assert len(failures(router, *[record("Slow") for _ in range(10)])) == 10


def test_a_stopped_jobs_tasks_are_cancelled_with_it(router, box):
    tasks = []

    @router.job(timeout=0.02)
    async def parent():
        tasks.append(asyncio.create_task(awaits()))
        await awaits()

    box.run(parent).assert_failed(JobTimeoutError)
    assert tasks[0].cancelled()


def test_a_listener_that_hangs_is_stopped_in_time(router, box):
    router.on("finished")(lambda event: sleeps())
    router.job("Fine")(lambda: None)
    assert failures(router, record("Fine"), seconds=0.5) == []


def test_jobs_that_never_get_time_are_renewed_before_sqs_gives_up_on_them(router, box):
    job = router.job("Job")(lambda ctx: ctx.attempt)
    job.options(key="k").enqueue()
    for _ in range(1100):
        poll(router, seconds=0.0001)
    box.drain()[0].assert_completed(1)
