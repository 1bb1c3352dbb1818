"""`joblane worker` as a real process, with real signals."""

import signal

import pytest

from support.emulators import eventually
from support.events import json_lines

JOBS = """
    @router.job(timeout=50)
    def wait(ctx: Context):
        note("started")
        while not os.path.exists("go"):
            time.sleep(0.01)
        note("finished")

    @router.job(timeout=50, retry=Retry(backoff=100, jitter=False))
    def show(ctx: Context):
        note(f"show {min(ctx.remaining, 999):.0f}")
        raise OSError

    @router.job(timeout=50, queue="other")
    def other(ctx: Context):
        note(f"other {ctx.remaining:.0f}")

    @router.job
    def quick(): ...

    @router.job(shutdown_on=MemoryError)
    def fatal():
        raise MemoryError
"""
WORKER = ("-m", "joblane", "worker")


@pytest.fixture
def app(project):
    project.app(JOBS, "Router([Queue('default'), Queue('other', worker_only=True)])")
    return project


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGQUIT])
def test_a_signal_lets_the_running_job_finish(app, number):
    # A quick job first, so that the worker fetches ahead.
    app.script("quick.enqueue(), wait.enqueue_many([{}] * 3)")
    with app.running(*WORKER, "--health-file", "beat", "--name", "w1") as process:
        eventually(app.notes)
        app.cli("health", "beat")
        process.send_signal(number)
        app.logged("the worker is stopping", 2)
        app.write("go", "")
        assert process.wait(20) == 0
    assert app.notes() == ["started", "finished"]
    assert json_lines(app.log())[0]["worker"] == "w1"
    app.cli("health", "beat", code=1)


def test_a_second_signal_exits_at_once(app):
    app.script("wait.enqueue()")
    with app.running(*WORKER) as process:
        eventually(app.notes)
        process.terminate()
        app.logged("worker stopping")
        process.terminate()
        assert process.wait(10) == 128 + signal.SIGTERM


def test_shutdown_timeout_bounds_the_wait(app):
    app.write("worker.yaml", "shutdown_timeout: 0")
    app.script("wait.enqueue()")
    with app.running(*WORKER, "--config", "worker.yaml") as process:
        eventually(app.notes)
        process.terminate()
        assert process.wait(10) == 0
    assert app.notes() == ["started"]


def test_a_frozen_worker_fails_its_probe(app):
    with app.running(*WORKER, "--health-file", "beat") as process:
        app.logged("worker started")
        process.send_signal(signal.SIGSTOP)
        eventually(lambda: app.cli("health", "beat", "--max-age", "0.6", code=None).returncode == 1)
        process.send_signal(signal.SIGCONT)


def test_shutdown_on_settles_the_job_and_exits_one(app):
    app.script("fatal.enqueue()")
    said = app.cli("worker", "--log-format", "text", code=1).stdout
    assert "retrying  fatal" in said
    assert "worker failed" in said


@pytest.mark.parametrize(
    ("config", "notes", "delay"),
    [
        ("", ["other 50", "show 50"], 100),
        ("timeout: 40s\nqueues:\n  other: {timeout: 30}\n", ["other 30", "show 40"], 100),
        (
            "timeout: 40\nbackoff: 2m\njobs:\n  show: {timeout: false}\n",
            ["other 40", "show 999"],
            120,
        ),
        ("backoff: 9\njobs:\n  show: {backoff: 0, timeout: 0}\n", ["other 50", "show 999"], 0),
    ],
    ids=["code", "queue", "job", "zero"],
)
def test_an_override_beats_a_top_level_key_which_beats_the_code(app, config, notes, delay):
    app.write("worker.yaml", config)
    app.script("show.enqueue(), other.enqueue()")
    with app.running(*WORKER, "--config", "worker.yaml"):
        eventually(lambda: sorted(set(app.notes())) == notes)
    assert next(line["delay"] for line in json_lines(app.log()) if "delay" in line) == delay


@pytest.mark.parametrize(
    ("config", "at_once"),
    [
        ("concurrency: 5", 2),
        ("queues: {default: {concurrency: 3}}", 3),
        ("jobs: {wait: {concurrency: 1}}", 1),
    ],
)
def test_concurrency_from_an_override_beats_the_flag(app, config, at_once):
    app.write("worker.yaml", config + "\nshutdown_timeout: 0")
    app.script("wait.enqueue_many([{}] * 6)")
    with app.running(*WORKER, "default", "--config", "worker.yaml", "--concurrency", "2"):
        eventually(lambda: len(app.notes()) >= at_once)
    assert len(app.notes()) == at_once


@pytest.mark.parametrize(
    ("config", "problem"),
    [
        ("concurency: 2", "Did you mean 'concurrency'"),
        ("jobs: {Show: {}}", "Did you mean 'show'"),
        (
            "queues: {default: {poll_wait: soon}}",
            "queues.default.poll_wait: 'soon' is not a duration",
        ),
        ("queues: [default]", "queues must hold keys"),
    ],
)
def test_a_bad_file_names_the_key(app, config, problem):
    app.write("worker.yaml", config)
    assert problem in app.cli("worker", "--config", "worker.yaml", code=1).stderr


def test_a_worker_only_queue_gets_queues_and_a_policy_but_no_function(app):
    resources = app.template()["Resources"]
    assert {"OtherQueue", "OtherDeadQueue"} <= set(resources)
    assert "OtherFunction" not in resources
    assert "OtherDeadQueue" in str(resources["WorkerPolicy"])
