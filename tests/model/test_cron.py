from datetime import UTC, datetime
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim, CronSimError
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from joblane import Schedule
from joblane.model.schedule import Timetable


def ticks(cron, start, count, timezone="UTC"):
    table, moment, found = (
        Timetable(Schedule(cron=cron, timezone=timezone), 1),
        start.timestamp(),
        [],
    )
    while len(found) < count and (moment := table.next_after(moment)):
        found.append(datetime.fromtimestamp(moment, ZoneInfo(timezone)))
    return found


def field(low, high, names=()):
    number = st.integers(low, high)
    span = st.lists(number, min_size=2, max_size=2, unique=True).map(lambda n: f"{min(n)}-{max(n)}")
    step = st.integers(1, high)
    part = st.one_of(
        number.map(str), span, st.builds("{}/{}".format, span, step), *map(st.just, names)
    )
    return st.one_of(
        st.just("*"), st.lists(part, min_size=1, max_size=3).map(",".join), step.map("*/{}".format)
    )


@settings(max_examples=400)
@given(
    st.tuples(
        field(0, 59),
        field(0, 23),
        field(1, 31),
        field(1, 12, ["jan", "DEC"]),
        field(0, 7, ["Mon-Fri", "SUN"]),
    ),
    st.datetimes(datetime(2024, 1, 1), datetime(2040, 1, 1), timezones=st.just(UTC)),
)
def test_translation_fires_when_an_independent_library_does(fields, start):
    days = fields[2], fields[4]
    assume("*" in days or not any(day.startswith("*") for day in days))
    expression = " ".join(fields)
    try:
        expected = list(islice(CronSim(expression, start), 15))
    except CronSimError:
        assume(False)
    translated = Timetable(Schedule(cron=expression), 1).expressions
    assert sorted({tick for each in translated for tick in ticks(each, start, 15)})[:15] == expected


@pytest.mark.parametrize(
    ("schedule", "expressions"),
    [
        (Schedule(cron="*/15 9-17 * * 1-5"), ["cron(0/15 9-17 ? * MON-FRI *)"]),
        (Schedule(cron="0 0 * * 0"), ["cron(0 0 ? * SUN *)"]),
        (Schedule(cron="0 0 1 * 7"), ["cron(0 0 1 * ? *)", "cron(0 0 ? * SUN *)"]),
        (Schedule(cron=" @daily "), ["cron(0 0 * * ? *)"]),
        (Schedule(cron="cron(0 8 ? * 3#2 *)"), ["cron(0 8 ? * 3#2 *)"]),
        (Schedule(every=3600), ["rate(1 hour)"]),
        (Schedule(every=5400), ["rate(90 minutes)"]),
    ],
)
def test_what_scheduler_is_given(schedule, expressions):
    assert list(Timetable(schedule, 1).expressions) == expressions


@pytest.mark.parametrize(
    ("days", "first"),
    [
        ("L * ?", 31),
        ("LW * ?", 29),
        ("2W * ?", 1),
        ("31W * ?", 29),
        ("? * 3#2", 12),
        ("? * 6L", 29),
        ("? * SAT-MON", 2),
    ],
)
def test_schedulers_own_day_rules(days, first):
    assert ticks(f"cron(0 8 {days} *)", datetime(2026, 5, 1, tzinfo=UTC), 1)[0].day == first


def test_a_time_that_a_clock_change_skips_is_skipped_and_a_repeated_one_fires_once():
    zone = "America/Los_Angeles"
    spring = ticks("30 2 * * *", datetime(2026, 3, 7, tzinfo=UTC), 2, zone)
    assert [tick.day for tick in spring] == [7, 9]
    autumn = ticks("30 1 * * *", datetime(2026, 11, 1, tzinfo=UTC), 2, zone)
    assert [(tick.day, tick.fold) for tick in autumn] == [(1, 0), (2, 0)]


def test_a_rate_of_one_takes_either_spelling_of_its_unit(router):
    router.job("Job", schedule=Schedule(cron="rate(1 minutes)"))(lambda: None)
    assert router.registry.jobs["Job"].timetables[0].expressions == ("rate(1 minute)",)
