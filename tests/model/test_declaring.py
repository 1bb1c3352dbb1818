from __future__ import annotations

import functools
from datetime import timedelta

import pytest
from pydantic import BaseModel

from joblane import Context, DeclarationError, Limit, Queue, Retry, Router, Schedule
from joblane.testing import Sandbox

from support.events import failures, record


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"queue": "order"}, "Did you mean 'orders'"),
        ({"retries": 3}, "Did you mean 'retry'"),
        ({"retry": 3}, "Retry(attempts=...)"),
        ({"retry": Retry(attempts=0)}, "attempts must be a whole number"),
        ({"retry": Retry(never="KeyError")}, "exception classes"),
        ({"timeout": "20"}, "seconds or a timedelta"),
        ({"overlap": "never"}, "'skip' or 'allow'"),
        ({"limit": Limit()}, "concurrent= or rate="),
        ({"aliases": ["a b"]}, "letters, digits"),
        ({"schedule": "* * * * *"}, "Schedule(cron=...)"),
        ({"schedule": Schedule()}, "either every= or cron="),
        ({"schedule": Schedule(cron="61 * * * *")}, "minute must be from 0 to 59"),
        ({"schedule": Schedule(cron="0 0 * * ? *")}, "cron(...)"),
        ({"schedule": Schedule(cron="0 0 30 2 *")}, "no date matches"),
        ({"schedule": Schedule(cron="cron(0 0 * * * *)")}, "must be '?'"),
        ({"schedule": Schedule(cron="rate(5 seconds)")}, "minutes, hours or days"),
        ({"schedule": Schedule(every=60, timezone="Europe/Berlim")}, "'Europe/Berlin'"),
    ],
)
def test_a_bad_option_names_the_job_and_the_fix(router, options, fix):
    with pytest.raises(DeclarationError) as raised:
        router.job("Tidy", **options)(lambda: None)
    assert "Job 'Tidy'" in str(raised.value)
    assert fix in str(raised.value)


@pytest.mark.parametrize(
    "options",
    [{"timeout": 0}, {"fifo": True, "batch_size": 11}, {"max_instances": 1}, {"concurrency": 0}],
)
def test_a_queue_that_lambda_would_refuse_is_refused(options):
    with pytest.raises(DeclarationError, match="Queue 'mail'"):
        Queue("mail", **options)


def test_names_and_aliases_are_unique(router):
    router.job("Tidy", aliases=["Clean"])(lambda: None)
    for name in ("Tidy", "Clean"):
        with pytest.raises(DeclarationError, match=f"{name}' is already taken"):
            router.job(name)(lambda: None)


def test_a_generator_is_refused(router):
    def steps():
        yield

    with pytest.raises(DeclarationError, match="generator"):
        router.job(steps)


def test_a_job_stays_an_ordinary_callable(router):
    @router.job
    def add(a: int, b: int) -> int:
        """Adds."""
        return a + b

    assert add(1, 2) == 3
    assert (add.name, add.__doc__) == ("add", "Adds.")


def test_an_alias_reaches_the_job(router, box):
    router.job("New", aliases=["Old"], timeout=timedelta(seconds=5))(lambda ctx: ctx.name)
    assert failures(router, record("Old")) == []
    assert box.results[0].output == "New"


def test_string_annotations_may_name_local_models(router, box):
    class Order(BaseModel):
        count: int

    @router.job("Double")
    def double(ctx: Context | None, order: Order) -> Order:
        return {"count": order.count * 2 * ctx.attempt}

    box.run(double, {"order": {"count": "2"}, "unknown": 1}).assert_completed(Order(count=4))


def test_an_annotation_that_cannot_be_resolved_says_so(router):
    @router.job("Tidy")
    def tidy(thing: Missing):  # noqa: F821
        pass

    with pytest.raises(DeclarationError, match="Job 'Tidy'.*Missing.*run time"):
        tidy.enqueue(thing=1)


def test_an_async_job_behind_a_plain_decorator_is_awaited(router, box):
    async def answer() -> int:
        return 42

    box.run(router.job(functools.wraps(answer)(lambda: answer()))).assert_completed(42)


def test_include_refuses_two_different_queues_of_one_name():
    with pytest.raises(DeclarationError, match="clashes"):
        Router([Queue("mail")]).include(Router([Queue("mail", fifo=True)]))


def test_a_class_job_gets_a_new_instance_with_its_settings():
    router, instances = Router(settings={"Greet": {"word": "Hei"}}), []

    @router.job
    class Greet:
        def __init__(self, word):
            self.word = word
            instances.append(self)

        async def perform(self, ctx: Context, name: str) -> str:
            return f"{self.word} {name} {ctx.attempt}"

    with Sandbox(router) as box:
        Greet.enqueue_many({"name": name} for name in "ab")
        assert [result.output for result in box.drain()] == ["Hei a 1", "Hei b 1"]
    assert len(instances) == 2
    assert Greet("Hi").word == "Hi"
