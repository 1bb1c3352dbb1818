import asyncio
import random

import pytest
from botocore.stub import Stubber

from joblane import ConfigurationError, InvalidDataError, JobTooLargeError, UnknownJobError

from support.jobs import greet


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({}, "to: Field required"),
        ({"to": 1}, "to: Input should be a valid string"),
        ({"to": "a", "nmae": "b"}, "Did you mean 'name'"),
        ({"to": "\ud800"}, "[Uu]nicode"),
    ],
)
def test_arguments_are_validated_before_sending(router, box, arguments, problem):
    with pytest.raises(InvalidDataError, match=problem):
        router.job(greet).enqueue(**arguments)
    assert box.enqueued() == []


def test_by_name_and_async_forms(router, box):
    job = router.job(greet)

    async def produce():
        return [
            await job.options(key="k", headers={"a": 1}).aenqueue(to="1"),
            *await job.aenqueue_many([{"to": "2"}]),
            await router.aenqueue("greet", {"to": "3"}),
            *await router.aenqueue_many("greet", [{"to": "4"}]),
            *router.enqueue_many([job.prepare("5")]),
        ]

    handles = asyncio.run(produce())
    assert [(each.id, each.data["to"]) for each in box.enqueued()] == [
        (handle.id, str(n)) for n, handle in enumerate(handles, 1)
    ]
    assert handles[0].id == "k"
    assert box.enqueued()[0].headers == {"a": 1}
    with pytest.raises(UnknownJobError):
        router.enqueue("great")


def test_with_nowhere_to_go_enqueue_names_the_variables(router):
    job = router.job(greet)
    for send in (lambda: job.enqueue(to="a"), lambda: job.enqueue_many([{"to": "a"}])):
        with pytest.raises(
            ConfigurationError, match="JOBLANE_QUEUE_.*JOBLANE_STACK.*JOBLANE_LOCAL"
        ):
            send()


def test_a_stacks_outputs_are_read_once(router, cloud, monkeypatch):
    output = {
        "OutputKey": "JoblaneQueueDefault",
        "OutputValue": cloud.variables["JOBLANE_QUEUE_DEFAULT"],
    }
    monkeypatch.delenv("JOBLANE_QUEUE_DEFAULT")
    monkeypatch.setenv("JOBLANE_STACK", "shop")
    job = router.job(greet)
    with Stubber(router.system.backend.clients.client("cloudformation")) as stacks:
        stack = {"StackName": "shop", "CreationTime": 0, "StackStatus": "OK", "Outputs": [output]}
        stacks.add_response("describe_stacks", {"Stacks": [stack]})
        job.enqueue(to="a")
        job.enqueue(to="b")
    assert len(cloud.read("JOBLANE_QUEUE_DEFAULT")) == 2


def test_a_job_over_one_mebibyte_is_refused(router, box):
    job = router.job(greet)
    job.enqueue(to="é" * 524_000)
    with pytest.raises(JobTooLargeError, match="1 MiB"):
        job.enqueue(to="é" * 524_288)


def test_equal_fifo_jobs_are_two_unless_they_share_a_key(router, box):
    job, other = router.job(greet, queue="orders"), router.job("Other", queue="orders")(greet)
    for each in (
        job,
        job,
        job.options(key="a b"),
        job.options(key="a b"),
        other.options(key="a b"),
    ):
        each.options(group="größe 1").enqueue(to="a")
    assert [each.name for each in box.enqueued()] == ["greet"] * 3 + ["Other"]


def test_ids_do_not_come_from_state_that_a_snapshot_would_clone(router, box):
    job, snapshot = router.job(greet), random.getstate()
    first = job.enqueue(to="a")
    random.setstate(snapshot)
    assert job.enqueue(to="a").id != first.id
