import pytest

from joblane import Context, Limit, Retry

from support.events import record
from support.jobs import meanwhile, outcomes


def test_a_concurrency_limit_holds_for_each_value(router, box):
    @router.job(limit=Limit(concurrent=1, by="shop"))
    def sync(shop: int, outer: bool = False):
        if outer:
            batch = [record("sync", {"shop": shop}, id=f"shop {shop}") for shop in ("1", 2)]
            return meanwhile(router, *batch)
        return None

    box.run(sync, {"shop": 1, "outer": True}).assert_completed(["shop 1"])
    box.run(sync, {"shop": 1}).assert_completed()


@pytest.mark.parametrize(
    ("queue", "rate", "jobs"), [("default", 5, 200), ("default", 120, 600), ("orders", 2, 40)]
)
def test_a_rate_holds_in_every_span_without_spinning_or_spending_attempts(
    router, box, queue, rate, jobs
):
    @router.job(queue=queue, limit=Limit(rate=rate, per=60), retry=Retry(attempts=1))
    def call():
        return box.now.timestamp()

    call.enqueue_many([{}] * jobs)
    box.advance(60 * jobs / rate)
    starts = [result.output for result in box.results if result.outcome == "finished"]
    assert len(starts) == jobs
    assert all(
        later - earlier > 59.99 for earlier, later in zip(starts, starts[rate:], strict=False)
    )
    assert len(box.results) <= jobs * (2 if queue == "default" else 6)


def test_a_job_that_is_deferred_for_ever_never_reaches_sqs_backstop(router, box):
    @router.job(limit=Limit(concurrent=1))
    def job(ctx: Context, hog: bool):
        while hog and len(box.results) < 1100:
            ctx.extend(60)
            box.advance(20)

    job.options(delay=1).enqueue(hog=False)
    box.run(job, {"hog": True})
    assert box.dead() == []
    assert outcomes(r for r in box.advance(600) if not r.data["hog"]) == ["finished"]
