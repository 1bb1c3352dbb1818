"""How many children a worker has, when they are replaced, and how they end."""

import os
import shutil
import signal
import subprocess
import sys
from collections import Counter

import pytest

from support.emulators import eventually, is_alive

pytestmark = pytest.mark.slow
SPAWNING = """
    @router.job
    def spawn(hogs: bool = False):
        note(f"pid {os.getpid()}"), note(f"pid {subprocess.Popen(['sleep', '60']).pid}")
        hog(60) if hogs else time.sleep(60)
"""


def test_concurrency_is_for_each_process(app):
    app.rewrite(SPAWNING)
    app.script("[spawn.options(group=str(n)).enqueue() for n in range(6)]")
    with app.worker(processes=2, concurrency=2, shutdown_timeout=0):
        eventually(lambda: len(app.notes()) >= 8)
    assert sorted(Counter(app.notes()).values()) == [1, 1, 1, 1, 2, 2]


def test_max_jobs_replaces_a_process_between_jobs(app):
    app.script("[quick.options(group=str(n)).enqueue() for n in range(7)]")
    with app.worker(max_jobs=3, concurrency=2):
        eventually(lambda: len(app.notes()) == 7)
    assert [*Counter(app.notes()).values()] == [3, 3, 1]


def test_max_memory_replaces_a_process_that_has_grown(app):
    app.script("quick.enqueue_many({'megabytes': size} for size in (1, 200, 1))")
    with app.worker(max_memory="200 MiB"):
        eventually(lambda: len(app.notes()) == 3)
    assert [*Counter(app.notes()).values()] == [2, 1]


def test_scheduled_ticks_outlive_a_replacement_and_a_crashed_one_is_reported(app):
    app.rewrite("""
    def tick(ctx: Context):
        note(f"{ctx.name} {ctx.scheduled_at.timestamp():.0f}")
        if ctx.name == "a" and len(open("notes").readlines()) == 1:
            os._exit(3)

    for name in "ab":
        router.job(name, schedule=Schedule(every=1), overlap="allow")(tick)
    router.on("failed")(lambda event: note(type(event.error).__name__))
    """)
    with app.worker(schedules=True, max_jobs=1):
        eventually(lambda: len(app.noted("b")) >= 2)
    assert app.noted("b")[0] == app.noted("a")[0]
    assert app.noted("CrashError") == ["CrashError"]


def test_children_and_theirs_die_with_a_killed_supervisor_whoever_has_the_gil(app):
    app.rewrite(SPAWNING)
    app.script("spawn.enqueue(hogs=True)")
    with app.worker() as worker:
        eventually(lambda: len(app.notes()) == 2)
        worker.kill()
        eventually(lambda: not any(map(is_alive, app.noted("pid"))), 5)


def test_as_a_containers_first_process_it_reaps_orphans_and_obeys_signals(app):
    isolate = ["unshare", "--pid", "--fork", "--mount-proc", "--map-root-user", "--kill-child"]
    if not shutil.which("unshare") or subprocess.run([*isolate, "true"]).returncode:
        pytest.skip("this machine gives no process namespace")
    app.rewrite("""
    @router.job
    def orphan():
        pid = subprocess.check_output("sleep 0.1 & echo $!", shell=True, text=True).strip()
        while os.path.exists(f"/proc/{pid}"):
            time.sleep(0.01)
        note(f"reaped by {os.getppid()}")
        os.kill(1, signal.SIGTERM)
    """)
    app.script("orphan.enqueue()")
    command = [*isolate, sys.executable, "-m", "joblane", "worker"]
    subprocess.run(command, cwd=app.root, env=app.env, timeout=30, check=True)
    assert app.notes() == ["reaped by 1"]


@pytest.mark.parametrize(
    ("code", "said"),
    [("raise KeyError('DATABASE_URL')", "DATABASE_URL"), ("os.abort()", "as did the 4 before it")],
)
def test_a_child_that_cannot_start_ends_the_worker(app, code, said):
    app.rewrite(f"    {code}")
    done = app.cli("worker", code=1)
    assert said in done.stderr
    assert "A worker process could not start" in done.stderr


def test_a_replacement_that_cannot_start_ends_the_worker_and_loses_no_job(app):
    app.script("quick.enqueue_many([{}] * 2)")
    app.rewrite("    assert not os.path.exists('notes')")
    assert "could not start" in app.cli("worker", "--max-jobs", "1", code=1).stderr
    app.rewrite()
    with app.worker():
        eventually(lambda: len(app.notes()) == 2)


def test_health_is_bad_only_while_no_child_can_work(app):
    app.rewrite("    note(os.getpid())")
    beat = app.root / "beat"
    with app.worker(processes=2, health_file="beat"):
        eventually(beat.exists)
        first, second = map(int, app.notes())
        os.kill(first, signal.SIGSTOP)
        app.cli("health", "beat")
        os.kill(second, signal.SIGSTOP)
        eventually(lambda: not beat.exists())
        os.kill(first, signal.SIGCONT), os.kill(second, signal.SIGCONT)
        eventually(beat.exists)


def test_a_process_that_waits_too_long_to_be_replaced_is_stuck(app):
    app.script("wait.options(group='other').enqueue(), quick.enqueue_many([{}] * 2)")
    with app.worker(concurrency=4, max_memory=1, stuck_after=1, health_file="beat"):
        eventually((app.root / "beat").exists)
        eventually(lambda: not (app.root / "beat").exists())
        app.write("go", "")


def test_timeouts_and_signals_work_while_nobody_reads_the_output(app):
    app.rewrite("""
    @router.job(timeout=0.2)
    def chatter():
        note(os.getpid()), print("x" * 10**6)
    """)
    app.script("chatter.enqueue()")
    app.write("worker.yaml", "shutdown_timeout: 0")
    command = [sys.executable, "-m", "joblane", "worker", "--config", "worker.yaml"]
    with subprocess.Popen(command, cwd=app.root, env=app.env, stdout=subprocess.PIPE) as worker:
        try:
            eventually(lambda: app.notes() and not is_alive(app.notes()[0]))
            worker.terminate()
            assert worker.wait(20) == 0
        finally:
            worker.kill()


def test_shutdown_on_in_one_process_stops_them_all(app):
    app.rewrite(router="Router([Queue('default', fifo=True)], shutdown_on=TimeoutError)")
    app.script("hang.enqueue()")
    app.cli("worker", "--processes", "2", code=1)
    assert app.dead()[0]["error"] == "JobTimeoutError"


@pytest.mark.parametrize(
    ("setting", "problem"),
    [
        ("processes: 0", "processes: Input should be greater than or equal to 1"),
        ("max_memory: lots", "not an amount of memory"),
        ("max_memory: 536870912", "write it with a unit"),
    ],
)
def test_a_bad_setting_is_named(app, setting, problem):
    app.write("worker.yaml", setting)
    assert problem in app.cli("worker", "--config", "worker.yaml", code=1).stderr
