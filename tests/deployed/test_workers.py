"""Real workers against ministack, killed and cut off."""

import contextlib
import os
import signal
import time
from collections import Counter

import pytest

from joblane import Queue, Router

from support.cloud import provision
from support.emulators import eventually, free_port, ministack

pytestmark = pytest.mark.deployed
WORKER = ("-m", "joblane", "worker", "--concurrency", "10")


def connect(project, endpoint, router=None):
    variables = provision(router or Router(), endpoint, visibility=2)
    project.env |= variables | {"AWS_ENDPOINT_URL": endpoint, "JOBLANE_LOCAL": ""}


def test_a_kill_and_an_sqs_restart_lose_none_of_ten_thousand_jobs(project, tmp_path):
    project.app("job = router.job('Job')(lambda n: time.sleep(0.01) or note(n))")
    port, state = free_port(), tmp_path / "state"
    with contextlib.ExitStack() as workers:
        with ministack(port, state) as endpoint:
            connect(project, endpoint)
            project.script("job.enqueue_many({'n': n} for n in range(10_000))")
            first, second = (workers.enter_context(project.running(*WORKER)) for _ in range(2))
            eventually(lambda: len(project.notes()) > 2000, 60)
            first.kill()
            third = workers.enter_context(project.running(*WORKER))
            eventually(lambda: len(project.notes()) > 4000, 60)
        project.logged("polling paused")
        assert len(project.notes()) < 10_000
        with ministack(port, state):
            eventually(lambda: len(set(project.notes())) == 10_000, 120, 0.5)
            assert second.poll() is third.poll() is None
            workers.close()


def test_jobs_that_run_or_wait_for_five_visibility_timeouts_run_once(project):
    project.app("job = router.job('Job')(lambda n: note(n) or time.sleep(10 * (n == 0)))")
    with ministack() as endpoint:
        connect(project, endpoint)
        # The quick job makes the worker fetch the others ahead.
        project.script("job.enqueue_many({'n': n} for n in (1, 0, 2, 3))")
        with project.running(*WORKER[:3], log="first"):
            eventually(lambda: "0" in project.notes())
            with project.running(*WORKER, log="second"):
                eventually(lambda: len(project.notes()) >= 4, 30)
    assert Counter(project.notes()) == Counter("0123")
    assert "Finished" not in project.log("second")


def test_a_job_that_keeps_the_gil_past_its_lease_and_its_visibility_runs_once(project):
    jobs = """
    import ctypes
    from joblane.worker import SqsSource, Worker

    def parse(queue: str):
        note(f"started {queue}"), ctypes.PyDLL(None).sleep(36), note(f"ended {queue}")

    for queue in router.registry.queues:
        router.job(queue, queue=queue, once=True)(parse)
    """
    project.app(jobs, "Router([Queue('command'), Queue('program')])")
    command = (*WORKER[:3], "command", "--processes", "3", "--health-file", "beat")
    program = ("-c", "from app import *; Worker(router, [SqsSource('program')]).run()")
    with ministack() as endpoint, contextlib.ExitStack() as workers:
        connect(project, endpoint, Router([Queue("command"), Queue("program")]))
        project.script(
            "[router.enqueue(q, {'queue': q}, key='k') for q in [*router.registry.queues] * 2]"
        )
        for arguments in (command, program, program):
            workers.enter_context(project.running(*arguments))
        eventually(lambda: len(project.notes()) >= 2)
        while len(project.notes()) < 4:
            time.sleep(3)
            project.cli("health", "beat")
    assert sorted(project.notes()) == [
        "ended command",
        "ended program",
        "started command",
        "started program",
    ]


def test_without_a_table_a_job_that_crashes_beside_another_is_dead_in_the_end(project):
    project.app("""
    @router.job(retry=Retry(attempts=1))
    def job(crashes: bool):
        time.sleep(0.3), crashes and os._exit(3), time.sleep(60)
    """)
    with ministack() as endpoint:
        connect(project, endpoint)
        del project.env["JOBLANE_TABLE"]
        project.script("job.enqueue_many([{'crashes': True}, {'crashes': False}])")
        with project.running(*WORKER):
            project.logged("job dead", 2)


TROUBLED = """
    import signal, subprocess

    @router.job(timeout=1, retry=Retry(backoff=0))
    def job(ctx: Context, n: int):
        if n % 1000 == 123 and ctx.attempt == 1:
            subprocess.run(f"sleep 4; echo {n} late >> notes", shell=True)
        if n % 1000 == 567 and not os.path.exists(f"crashed-{n}"):
            open(f"crashed-{n}", "x").close()
            signal.raise_signal(signal.SIGSEGV if n % 2000 < 1000 else signal.SIGKILL)
        note(f"{n} {os.getpid()}")
"""


def test_timeouts_crashes_and_kills_lose_none_of_ten_thousand_jobs_and_keep_their_order(project):
    groups, command = 100, (*WORKER, "--processes", "2")
    project.app(TROUBLED, "Router([Queue('default', fifo=True)])")
    with ministack() as endpoint, contextlib.ExitStack() as workers:
        connect(project, endpoint, Router([Queue("default", fifo=True)]))
        project.script(
            f"router.enqueue_many(job.options(group=str(n % {groups})).prepare(n) "
            "for n in range(10_000))"
        )
        first, second = (workers.enter_context(project.running(*command)) for _ in range(2))
        eventually(lambda: len(project.notes()) > 3000, 120)
        first.kill()
        third = workers.enter_context(project.running(*command))
        eventually(lambda: len(project.notes()) > 6000, 120)
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(project.notes()[-1].split()[1]), signal.SIGKILL)
        eventually(lambda: len({line.split()[0] for line in project.notes()}) == 10_000, 120, 0.5)
        assert second.poll() is third.poll() is None
    ran = [int(line.split()[0]) for line in project.notes()]
    assert not [line for line in project.notes() if "late" in line]
    assert "job dead" not in project.log()
    by_group = sorted(dict.fromkeys(ran), key=lambda n: n % groups)
    assert by_group == sorted(range(10_000), key=lambda n: n % groups)
    assert {n % groups: n for n in ran} == {n % groups: n for n in range(10_000)}
    print(f"{len(ran) - 10_000} repeats")
