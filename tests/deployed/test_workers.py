"""Real workers against ministack, killed and cut off."""

import contextlib
from collections import Counter

import pytest

from joblane import Router

from support.cloud import provision
from support.emulators import eventually, free_port, ministack

pytestmark = pytest.mark.deployed
WORKER = ("-m", "joblane", "worker", "--concurrency", "10")


def connect(project, endpoint):
    variables = provision(Router(), endpoint, visibility=2)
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
