import pytest

from joblane import Context, Queue, Retry, Router, Snooze
from joblane.core.ports import Address
from joblane.testing import Sandbox

from support.events import failures, record
from support.jobs import raising


def test_throttled_deliveries_spend_no_attempt(router, box):
    router.job("Job", retry=Retry(attempts=2))(lambda ctx: ctx.attempt).enqueue()
    for _ in range(30):
        router.system.backend.receive(Address(Queue("default")), 1, visibility=0)
    box.drain()[0].assert_completed(1)


def test_fifo_followers_keep_all_their_attempts(router, box):
    runs = []

    @router.job(queue="orders", retry=Retry(attempts=6, backoff=1))
    def step(ctx: Context, n: int):
        runs.append((n, ctx.attempt))
        assert ctx.attempt == 6

    step.enqueue_many({"n": n} for n in range(11))
    box.advance(3600)
    assert runs == [(n, attempt) for n in range(11) for attempt in range(1, 7)]
    assert box.dead() == []
    assert box.enqueued() == []


@pytest.mark.parametrize("concurrency", [1, 10])
def test_a_job_that_kills_the_process_dies_alone(project, concurrency):
    project.app(
        """
        @router.job(retry=Retry(attempts=2))
        def killer():
            time.sleep(0.02)
            os._exit(9)

        @router.job(retry=Retry(attempts=1))
        def neighbour(n: int):
            time.sleep(0.05)
            note(n)

        from joblane.core.ports import Address
        backend, source = router.system.backend, Address(router.registry.queues["default"])
        """,
        f"Router([Queue('default', concurrency={concurrency})])",
    )
    project.script("""
        jobs = [neighbour.prepare(n) for n in range(9)]
        router.enqueue_many([*jobs[:4], killer.prepare(), *jobs[4:]])
    """)
    invoke = """
        records = backend.receive(source, 10, visibility=0)
        assert handler({"Records": records}, None) == {"batchItemFailures": []}
        backend.delete(source, [record["receiptHandle"] for record in records])
    """
    codes = [project.script(invoke, code=None).returncode for _ in range(6)]
    assert codes[:3] == [9, 9, 9]
    assert codes[-1] == 0
    assert set(project.notes()) == set("012345678")
    dead = project.script("print(backend.peek(Address(source.queue, dead=True)))").stdout
    assert dead.count("messageId") == 1
    assert "The process died while job 'killer'" in dead


def test_attempts_and_state_carry_across_snoozes_and_retries(router, box):
    seen = []

    @router.job(retry=Retry(attempts=3))
    def job(ctx: Context):
        seen.append((ctx.attempt, ctx.state))
        raise Snooze(3 * 86_400, "rested") if len(seen) == 2 else OSError

    job.enqueue()
    box.advance(4 * 86_400)
    assert seen == [(1, None), (2, None), (2, "rested"), (3, "rested")]
    assert len(box.dead()) == 1


def test_a_runaway_chain_stops_at_the_hop_limit():
    router = Router(max_hops=40)
    job = router.job("Again")(lambda: job.enqueue().id)
    with Sandbox(router) as box:
        job.enqueue()
        assert len(box.drain()) == 42
        assert "hop limit of 40" in box.dead()[0].error


def test_retries_that_would_outlast_retention_get_a_fresh_message_or_a_dead_letter(router, box):
    slow = Retry(attempts=60, backoff=12 * 3600, jitter=False)
    router.job("Standard", retry=slow)(lambda ctx: 1 / ctx.is_last_attempt).enqueue()
    router.job("Fifo", retry=slow, queue="orders")(lambda: 1 / 0).enqueue()
    for _ in range(31):
        box.advance(86_400)
        for message in router.system.backend.peek(Address(Queue("default"))):
            assert (
                box.now.timestamp() - int(message["attributes"]["SentTimestamp"]) / 1e3 < 8 * 86_400
            )
    assert (box.results[-1].outcome, box.results[-1].attempt) == ("finished", 60)
    assert "expire" in box.dead("Fifo")[0].error


def test_a_job_can_change_the_attempts_that_it_has_left(router, box):
    @router.job(retry=Retry(attempts=2))
    def job(ctx: Context, left: int):
        if ctx.attempt == 1:
            ctx.attempts_left = left
        raise OSError

    job.enqueue_many([{"left": 0}, {"left": 4}])
    box.advance(3600)
    assert [letter.attempts for letter in box.dead()] == [1, 5]


def test_a_first_success_makes_no_call(router, cloud):
    router.job("Job")(lambda: None)
    assert failures(router, record("Job")) == []
    assert cloud.calls == []


def test_without_a_table_the_receive_count_stands_in(router, cloud, monkeypatch):
    monkeypatch.delenv("JOBLANE_TABLE")
    router.job("Job", retry=Retry(attempts=3))(raising(OSError()))
    assert failures(router, record("Job", id="m", receives=2)) == ["m"]
    assert failures(router, record("Job", id="m", receives=3)) == []
    assert len(cloud.read("JOBLANE_DEAD_DEFAULT")) == 1
