"""A job that overruns or crashes ends with its process, and the worker goes on."""

import pytest

from support.emulators import eventually, is_alive


def test_an_overrun_ends_with_its_subprocesses_before_its_retry_and_its_follower(app):
    app.script("publish.enqueue_many([{'version': 1}, {'version': 2}])")
    with app.worker() as worker:
        eventually(lambda: app.noted("published"))
        assert not is_alive(*app.noted("sleeper"))
        eventually(lambda: len(app.noted("published")) == 2)
        assert worker.poll() is None
    assert app.noted("published") == ["1", "2"]
    assert len(set(app.noted("pid"))) == 2


@pytest.mark.slow
def test_an_async_job_that_is_cancelled_loses_its_subprocess_too(app):
    app.script("apublish.enqueue()")
    with app.worker():
        assert app.dead()[0]["error"] == "JobTimeoutError"
        assert not is_alive(*app.noted("sleeper"))


@pytest.mark.slow
@pytest.mark.parametrize("command", ["sleep 60 & echo $!", "timeout 60 sleep 60 & echo $!"])
def test_a_job_that_returns_late_loses_the_programs_that_it_left_behind(app, command):
    app.rewrite(f"""
    @router.job(timeout=0.2, retry=once)
    def late():
        os.system('printf "sleeper " >> notes; {command} >> notes'), time.sleep(0.4)
    """)
    app.script("late.enqueue()")
    with app.worker():
        app.dead()
        assert not is_alive(*app.noted("sleeper"))


@pytest.mark.slow
def test_a_crashed_job_keeps_its_own_allowance_and_its_token_is_void(app):
    app.rewrite("""
    @router.job
    def risky(ctx: Context):
        ctx.attempts_left = 0
        note(ctx.hand_off(60)), os._exit(3)
    """)
    app.script("risky.enqueue()")
    with app.worker():
        assert app.dead()[0]["attempts"] == "1"
    answer = app.script(f"router.complete({app.notes()[0]!r}, None)", code=1)
    assert "UnknownJobError" in answer.stderr


@pytest.mark.slow
def test_a_job_that_keeps_the_gil_past_its_timeout_is_ended(app):
    app.script("hang.enqueue('hog'), quick.enqueue()")
    with app.worker():
        assert app.dead()[0]["error"] == "JobTimeoutError"
        eventually(lambda: app.noted("pid"))
    assert app.noted("hanging") == ["hanging"]


def test_an_overruns_neighbour_gets_time_to_finish(app):
    app.script("hang.enqueue(), wait.options(group='other').enqueue()")
    with app.worker(concurrency=2):
        app.logged("will be ended with its process")
        app.write("go", "")
        assert [each["job"] for each in app.dead()] == ["hang"]
    assert sorted(app.notes()) == ["hanging", "waited", "waiting 1"]


@pytest.mark.slow
def test_a_neighbour_that_runs_out_of_time_spends_no_attempt(app):
    app.script("hang.enqueue(), wait.options(group='other').enqueue()")
    with app.worker(concurrency=2, shutdown_timeout=0):
        eventually(lambda: len(app.noted("waiting")) == 2)
        assert [each["job"] for each in app.dead()] == ["hang"]
        app.write("go", "")
    assert app.noted("waiting") == ["1", "1"]


@pytest.mark.parametrize(
    ("how", "cause"), [("SIGSEGV", "SIGSEGV"), ("SIGKILL", "out of memory"), ("exit", "code 3")]
)
def test_a_crash_spends_an_attempt_and_its_letter_has_the_cause(app, how, cause):
    app.script(f"crash.enqueue({how!r})")
    with app.worker():
        [letter] = app.dead()
    assert cause in letter["message"]
    assert (letter["error"], letter["attempts"]) == ("CrashError", "2")
    assert len(app.noted("crashing")) == 2


@pytest.mark.slow
def test_a_job_that_crashes_beside_others_dies_alone(app):
    app.script("crash.enqueue('exit'), wait.options(group='other').enqueue()")
    with app.worker(concurrency=2):
        eventually(lambda: len(app.noted("waiting")) == 3, 30)
        app.write("go", "")
        assert [each["job"] for each in app.dead()] == ["crash"]
        eventually(lambda: app.noted("waited"))
    assert set(app.noted("waiting")) == {"1"}


@pytest.mark.slow
def test_an_ended_job_gives_up_its_leases_and_its_features_hear_of_it(app):
    app.rewrite("""
    @router.job(timeout=0.2, once=True, track=True, limit=Limit(concurrent=1), retry=once)
    def exclusive(hangs: bool):
        time.sleep(60 * hangs)

    router.on("dead")(lambda event: note(type(event.error).__name__))
    """)
    app.script("[exclusive.options(key=k, group=k).enqueue(k == 'a') for k in 'ab']")
    with app.worker(concurrency=2):
        app.script("router.handle('b').result(timeout=15)")
    assert app.script("print(router.handle('a').status())").stdout == "dead\n"
    assert app.notes() == ["JobTimeoutError"]


@pytest.mark.slow
def test_a_job_may_move_its_deadline_and_then_keep_the_gil(app):
    app.rewrite("""
    @router.job(timeout=0.2, retry=once)
    def long(ctx: Context):
        ctx.extend(30), hog(3), note("done")
    """)
    app.script("long.enqueue()")
    with app.worker():
        eventually(app.notes)
    assert "worker process ended" not in app.log()


@pytest.mark.slow
def test_a_worker_that_stops_counts_a_failure_for_an_overrun(app):
    app.script("hang.enqueue(), wait.options(group='other').enqueue()")
    with app.worker(concurrency=2) as worker:
        app.logged("will be ended with its process")
        worker.terminate()
        app.logged("worker stopping")
        app.write("go", "")
        assert worker.wait(20) == 0
    assert app.dead()[0]["error"] == "JobTimeoutError"


@pytest.mark.parametrize(
    ("job", "error"),
    [("hang.enqueue('hog')", "JobTimeoutError"), ("crash.enqueue('exit')", "CrashError")],
)
@pytest.mark.slow
def test_dev_survives_in_the_same_way(app, job, error):
    app.script(f"{job}, quick.enqueue()")
    app.cli("dev", "--until-idle")
    assert [each["error"] for each in app.dead()] == [error]
    assert len(app.noted("pid")) == 1


@pytest.mark.slow
def test_dev_starts_nothing_in_an_interrupted_process_even_with_a_listener(app):
    app.rewrite("    router.on('dead')(lambda event: note(f'pid {os.getpid()}'))")
    app.script("hang.enqueue(), quick.enqueue()")
    app.cli("dev", "--until-idle")
    assert len(set(app.noted("pid"))) == 2


@pytest.mark.slow
def test_dev_ends_an_overruns_subprocesses(app):
    app.script("publish.enqueue_many([{'version': 1}, {'version': 2}])")
    app.cli("dev", "--until-idle")
    assert not is_alive(*app.noted("sleeper"))
    assert app.noted("published") == ["1", "2"]
