"""Each kind of value, from `enqueue` to the job."""

import dataclasses
import enum
import math
import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, SecretStr

from joblane import InvalidDataError, Router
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
    assert seen == [value, value]
    assert repr(seen[0]).replace("TzInfo(0)", "datetime.timezone.utc") == repr(value)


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


def test_a_value_that_would_arrive_as_another_type_is_refused(router, box):
    with pytest.raises(InvalidDataError, match="when: .*annotate"):
        router.job("Job")(lambda when: None).enqueue(when=datetime.now(UTC))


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
