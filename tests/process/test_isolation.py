"""One job's trouble is its own."""

import asyncio
import gc
import logging
import threading
import time
import weakref

import pytest

from joblane import Context, JobTimeoutError, Limit, Queue, Retry, Router
from joblane.worker import MemorySource, SqsSource, Worker

from support.emulators import eventually
from support.events import failures, poll, record

CONSUME = """
        from joblane.core.ports import Address
        backend, source = router.system.backend, Address(router.registry.queues["default"])
        def consume():
            handler({"Records": backend.receive(source, 10)}, None)
"""


def worker(router, source, concurrency):
    return Worker(router, [source], concurrency, handle_signals=False, exit_process=False)


def test_an_interrupted_transaction_is_not_committed_by_the_next_job(project):
    project.app("""
        import sqlite3
        db = sqlite3.connect("bank.db")
        db.execute("CREATE TABLE IF NOT EXISTS debits (cents)")

        @router.job(timeout=0.1, retry=Retry(backoff=100))
        def debit(ctx: Context, cents: int, slow: float):
            db.execute("INSERT INTO debits VALUES (?)", [cents])
            time.sleep(slow)
            db.commit()
            note([ctx.attempt, *db.execute("SELECT * FROM debits")])
    """)
    project.script(
        f"{CONSUME}\n        debit.enqueue(100, 9), debit.enqueue(1, 0), consume()", code=1
    )
    project.script(f"{CONSUME}\n        consume()")
    assert project.notes() == ["[1, (1,)]"]


def test_a_thread_that_overruns_keeps_its_message_while_its_neighbours_finish(project):
    jobs = """
        @router.job(timeout=0.05, retry=Retry(backoff=0))
        def stuck():
            time.sleep(60)

        @router.job
        def watch():
            from joblane.core.ports import Address
            time.sleep(0.7)
            note(router.system.backend.depth(Address(router.registry.queues["default"])).waiting)
    """
    project.app(jobs, "Router([Queue('default', timeout=3, concurrency=2)])")
    project.script(f"{CONSUME}\n        stuck.enqueue(), watch.enqueue(), consume()", code=1)
    assert project.notes() == ["0"]


def test_an_included_routers_shutdown_on_counts_and_sees_into_groups(project):
    project.app("""
        inner = Router(shutdown_on=ConnectionError)
        router.include(inner)

        @inner.job
        def poisoned():
            raise ExceptionGroup("", [ConnectionResetError()])
    """)
    assert "ending the process" in project.script("handler({'job': 'poisoned'})", code=1).stdout


def test_a_tests_process_is_not_ended_even_without_a_sandbox(router, local):
    router.job("Slow", timeout=0.01)(lambda: time.sleep(9))
    router.job("Fine")(lambda: None)
    assert failures(router, record("Slow", id="slow"), record("Fine")) == ["slow"]


def test_how_long_a_job_takes_is_remembered_for_the_next_invocation(router, box):
    first = router.job("First")(lambda ctx: time.sleep(ctx.remaining / 2))
    long = router.job("Long")(lambda: time.sleep(0.2))
    long.enqueue()
    poll(router)
    first.enqueue(), long.enqueue()
    poll(router, seconds=0.8)
    assert box.results[-1].reason == "no time was left to start it"


@pytest.mark.parametrize("offloads", [False, True])
@pytest.mark.parametrize(
    "guard", [{"queue": "orders"}, {"limit": Limit(concurrent=1)}], ids=["fifo", "limit"]
)
def test_in_a_worker_nothing_overtakes_a_job_that_overruns(router, local, guard, offloads):
    ended = []

    def publish(ctx: Context, version: int):
        time.sleep(1.3 if (version, ctx.attempt) == (1, 1) else 0)
        ended.append(version)

    async def offloaded(ctx: Context, version: int):
        await asyncio.to_thread(publish, ctx, version)

    options = {"timeout": 0.1, "retry": Retry(attempts=1), **guard}
    job = router.job(**options)(offloaded if offloads else publish)
    job.enqueue(version=1)
    with worker(router, SqsSource(guard.get("queue", "default"), poll_wait=0), 2) as running:
        eventually(lambda: running.running)
        time.sleep(0.2)
        job.enqueue(version=2)
        eventually(lambda: len(ended) == 2)
    assert ended == [1, 2]


def test_other_threads_stand_in_for_stuck_ones_and_health_says_so(router, local):
    release, done = threading.Event(), threading.Event()
    router.job("Stuck", timeout=0.01)(lambda: release.wait(20)).enqueue_many([{}] * 2)
    router.job("Fine")(lambda: done.set()).enqueue()
    with worker(router, SqsSource(poll_wait=0), 2) as running:
        assert done.wait(10)
        eventually(lambda: not running.healthy)
        release.set()


def test_on_an_applications_loop_a_thread_is_waited_for_too(router):
    ended, source = [], MemorySource()

    @router.job(timeout=0.02)
    async def offloaded():
        await asyncio.to_thread(lambda: ended.append(time.sleep(0.2)))

    async def serve():
        async with Worker(router, [source], exit_process=False):
            with pytest.raises(JobTimeoutError):
                await source.add("offloaded")
            return len(ended)

    assert asyncio.run(serve()) == 1


def test_a_failed_async_job_leaves_only_its_background_tasks(router, box):
    seen, background = [], []

    async def write():
        try:
            await asyncio.sleep(9)
        finally:
            seen.append("rolled back")

    @router.job
    async def job():
        background.append(asyncio.create_task(asyncio.sleep(0.5)))
        slow = asyncio.to_thread(lambda: time.sleep(0.1) or seen.append("thread ended"))
        await asyncio.gather(write(), asyncio.wait_for(slow, 0.02))

    box.run(job).assert_failed(TimeoutError)
    assert seen == ["rolled back", "thread ended"]
    assert not background[0].done()


def test_cancelling_a_background_task_has_the_process_replaced(project):
    project.app("""
        @router.job(timeout=0.02)
        async def first():
            pump = asyncio.create_task(asyncio.sleep(60))
            await asyncio.sleep(60)
    """)
    assert "ending the process" in project.script("handler({'job': 'first'})", code=1).stdout


def test_a_job_that_a_neighbour_keeps_from_the_loop_spends_no_attempt(router):
    source = MemorySource()

    @router.job(timeout=0.2)
    async def good():
        await asyncio.sleep(0.1)
        return "done"

    @router.job
    async def blocks():
        await asyncio.sleep(0.05)
        time.sleep(1)

    with worker(router, source, 2):
        source.add("blocks")
        assert source.add("good").result(10) == "done"


def test_a_worker_does_not_end_a_tests_process(router):
    router.job("Fatal", shutdown_on=ZeroDivisionError)(lambda: 1 / 0)
    with Worker(router, [source := MemorySource()], handle_signals=False) as failing:
        source.add("Fatal")
        eventually(lambda: failing.error)
    assert isinstance(failing.error, ZeroDivisionError)


class Large:
    pass


@pytest.mark.parametrize("kind", ["raises", "keeps", "awaits", "returns"])
@pytest.mark.parametrize("in_worker", [False, True])
def test_a_jobs_memory_is_free_before_the_next_starts(local, kind, in_worker):
    router, made, alive = Router([Queue("default")]), [], []

    def make():
        alive.append(sum(each() is not None for each in made))
        made.append(weakref.ref(large := Large()))
        return large

    def raises():
        large = make()
        raise OSError(id(large))

    def keeps():
        try:
            raises()
        except OSError as error:
            last = error
        raise ExceptionGroup("", [last, KeyError()]) from None

    async def awaits():
        large = make()
        await asyncio.sleep(0)
        raise OSError(large)

    job = router.job("Job")({"raises": raises, "keeps": keeps, "awaits": awaits}.get(kind, make))
    job.enqueue_many([{}] * 3)
    gc.disable()
    try:
        if in_worker:
            with worker(router, SqsSource(poll_wait=0), 1):
                eventually(lambda: len(alive) == 3)
        else:
            poll(router)
    finally:
        gc.enable()
    assert alive == [0, 0, 0]


def test_a_failure_does_not_close_a_generator_that_it_passed_through(router, box):
    def errors():
        while True:
            try:
                raise OSError
            except OSError as error:
                yield error

    source = errors()

    @router.job
    def job():
        raise next(source)

    assert [type(box.run(job).error) for _ in range(2)] == [OSError, OSError]


def test_a_forked_child_ends_with_its_job_and_has_none_of_our_handlers(project):
    project.app("""
        import signal, sys

        def child(code):
            numbers = (signal.SIGALRM, signal.SIGTERM)
            note([signal.getsignal(each) == signal.SIG_DFL for each in numbers])
            sys.exit(code) if code else None

        @router.job
        def forks(code: int):
            note(os.waitstatus_to_exitcode(os.wait()[1])) if os.fork() else child(code)

        @router.job
        async def aforks(code: int):
            forks(code)
    """)
    project.script(f"""{CONSUME}
        from joblane.worker import MemorySource, Worker
        forks.enqueue(0), aforks.enqueue(3), forks.enqueue(4), consume()
        with Worker(router, [memory := MemorySource()]):
            memory.add("aforks", {{"code": 0}}).result(10)
    """)
    clean = "[True, True]"
    assert project.notes() == [clean, "0", clean, "3", clean, "4", clean, "0"]


def test_a_runaway_thread_does_not_flood_the_log(router, caplog):
    @router.job(timeout=0.01)
    def chatty(ctx: Context):
        time.sleep(0.2)
        for _ in range(1500):
            ctx.logger.warning("row")

    source = MemorySource()
    with Worker(router, [source], handle_signals=False, logger=logging.getLogger("jobs")):
        source.add("chatty").exception(10)
    assert caplog.messages.count("row") == 1000
