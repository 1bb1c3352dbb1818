import json

import pytest

from joblane import BusinessError, Context, Permanent, Retry, RetryAfter

from support.events import failures, poll, record


def raising(error):
    def job():
        raise error

    return job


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
    assert (letter.error, letter.attempts, box.enqueued()) == ("OSError: down", 5, [])


def test_jitter_spreads_retries_within_half_the_wait(router, box):
    router.job("Bad", retry=Retry(backoff=100))(raising(OSError())).enqueue_many([{}] * 30)
    delays = {result.delay for result in box.drain()}
    assert len(delays) == 30 and all(50 <= delay <= 100 for delay in delays)


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        (KeyError(), "retrying"),
        (IndexError(), "dead"),
        (OSError(), "dead"),
        (RetryAfter(5), "retrying"),
        (Permanent("no"), "dead"),
        (BusinessError("FRAUD", "stolen card"), "finished"),
    ],
)
def test_what_a_job_raises_decides_its_outcome(router, box, error, outcome):
    job = router.job("Job", retry=Retry(on=LookupError, never=IndexError))(raising(error))
    assert box.run(job).outcome == outcome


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
    assert soon == 7 and 42_000 < late < 43_200 - 360


def test_a_dead_letter_keeps_its_body_and_says_why(router, cloud):
    router.job("Job")(raising(Permanent("bad \x00 \ud800 address")))
    sent = record("Job")
    sent["messageAttributes"] = {"tenant": {"dataType": "String", "stringValue": "acme"}}
    assert failures(router, sent) == []
    [letter] = cloud.read("JOBLANE_DEAD_DEFAULT")
    why = {name: each["StringValue"] for name, each in letter["MessageAttributes"].items()}
    assert letter["Body"] == sent["body"]
    assert "raise error" in why.pop("joblane.traceback") and why.pop("joblane.time").endswith("Z")
    assert why == {
        "tenant": "acme",
        "joblane.job": "Job",
        "joblane.id": sent["messageId"],
        "joblane.error": "Permanent",
        "joblane.message": "bad \ufffd \\ud800 address",
        "joblane.attempts": "1",
    }


@pytest.mark.parametrize(
    "body",
    [
        "{",
        "[]",
        '"text"',
        '{"data": {}}',
        '{"job": 1}',
        '{"job": "Job", "data": []}',
        '{"job": "Job", "data": {"n": "x"}}',
        '{"job": "Job", "headers": 1}',
        "[" * 100_000,
    ],
    ids=range(9),
)
def test_bad_json_and_invalid_data_go_at_once_and_alone(router, box, body):
    @router.job("Job")
    def job(n: int = 0): ...

    assert failures(router, record("", body=body), record("Job")) == []
    assert [result.outcome for result in box.results] == ["dead", "finished"]


def test_a_body_may_have_a_byte_order_mark_nulls_and_a_numeric_id(router, box):
    router.job("Job")(lambda ctx: [ctx.id, ctx.headers])
    body = "\ufeff" + json.dumps({"job": "Job", "id": 7, "data": None, "headers": None})
    assert failures(router, record("", body=body)) == []
    assert box.results[0].output == ["7", {}]


def test_a_bad_output_is_not_retried(router, box):
    @router.job
    def count() -> int:
        return None

    result = box.run(count)
    result.assert_failed("bad output: Input should be a valid integer")
    assert result.outcome == "dead"


def test_an_unknown_name_is_retried_until_a_deploy_brings_it(router, box):
    router.enqueue("Soon", queue="default")
    router.enqueue("Never", queue="default")
    box.advance(30)
    router.job("Soon")(lambda ctx: ctx.attempt)
    assert [each.output for each in box.advance(86_400) if each.name == "Soon"] == [1]
    assert [(each.name, each.attempts) for each in box.dead()] == [("Never", 10)]
    assert box.enqueued() == []


def test_a_later_message_format_is_retried_not_misread(router, box):
    router.job("Job")(lambda: None)
    assert failures(router, record("Job", id="m", v=2)) == ["m"]
    assert box.results[0].outcome == "retrying"


def test_without_a_table_the_receive_count_stands_in(router, cloud, monkeypatch):
    monkeypatch.delenv("JOBLANE_TABLE")
    router.job("Job", retry=Retry(attempts=3))(raising(OSError()))
    assert failures(router, record("Job", id="m", receives=2)) == ["m"]
    assert failures(router, record("Job", id="m", receives=3)) == []
    assert len(cloud.read("JOBLANE_DEAD_DEFAULT")) == 1
