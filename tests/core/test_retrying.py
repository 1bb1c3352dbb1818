from joblane import Context, Retry, RetryAfter

from support.events import poll
from support.jobs import raising


def test_backoff_doubles_up_to_its_cap_and_ends_in_a_dead_letter(router, box):
    seen, start = [], box.now

    @router.job(retry=Retry(attempts=5, backoff=10, max_backoff=50, jitter=False))
    def flaky(ctx: Context):
        seen.append((ctx.attempt, round((box.now - start).total_seconds()), ctx.is_last_attempt))
        raise OSError("down")

    flaky.enqueue()
    box.advance(3600)
    assert seen == [(1, 0, False), (2, 10, False), (3, 30, False), (4, 70, False), (5, 120, True)]
    [letter] = box.dead(flaky)
    assert (letter.error, letter.attempts) == ("OSError: down", 5)
    assert box.enqueued() == []


def test_jitter_spreads_retries_within_half_the_wait(router, box):
    router.job("Bad", retry=Retry(backoff=100))(raising(OSError())).enqueue_many([{}] * 30)
    delays = {result.delay for result in box.drain()}
    assert len(delays) == 30
    assert all(50 <= delay <= 100 for delay in delays)


def test_a_retry_beyond_sqs_twelve_hours_is_never_early(router, box):
    router.job("Job", retry=Retry(attempts=2))(raising(RetryAfter(30 * 3600))).enqueue()
    box.advance(30 * 3600 - 1)
    assert [r.outcome for r in box.results if r.outcome != "deferred"] == ["retrying"]
    assert box.advance(2)[-1].outcome == "dead"


def test_visibility_is_set_to_the_backoff_within_sqs_limits(router, cloud):
    router.job("Soon", retry=Retry(backoff=7, jitter=False))(raising(OSError())).enqueue()
    router.job("Late")(raising(RetryAfter(86_400))).enqueue()
    assert poll(router) == (2, 2)
    [call] = cloud.made("ChangeMessageVisibilityBatch")
    soon, late = sorted(entry["VisibilityTimeout"] for entry in call["Entries"])
    assert soon == 7
    assert 42_000 < late < 43_200 - 360
