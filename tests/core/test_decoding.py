"""Messages that are malformed, or meant for a later deploy."""

import json

import pytest

from support.events import failures, record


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
