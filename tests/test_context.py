import re

import pytest

from joblane import Context

from support.emulators import ROOT


def public(ctx):
    return {name for name in dir(ctx) if not name.startswith("_")}


def documented():
    [line] = re.findall(r"A `Context` has (.*?)\. ", (ROOT / "docs/reference.md").read_text())
    return set(re.findall(r"`(\w+)", line)) - {"Context"}


def test_a_jobs_context_holds_only_the_documented_names(router, box):
    box.run(router.job("Job")(lambda ctx: public(ctx))).assert_completed(documented())


def test_one_that_a_test_makes_has_the_same_names():
    assert public(Context()) == documented()


def test_what_middleware_sets_on_it_reaches_the_job_and_changes_no_outcome(router, box):
    @router.middleware
    def authenticate(ctx, call_next):
        ctx.token, ctx.outcome = "bearer", "dead"
        return call_next()

    box.run(router.job("Job")(lambda ctx: ctx.token)).assert_completed("bearer")


def test_a_job_can_be_called_with_one(router, caplog):
    @router.job
    def job(ctx: Context, n: int):
        ctx.emit(n)
        ctx.extend(60)
        ctx.logger.warning("working")
        return ctx.attempt, ctx.is_last_attempt, ctx.remaining

    assert job(Context(id="a", attempt=3, attempts_left=0, remaining=5), n=1) == (3, True, 60)
    assert caplog.records[0].job_id == "a"


def test_it_refuses_what_a_real_one_would():
    with pytest.raises(ValueError, match="attempts_left"):
        Context().attempts_left = -1
