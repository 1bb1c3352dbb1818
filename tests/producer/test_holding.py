import asyncio

import pytest
from fastapi import Depends, FastAPI
from fastapi.testclient import TestClient

from joblane import JoblaneError, Router
from joblane.testing import Sandbox


def test_a_hold_sends_only_when_its_outermost_block_ends_well(router, box):
    job = router.job("Job")(lambda a: None)
    with router.hold():
        handle = job.enqueue(a=1)
        with pytest.raises(KeyError), router.hold():
            job.enqueue_many([{"a": 2}])
            raise KeyError
        with router.hold():
            job.enqueue(a=3)
        assert box.enqueued() == []
    assert [each.data["a"] for each in box.enqueued()] == [1, 3]
    assert box.enqueued()[0].id == handle.id


def test_an_async_hold_and_a_task_that_outlives_it(router, box):
    job = router.job("Job")(lambda a: None)

    async def main():
        async with router.hold():
            await job.aenqueue(a=1)
            assert box.enqueued() == []
            ended = asyncio.Event()

            async def late():
                await ended.wait()
                await job.aenqueue(a=2)

            task = asyncio.create_task(late())
        ended.set()
        await task

    asyncio.run(main())
    assert len(box.enqueued()) == 2


def test_a_hold_in_a_sync_dependency_fails_before_anything_is_sent(router, box):
    api, job = FastAPI(), router.job("Job")(lambda: None)

    def session():
        with router.hold():
            yield

    @api.post("/held")
    def held():
        with router.hold():
            job.enqueue()

    api.post("/", dependencies=[Depends(session)])(lambda: job.enqueue().id)
    with pytest.raises(JoblaneError, match="async def"):
        TestClient(api).post("/")
    assert box.enqueued() == []
    assert TestClient(api).post("/held").status_code == 200


def test_the_holds_of_two_routers_each_drop_their_jobs(router, box):
    other = Router()
    jobs = [each.job("Job")(lambda: None) for each in (router, other)]
    with Sandbox(other) as second:
        with pytest.raises(KeyError), router.hold(), other.hold():
            for job in jobs:
                job.enqueue()
            raise KeyError
        assert box.enqueued() == []
        assert second.enqueued() == []
