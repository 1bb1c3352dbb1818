"""The seam that features plug into."""

import asyncio
import time

import pytest

from joblane import DeclarationError, Permanent, Router
from joblane.core.feature import Feature, Features, Needs
from joblane.core.outcome import Skipped
from joblane.features import FEATURES
from joblane.testing import Sandbox

from support.events import failures, record
from support.jobs import outcomes, raising


def test_a_commit_that_fails_is_repeated_without_the_job():
    commits, runs = [], []

    class Flaky(Feature):
        options = {"flaky": False}

        async def commit(self, outcome):
            commits.append(outcome.kind)
            assert len(commits) > 1

    with (router := Router()).using(features=FEATURES.plus(Flaky)), Sandbox(router) as box:
        router.job("Job", flaky=True)(lambda: runs.append(1)).enqueue()
        box.advance(60)
    assert commits == ["finished", "finished"]
    assert runs == [1]


def test_an_observer_that_fails_changes_nothing():
    class Nosy(Feature):
        options = {"nosy": False}

        async def observe(self, outcome):
            raise OSError

    with (router := Router()).using(features=FEATURES.plus(Nosy)), Sandbox(router) as box:
        router.job("Job", nosy=True)(lambda: None).enqueue()
        assert outcomes(box.advance(3600)) == ["finished"]


def test_a_feature_that_needs_the_table_says_so_without_one():
    class Needy(Feature):
        needs = Needs("needy=")
        options = {"needy": False}

        async def admit(self): ...

    with (router := Router()).using(features=FEATURES.plus(Needy)):
        router.job("Job", needy=True)(lambda: None)
        with pytest.raises(Exception, match="needy= needs a table"):
            router.handler({"job": "Job"})


def test_a_step_that_awaits_an_event_loop_is_told_what_it_may_await():
    with pytest.raises(TypeError, match="may await only"):
        Router().system.drive(asyncio.sleep(0))


def test_jobs_run_with_no_feature_at_all():
    router = Router()
    with router.using(features=Features([], FEATURES.context)), Sandbox(router) as box:
        box.run(router.job("Job")(lambda ctx: ctx.attempt)).assert_completed(1)
        with pytest.raises(DeclarationError, match="unknown option 'once'"):
            router.job("Other", once=True)(lambda: None)


def test_a_letter_is_sent_once_however_often_a_commit_fails():
    commits = []

    class Flaky(Feature):
        options = {"flaky": False}

        async def commit(self, outcome):
            commits.append(outcome)
            assert len(commits) > 3

    with (router := Router()).using(features=FEATURES.plus(Flaky)), Sandbox(router) as box:
        router.job("Job", flaky=True)(raising(Permanent())).enqueue()
        box.advance(3600)
        assert len(box.dead()) == 1
        assert box.enqueued() == []


def test_an_admission_sees_what_the_last_job_secured(router, cloud):
    class First(Feature):
        options = {"first": False}

        async def admit(self):
            return Skipped("not the first") if await self.system.table.get(("a", "-")) else None

        async def secure(self, outcome):
            await self.system.table.put(("a", "-"), {"ran": True}, 60)

    ran = []
    cloud.answers["PutItem"] = lambda _: time.sleep(0.02)
    with router.using(features=FEATURES.plus(First)):
        router.job("Job", first=True)(lambda: ran.append(1))
        failures(router, record("Job"), record("Job"))
    assert ran == [1]
