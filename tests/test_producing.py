import asyncio
import dataclasses
import enum
import json
import math
import random
import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

import pytest
from botocore.stub import Stubber
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, SecretStr

from joblane import (
    ConfigurationError,
    EnqueueError,
    InvalidDataError,
    JobTooLargeError,
    Router,
    UnknownJobError,
)
from joblane.testing import Sandbox


class Size(enum.Enum):
    SMALL = 1


@dataclasses.dataclass
class Part:
    blob: bytes
    made: date


class Order(BaseModel, strict=True):
    order_id: uuid.UUID = Field(alias="orderId")
    blob: bytes
    card: SecretStr
    note: str = Field("", exclude=True)
    parts: list[Part]
    parent: "Order | None" = None


ORDER = Order(
    orderId=uuid.uuid4(),
    blob=b"\xff\x00",
    card=SecretStr("42"),
    note="x",
    parts=[Part(b"\x80", date.min)],
)


def greet(to: str, name: str = "there"):
    return f"{name} {to}"


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (Order, ORDER.model_copy(update={"parent": ORDER})),
        (Part, Part(b"\xfe", date(2026, 1, 2))),
        (datetime, datetime(2026, 1, 2, 3, 4, 5, 678, UTC)),
        (datetime, datetime(2026, 1, 2)),
        (timedelta, timedelta(days=1, microseconds=1)),
        (uuid.UUID, uuid.uuid4()),
        (Decimal, Decimal("0.10000000000000000000000000010")),
        (Size, Size.SMALL),
        (bytes, bytes(range(256))),
        (float, math.inf),
        (int, 10**30),
        (tuple[int, ...], (1, 2)),
        (dict[int, set[str]], {1: {"a"}}),
        (list[str] | None, ["\uffff\x00😀"]),
        (Any, {"a": [1.5, None]}),
    ],
)
def test_values_arrive_as_they_were_sent(router, box, kind, value):
    seen = []

    @router.job
    def take(value: kind):
        seen.append(value)

    take.enqueue(value)
    router.enqueue("take", {"value": value})
    box.drain()
    assert seen == [value, value] and repr(seen[0]).replace(
        "TzInfo(0)", "datetime.timezone.utc"
    ) == repr(value)


@settings(suppress_health_check=[HealthCheck.too_slow], max_examples=50)
@given(
    st.text(),
    st.binary(),
    st.floats(allow_nan=False),
    st.decimals(allow_nan=False, allow_infinity=False),
)
def test_any_text_bytes_and_numbers_survive(text, blob, real, exact):
    router = Router()

    @router.job
    def echo(text: str, blob: bytes, real: float, exact: Decimal):
        return text, blob, real, exact

    with Sandbox(router) as box:
        echo.enqueue(text, blob, real, exact)
        assert box.drain()[0].output == (text, blob, real, exact)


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


def test_a_value_that_would_arrive_as_another_type_is_refused(router, box):
    with pytest.raises(InvalidDataError, match="when: .*annotate"):
        router.job("Job")(lambda when: None).enqueue(when=datetime.now(UTC))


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
    assert (handles[0].id, box.enqueued()[0].headers) == ("k", {"a": 1})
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


def test_batches_are_packed_by_count_and_by_bytes(router, cloud):
    job = router.job(greet)
    job.enqueue_many({"to": "a"} for _ in range(25))
    job.enqueue_many({"to": "a" * 400_000} for _ in range(3))
    sizes = [len(call["Entries"]) for call in cloud.made("SendMessageBatch")]
    assert (sorted(sizes[:3]), sorted(sizes[3:])) == ([5, 10, 10], [1, 2])


def test_enqueue_many_sends_while_it_reads(router, box):
    def calls():
        for n in range(100):
            assert len(box.enqueued()) > n - 30
            yield {"to": "a"}

    assert len(router.job(greet).enqueue_many(calls())) == 100


def refusing(cloud, should_refuse, sender_fault=False):
    """Make SQS refuse some entries. Return the list of those that it accepts."""
    accepted = []

    def answer(params):
        result = {"Successful": [], "Failed": []}
        for entry in params["Entries"]:
            to = json.loads(entry["MessageBody"])["data"]["to"]
            refused = should_refuse(to)
            accepted.extend([] if refused else [to])
            failure = {"Code": "InternalError", "SenderFault": sender_fault}
            result["Failed" if refused else "Successful"].append({"Id": entry["Id"], **failure})
        return result

    cloud.answers["SendMessageBatch"] = answer
    return accepted


def test_failed_entries_are_retried_and_a_fifo_group_stays_in_order(router, cloud):
    flaky = {"a03", "b00", "c07"}
    accepted = refusing(cloud, lambda to: to in flaky and not flaky.remove(to))
    job, names = router.job(greet, queue="orders"), [f"{g}{n:02}" for n in range(20) for g in "abc"]
    router.enqueue_many(job.options(group=name[0]).prepare(name) for name in names)
    assert sorted(accepted, key=lambda name: name[0]) == sorted(names)


def test_the_error_accounts_for_every_job(router, cloud):
    accepted = refusing(cloud, lambda to: to == "a1", sender_fault=True)
    job = router.job(greet, queue="orders")
    jobs = [job.options(group=to[0], key=to).prepare(to) for to in ("a0", "a1", "b0", "a2")]
    with pytest.raises(EnqueueError, match="2 jobs were accepted and 3 were not") as raised:
        router.enqueue_many([*jobs, "not a job"])
    assert [handle.id for handle in raised.value.accepted] == sorted(accepted) == ["a0", "b0"]
    failed = [(each.position, each.job) for each in raised.value.failed]
    assert failed == [(1, jobs[1]), (3, jobs[3]), (4, None)]


def test_an_outage_or_a_broken_input_is_accounted_for(router, cloud):
    job = router.job(greet)
    with pytest.raises(EnqueueError, match="input then raised ZeroDivisionError") as raised:
        job.enqueue_many({"to": str(1 / n)} for n in (2, 1, 0))
    assert len(raised.value.accepted) == len(cloud.read("JOBLANE_QUEUE_DEFAULT")) == 2
    cloud.fail("SendMessageBatch", "InternalError")
    with pytest.raises(EnqueueError) as raised:
        job.enqueue_many([{"to": "a"}] * 3000)
    assert [each.position for each in raised.value.failed] == list(range(3000))
    with pytest.raises(EnqueueError):
        job.enqueue(to="a")


@dataclasses.dataclass
class LabelledPart(Part):
    label: str


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (str | bytes, b"hi"),
        (Part, LabelledPart(b"", date.min, "a")),
        (dict, {1: 2}),
        (str | date, date.min),
    ],
)
def test_a_value_that_its_annotation_cannot_restore_is_refused(router, box, kind, value):
    @router.job
    def take(value: kind): ...

    with pytest.raises(InvalidDataError, match="would arrive as another type"):
        take.enqueue(value)


def test_a_fifo_group_does_not_go_on_past_an_invalid_item(router, box):
    with pytest.raises(EnqueueError, match="1 jobs were accepted and 2 were not"):
        router.job(greet, queue="orders").enqueue_many({"to": to} for to in ("a", 1, "b"))


def test_ids_do_not_come_from_state_that_a_snapshot_would_clone(router, box):
    job, snapshot = router.job(greet), random.getstate()
    first = job.enqueue(to="a")
    random.setstate(snapshot)
    assert job.enqueue(to="a").id != first.id
