import json
from datetime import UTC, datetime, timedelta

import boto3
import pytest

from joblane import InvalidDataError

from support.events import failures, record


@pytest.mark.parametrize("delay", [1, 900, 901, timedelta(days=365)])
def test_a_delayed_job_is_never_early(router, box, delay):
    wait = delay if isinstance(delay, timedelta) else timedelta(seconds=delay)
    job = router.job("Job")(lambda: None)
    job.options(delay=delay).enqueue()
    job.options(at=box.now + wait).enqueue()
    assert box.advance(wait - timedelta(seconds=0.1)) == []
    assert len(box.advance(0.2)) == 2


@pytest.mark.parametrize(
    ("queue", "options", "reason"),
    [
        ("default", {"at": datetime(2030, 1, 1)}, "time zone"),
        ("default", {"delay": -1}, "from 0 to"),
        ("default", {"delay": 1, "at": datetime.now(UTC)}, "not both"),
        ("default", {"dealy": 1}, "Did you mean 'delay'"),
        ("orders", {"delay": 1}, "FIFO queue 'orders' cannot delay"),
    ],
)
def test_an_impossible_delay_is_refused(router, box, queue, options, reason):
    with pytest.raises(InvalidDataError, match=reason):
        router.job("Job", queue=queue)(lambda: None).options(**options).enqueue()


def test_a_long_delay_is_a_schedule_that_deletes_itself(router, cloud, monkeypatch):
    monkeypatch.setenv("JOBLANE_SCHEDULER_ROLE", "arn:aws:iam::123456789012:role/scheduler")
    at = datetime.now(UTC) + timedelta(days=30)
    router.job("Job")(lambda: None).options(at=at).enqueue()
    [schedule] = cloud.made("CreateSchedule")
    fires = datetime.fromisoformat(schedule["ScheduleExpression"][3:-1] + "Z")
    assert at <= fires < at + timedelta(seconds=30)
    assert schedule["ActionAfterCompletion"] == "DELETE"
    assert len(boto3.client("scheduler").list_schedules()["Schedules"]) == 1
    assert cloud.made("SendMessageBatch") == []


def test_without_scheduler_sqs_relays_the_job_until_it_is_due(router, cloud):
    ran = []
    router.job("Job")(lambda: ran.append(1)).options(delay=7200, key="k").enqueue()
    [first] = cloud.made("SendMessageBatch")[0]["Entries"]
    assert failures(router, record("", body=first["MessageBody"])) == []
    [second] = cloud.made("SendMessageBatch")[1]["Entries"]
    assert first["DelaySeconds"] == 900
    assert second["DelaySeconds"] == 900
    assert ran == []
    sent, relayed = (json.loads(entry["MessageBody"]) for entry in (first, second))
    assert relayed["id"] == "k"
    assert 0 <= relayed["due"] - sent["due"] < 1
