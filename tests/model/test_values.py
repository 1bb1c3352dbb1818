"""A value arrives as it was sent, or is refused when it is sent."""

import dataclasses
import json
import uuid
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import StrEnum
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import pydantic.types
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    SecretStr,
    create_model,
    field_serializer,
    field_validator,
)

from joblane import (
    BusinessError,
    Context,
    Data,
    EventBridge,
    Header,
    InvalidDataError,
    InvalidOutputError,
    Limit,
    Permanent,
    Queue,
    Router,
    Snooze,
)
from joblane.admin.dead import Letter
from joblane.testing import Sandbox

from support.events import record

Cents = Annotated[int, AfterValidator(lambda euros: euros * 100)]
DIGITS = "1.234567890123456789012"


class Patch(BaseModel):
    name: str | None = None
    email: str | None = None
    id: uuid.UUID = Field(default_factory=uuid.uuid4)


class Price(BaseModel):
    cents: Cents


class Visit(BaseModel):
    at: datetime

    @field_serializer("at")
    def day(self, at):
        return at.strftime("%Y-%m-%d")


class Loose(BaseModel):
    model_config = ConfigDict(extra="allow")


class Tags(BaseModel):
    tags: list[str]

    @field_validator("tags", mode="before")
    @classmethod
    def split(cls, text):
        return text.split(",")


class Counted(BaseModel):
    _seen: int = PrivateAttr(0)

    def seen(self):
        self._seen += 1
        return self


class Aliased(BaseModel):
    first: int = Field(alias="firstName", serialization_alias="other")
    amount: Decimal = 0


class Sparse(BaseModel):
    name: str = None
    age: int = None
    id: uuid.UUID = Field(default_factory=uuid.uuid4)


SPARSE = [Sparse(age=1)]


class Login(BaseModel):
    token: SecretStr


@dataclasses.dataclass
class Line:
    amount: Decimal
    weight: float = 0


class Colour(StrEnum):
    RED = "red"


def echo(router, annotation, **options):
    def job(value):
        return value

    job.__annotations__ = {"value": annotation, "return": annotation}
    return router.job("Echo", **options)(job)


def set_fields(value):
    return [each.model_dump(exclude_unset=True) for each in value]


def test_a_partial_update_keeps_its_unset_fields_and_its_generated_ones(router, box):
    sent = [Patch(name="Kim"), Patch(email=None), Patch()]
    handle = echo(router, list[Patch], track=True).enqueue(value=sent)
    arrived = box.drain()[0].output
    assert set_fields(arrived) == [{"name": "Kim"}, {"email": None}, {}]
    assert arrived == sent
    assert set_fields(handle.result(0)) == set_fields(sent)


def test_unset_fields_survive_chains_snoozes_groups_and_headers(router, box):
    seen = []

    @router.job
    def make() -> Patch:
        return Patch(name="Kim")

    @router.job
    def whole(ctx: Context, patch: Annotated[Patch, Data()]):
        seen.append(patch)
        if not ctx.state:
            raise Snooze(state=1)

    @router.job
    def keyed(patch: Patch, other: Annotated[Patch | None, Header()] = None):
        seen.extend(filter(None, (patch, other)))
        raise BusinessError("NO")

    make.options(then=whole).enqueue()
    keyed.options(on_error={"NO": keyed}).enqueue(Patch(name="Kim"), Patch(name="Kim"))
    router.group([make.prepare()], then=keyed, data={"patch": Patch(name="Kim")})
    box.drain()
    assert set_fields(seen) == [{"name": "Kim"}] * 7


@pytest.mark.parametrize(
    ("annotation", "value", "text"),
    [
        (Price, Price(cents=5), "value.cents: would arrive with another value.*as a dict"),
        (list[Price], [Price(cents=5)], "value.0.cents"),
        (Visit, Visit(at=datetime(2026, 1, 2, 3, 4)), "value.at: would arrive"),
        (Loose, Loose(when=date(2026, 1, 1)), "value: has extra fields.*declare"),
        (Tags, Tags(tags="a,b"), "value: a validator raised AttributeError.*as a dict"),
        (Counted, Counted().seen(), "value._seen: is private"),
        (Any, {1: "a"}, "value: cannot travel"),
        (dict[str, Any], {"pair": (1, 2)}, "value: cannot travel"),
        (Any, Colour.RED, "value: would arrive as another type"),
        (list[int] | tuple[int, ...], (1, 2), "value: would arrive as another type"),
        (time, time(9, tzinfo=ZoneInfo("Europe/Berlin")), "value: would arrive with another"),
        (dict[str, Any], {"day": date.min}, "Object of type date"),
    ],
    ids=range(12),
)
def test_what_would_change_is_refused_with_its_field(router, box, annotation, value, text):
    with pytest.raises(InvalidDataError, match=text):
        echo(router, annotation).enqueue(value=value)


@pytest.mark.parametrize(
    ("annotation", "value", "arrives"),
    [
        (Price, {"cents": 5}, Price(cents=5)),
        (Cents, 5, 500),
        (Tags, {"tags": "a,b"}, Tags(tags="a,b")),
        (Loose, Loose(more=[1]), Loose(more=[1])),
        (Aliased, Aliased(firstName=1), Aliased(firstName=1)),
        (Sequence[int], (1, 2), [1, 2]),
        (Counted, Counted(), Counted()),
        (list[Sparse], SPARSE, SPARSE),
        (list[Decimal], map(Decimal, "12"), [1, 2]),
    ],
    ids=range(9),
)
def test_what_is_validated_once_arrives(router, box, annotation, value, arrives):
    got = []

    def job(value):
        got.append(value)

    job.__annotations__ = {"value": annotation}
    router.job(job).enqueue(value=value)
    box.drain()
    assert got == [arrives]


def test_secrets_are_refused_if_pydantic_moves_the_name_that_reveals_them(monkeypatch, router, box):
    monkeypatch.setattr(pydantic.types._serialize_secret_field, "__name__", "moved")
    with pytest.raises(InvalidDataError, match="value.token: would arrive with another value"):
        echo(router, Login).enqueue(value=Login(token="hunter2"))


def test_a_secret_for_another_programs_job_is_refused(router, box):
    with pytest.raises(InvalidDataError, match="get_secret_value"):
        router.enqueue("Elsewhere", {"login": Login(token="hunter2")}, queue="default")


ZONES = st.sampled_from([None, UTC, timezone(timedelta(hours=5, minutes=30))])
LEAVES = st.sampled_from(
    [
        (int, st.integers()),
        (str, st.text(max_size=5)),
        (bytes, st.binary(max_size=5)),
        (float, st.floats(allow_nan=False)),
        (Decimal, st.decimals(allow_nan=False, allow_infinity=False)),
        (datetime, st.datetimes(timezones=ZONES)),
        (uuid.UUID, st.uuids()),
        (Colour, st.just(Colour.RED)),
        (SecretStr, st.text(max_size=5).map(SecretStr)),
        (set[int], st.sets(st.integers(), max_size=3)),
    ]
)


def containers(inner):
    def model(fields):
        kind = create_model("Made", **{n: (each[0] | None, None) for n, each in fields.items()})
        some = st.fixed_dictionaries({}, optional={n: each[1] for n, each in fields.items()})
        return kind, some.map(lambda values: kind(**values))

    return st.one_of(
        st.dictionaries(st.sampled_from("abc"), inner, min_size=1).map(model),
        inner.map(lambda t: (list[t[0]], st.lists(t[1], max_size=3))),
        inner.map(lambda t: (dict[int, t[0]], st.dictionaries(st.integers(), t[1], max_size=2))),
        inner.map(lambda t: (tuple[t[0], int], st.tuples(t[1], st.integers()))),
    )


@settings(max_examples=80)
@given(st.recursive(LEAVES, containers, max_leaves=5), st.data())
def test_generated_models_come_back_whole_as_data_and_as_output(typed, data):
    annotation, sent = typed[0], data.draw(typed[1])
    router, adapter = Router(), pydantic.TypeAdapter(annotation)
    with Sandbox(router):
        back = echo(router, annotation, track=True).enqueue(value=sent).result(1)
    assert back == sent
    dumped = [adapter.dump_python(each, exclude_unset=True) for each in (back, sent)]
    assert dumped[0] == dumped[1]


@pytest.mark.parametrize(
    "body",
    [
        '{"job": "Pay", "data": %s}',
        "%s",
        '{"source": "bank", "detail-type": "Paid", "detail": %s}',
    ],
    ids=["ours", "plain", "eventbridge"],
)
def test_a_json_number_reaches_a_decimal_with_all_its_digits_after_a_snooze_too(body):
    router = Router([Queue("default", default_job="Pay")])

    @router.job("Pay", on=EventBridge("bank"))
    def pay(ctx: Context, total: Decimal | None, lines: list[Line], note: Any):
        if not ctx.state:
            raise Snooze(state=1)
        return [str(total), str(lines[0].amount), lines[0].weight, note]

    data = f'{{"total": {DIGITS}, "lines": [{{"amount": 9.50, "weight": 0.10}}], "note": 1.5}}'
    with Sandbox(router) as box:
        box.send(body % data)
        assert box.drain()[-1].output == [DIGITS, "9.50", 0.1, 1.5]


def test_a_redrive_keeps_the_digits_of_a_number():
    body = f'{{"job": "Pay", "runs": 3, "data": {{"total": {DIGITS}}}}}'
    system = Router().system
    letter = Letter.of(system, Queue("default"), record("", body=body))
    assert DIGITS in letter.revived(system, Queue("default"), "sweep", "seed").outgoing.body


def test_an_output_with_no_annotation_travels_by_its_successors(router, box):
    @router.job
    def use(token: SecretStr):
        return token.get_secret_value()

    router.job("Login")(lambda: Login(token="hunter2")).options(then=use).enqueue()
    box.drain()[-1].assert_completed("hunter2")


@pytest.mark.parametrize("chained", [False, True])
@pytest.mark.parametrize(
    "output",
    [lambda: {"text": "cut \ud83d"}, lambda: {"text": map(int, [None])}],
    ids=["surrogate", "lazy"],
)
def test_an_output_that_cannot_travel_is_a_dead_letter_after_one_run(router, box, output, chained):
    after = router.job("After")(lambda text: None)
    job = router.job("Job", track=not chained)(output)
    job.options(then=after if chained else None).enqueue()
    [result] = box.advance(86_400)
    result.assert_failed(InvalidOutputError)


def test_a_tracked_output_is_not_validated_into_another_value(router, box):
    @router.job(track=True)
    def quote() -> Price:
        return Price(cents=5)

    box.run(quote).assert_failed(InvalidOutputError, "output.cents")


@pytest.mark.parametrize(
    ("link", "reason"),
    [
        ({"delay": "soon"}, "'then.delay'"),
        ({"headers": [1]}, "'then.headers'"),
        ({"then": {"job": "Job"}}, "'then.then.id'"),
        ({"job": "Elsewhere", "queue": "gone"}, "No queue is named 'gone'"),
    ],
)
def test_a_malformed_successor_is_a_dead_letter_and_nothing_runs(router, box, link, reason):
    ran = []
    router.job("Job")(lambda: ran.append(1))
    box.send({"job": "Job", "then": {"job": "Job", "id": "2", "queue": "default"} | link})
    box.advance(86_400)
    assert reason in box.dead()[0].error
    assert not ran


def test_data_that_is_not_an_object_is_refused(router, box):
    @router.job("Purge")
    def purge(dry_run: Annotated[bool, Data("dry")] = False): ...

    with pytest.raises(InvalidDataError, match="it is a str, not an object"):
        router.enqueue("Purge", '{"dry": true}')
    with pytest.raises(InvalidDataError, match="a list with each job's data"):
        router.enqueue_many("Purge", {"dry": True})
    box.send({"job": "Purge", "data": '{"dry": true}'})
    assert [result.outcome for result in box.drain()] == ["dead"]


def test_sizes_are_bytes_of_utf_8(cloud):
    router, text = Router([Queue("default")]), "ж" * 170_000

    @router.job(track=True)
    def russian() -> str:
        return text

    router.handler({"job": "russian", "id": "r"})
    assert router.handle("r").result(0) == text


@pytest.mark.parametrize(
    ("state", "outcome"),
    [("ж" * 170_000, "snoozed"), ({1: 2}, "dead"), ((1,), "dead")],
    ids=range(3),
)
def test_a_snoozes_state_is_kept_whole_or_refused(router, box, state, outcome):
    @router.job
    def job():
        raise Snooze(60, state)

    assert box.run(job).outcome == outcome


@pytest.mark.parametrize(
    ("annotation", "values", "started"),
    [
        (int | str, [1, "1"], 2),
        (str | None, [None, "None"], 2),
        (SecretStr, ["a", "b"], 2),
        (Decimal, ["1.5", "1.50"], 1),
        (dict[str, int], [{"a": 1, "b": 2}, {"b": 2, "a": 1}], 1),
        (datetime, ["2027-01-01T01:00+01:00", "2027-01-01T00:00Z"], 1),
    ],
    ids=range(6),
)
def test_a_limit_tells_values_apart_by_value(router, box, annotation, values, started):
    job = echo(router, annotation, limit=Limit(rate=1, per=60, by="value"))
    job.enqueue_many({"value": value} for value in values)
    assert [result.outcome for result in box.drain()].count("finished") == started


@pytest.mark.parametrize(
    "wrap",
    [Permanent, lambda e: Permanent(f"bad: {e}"), lambda e: ValueError(e.errors()), lambda e: e],
    ids=range(4),
)
def test_a_validation_errors_input_stays_out_of_logs_and_letters(router, box, caplog, wrap):
    @router.job
    def job(ctx: Context):
        ctx.attempts_left = 0
        try:
            pydantic.TypeAdapter(dict[int, int]).validate_python(dict([ctx.data["pair"]]))
        except pydantic.ValidationError as error:
            raise wrap(error) from None

    box.send({"job": "job", "data": {"pair": [4111_1111, "hunter2"]}})
    box.drain()
    said = box.dead()[0].error + json.dumps([vars(each) for each in caplog.records], default=str)
    assert "valid integer" in said
    assert "hunter2" not in said
    assert "41111111" not in said


def test_a_refusal_names_a_position_and_not_a_key(router, box):
    with pytest.raises(InvalidDataError, match=r"value\.\*\.1: Input should"):
        echo(router, dict[int, list[int]]).enqueue(value={4111_1111: [1, "x"]})
