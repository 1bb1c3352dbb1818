from datetime import date
from typing import Annotated

from joblane import Data, Header, InvalidDataError

from support.jobs import Report, outcomes


def test_inputs_come_from_data_headers_or_the_first_that_is_present(router, box):
    @router.job
    def job(
        tenant: Annotated[int, Header("x-tenant")],
        user: Annotated[str, Data("user_id"), Header()] = "nobody",
    ):
        return tenant, user

    box.run(job, {"user_id": "a"}, headers={"x-tenant": "1", "user": "b"}).assert_completed(
        (1, "a")
    )
    box.run(job, headers={"x-tenant": 1, "user": "b"}).assert_completed((1, "b"))
    box.run(job, headers={"x-tenant": 1}).assert_completed((1, "nobody"))
    box.run(job, {"tenant": 1}).assert_failed(
        InvalidDataError, "tenant: missing from header 'x-tenant'"
    )
    job.enqueue(tenant=2, user="c")
    job.options(headers={"x-tenant": 3}).enqueue()
    assert [(each.data, each.headers) for each in box.enqueued()] == [
        ({"user_id": "c"}, {"x-tenant": 2}),
        ({}, {"x-tenant": 3}),
    ]


def test_a_parameter_can_take_the_whole_of_data(router, box):
    @router.job
    def total(numbers: Annotated[list[int], Data()]) -> Report:
        return {"day": date.min} if numbers else {}

    total.enqueue([1, 2])
    assert box.enqueued()[0].data == [1, 2]
    assert outcomes(box.drain()) == ["finished"]
    box.run(total, []).assert_failed("output.day: Field required")
