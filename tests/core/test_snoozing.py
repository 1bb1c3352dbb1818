import pytest

from joblane import Context, Retry, Snooze


def test_a_thousand_continuations_keep_their_state_and_spend_nothing(router, box):
    @router.job(retry=Retry(attempts=1), once=True)
    def count(ctx: Context):
        if (ctx.state or 0) < 1200:
            raise Snooze(1, state=(ctx.state or 0) + 1)
        return ctx.id, ctx.state, ctx.attempt

    count.options(key="k").enqueue()
    box.advance(1201)[-1].assert_completed(("k", 1200, 1))


def test_a_fifo_snooze_keeps_its_place(router, box):
    @router.job(queue="orders")
    def step(ctx: Context, n: int):
        if n == 0 and not ctx.state:
            raise Snooze(20 * 3600, state="rested")
        return n, ctx.state

    step.enqueue_many({"n": n} for n in range(2))
    assert not any(result.output == (1, None) for result in box.advance(20 * 3600 - 1))
    assert [result.output for result in box.advance(2)] == [(0, "rested"), (1, None)]


@pytest.mark.parametrize("state", [object(), "x" * 400_000], ids=["not JSON", "too large"])
def test_state_that_cannot_travel_is_a_dead_letter(router, box, state):
    def job():
        raise Snooze(1, state)

    assert box.run(router.job(job)).outcome == "dead"
    assert len(box.dead()) == 1


@pytest.mark.parametrize("queue", ["default", "orders"])
def test_a_snooze_keeps_the_state_unless_it_gives_one(router, box, queue):
    snoozes, seen = [Snooze(1, "page 2"), Snooze(1), Snooze(1, None)], []

    @router.job(queue=queue)
    def job(ctx: Context):
        seen.append(ctx.state)
        if snoozes:
            raise snoozes.pop(0)

    job.enqueue()
    box.advance(10)
    assert seen == [None, "page 2", "page 2", None]
