from joblane import Queue, Router
from joblane.testing import Sandbox


def test_middleware_wraps_sync_and_async_jobs_alike(router, box):
    @router.middleware
    def add_one(ctx, call_next):
        return call_next() + 1

    @router.job
    async def two() -> int:
        return 2

    box.run(two).assert_completed(3)
    box.run(router.job("One")(lambda: 1)).assert_completed(2)


def test_middleware_that_forgets_the_job_is_a_failure(router, box):
    router.middleware(lambda ctx, call_next: None)
    box.run(router.job("One")(lambda: 1)).assert_failed("call_next")


def test_include_brings_jobs_and_queues_and_keeps_middleware_in_scope():
    root, mail, seen = Router(), Router(queues=[Queue("mail")]), []
    early = mail.job("Early")(lambda: None)
    root.include(mail)
    late = mail.job("Late")(lambda: None)
    own = root.job("Own", queue="default")(lambda: None)
    mail.middleware(lambda ctx, call_next: (seen.append(("mail", ctx.name)), call_next())[1])
    root.middleware(lambda ctx, call_next: (seen.append(("root", ctx.name)), call_next())[1])
    with Sandbox(root) as box:
        for job in (own, early, late):
            job.enqueue()
            box.drain()
    assert seen == [
        ("root", "Own"),
        *[(layer, job) for job in ("Early", "Late") for layer in ("root", "mail")],
    ]
