import asyncio
import threading
import uuid
from typing import Literal

import pytest
from aws_lambda_powertools.metrics.functions import is_metrics_disabled
from aws_lambda_powertools.metrics.provider.cloudwatch_emf.cloudwatch import (
    AmazonCloudWatchEMFProvider,
)
from pydantic import BaseModel, field_validator

from joblane import Context, InvalidDataError, Queue, Router
from joblane.testing import Sandbox

from support.events import failures, json_lines, record

SECRET = "hunter2"


def test_one_metrics_record_for_each_job_name_holds_counts_times_and_ids(router, capsys):
    router.job("Divide")(lambda n: 1 / n)
    failures(router, *[record("Divide", {"n": n}, id=f"m{n}") for n in range(3)], record("Nope"))
    lines = json_lines(capsys.readouterr().out)
    divide, unknown = [line for line in lines if "_aws" in line]
    assert (divide["job"], divide["Finished"], divide["Retrying"]) == ("Divide", 2, 1)
    assert divide["job_ids"] == {"retrying": ["m0"], "finished": ["m1", "m2"]}
    assert len(divide["Duration"]) == 3
    assert len(divide["QueueWait"]) == 3
    assert divide["_aws"]["CloudWatchMetrics"][0]["Dimensions"] == [["job"]]
    assert unknown["job"] == "(unknown)"
    [failure] = [line for line in lines if line.get("job_id") == "m0"]
    assert failure["exception_name"] == "ZeroDivisionError"
    assert "1 / n" in failure["exception"]


def test_a_large_batch_keeps_within_a_hundred_values_a_metric(router, capsys):
    router.job("Job")(lambda: None)
    failures(router, *[record("Job") for _ in range(250)])
    assert [len(line["Duration"]) for line in json_lines(capsys.readouterr().out)] == [100, 100, 50]


def test_with_metrics_off_ids_are_still_logged(capsys):
    router = Router(metrics=False)
    router.job("Job")(lambda: None)
    failures(router, record("Job", id="m"))
    [line] = json_lines(capsys.readouterr().out)
    assert "_aws" not in line
    assert line["job_ids"] == {"finished": ["m"]}


def test_concurrent_jobs_do_not_mix_their_log_fields(capsys):
    router, barrier = Router([Queue("default", concurrency=8)]), threading.Barrier(4)

    @router.job
    def plain(ctx: Context, me: str):
        barrier.wait(10)
        ctx.logger.info("hello", extra={"me": me})

    @router.job
    async def awaited(ctx: Context, me: str):
        await asyncio.sleep(0.01)
        ctx.logger.info("hello", me=me)

    names = [(job, f"{job}-{n}") for job in ("plain", "awaited") for n in range(4)]
    assert failures(router, *[record(job, {"me": me}, id=me) for job, me in names]) == []
    lines = [line for line in json_lines(capsys.readouterr().out) if "me" in line]
    assert {(e["job"], e["job_id"], e["me"], e["attempt"]) for e in lines} == {
        (job, me, me, 1) for job, me in names
    }


class Login(BaseModel, extra="forbid"):
    kind: Literal["a"] = "a"
    token: uuid.UUID | None = None
    scores: dict[str, int] = {}
    name: str = ""

    @field_validator("name")
    @classmethod
    def known(cls, name):
        raise ValueError(f"unknown {name}")


@pytest.mark.parametrize(
    "login",
    [
        SECRET,
        {"kind": SECRET},
        {"token": SECRET},
        {"scores": {SECRET: "x"}},
        {"name": SECRET},
        {SECRET: 1},
    ],
)
def test_job_data_reaches_no_log_error_or_reason(router, capsys, login):
    @router.job
    def typed(login: Login): ...

    @router.job
    def inside(login):
        try:
            Login.model_validate(login)
        except ValueError as error:
            raise RuntimeError("refused") from error

    batch = [record(job, {"login": login}) for job in ("typed", "inside")]
    failures(router, *batch, record("", body=f"{{{SECRET}"))
    with Sandbox(router) as box:
        failures(router, *batch)
        said = [letter.error for letter in box.dead()]
    for refuse in (
        lambda: typed.enqueue(login=login),
        lambda: router.handler({"job": "typed", "data": {"login": login}}),
    ):
        with pytest.raises(InvalidDataError) as raised:
            refuse()
        said.append(str(raised.getrepr(style="native")).replace("SECRET", ""))
    assert "login" in said[0]
    assert SECRET not in "".join([*said, *capsys.readouterr()])


def test_an_extra_field_may_have_a_name_that_logging_keeps(router, box, caplog):
    job = router.job("Job")(lambda ctx: ctx.logger.error("x", extra={"filename": "a"}, name="b"))
    box.run(job).assert_completed(None)
    assert (caplog.records[0].filename_, caplog.records[0].name_) == ("a", "b")


def test_a_metrics_record_is_what_powertools_would_write(router, capsys, monkeypatch):
    monkeypatch.setenv("POWERTOOLS_SERVICE_NAME", "shop")
    router.job("Job")(lambda: None)
    failures(router, record("Job", id="m"))
    [ours] = json_lines(capsys.readouterr().out)
    provider = AmazonCloudWatchEMFProvider(namespace="Joblane")
    provider.set_timestamp(ours["_aws"]["Timestamp"])
    units = {"Finished": "Count", "NetFailures": "None"}
    units |= dict.fromkeys(("Duration", "QueueWait"), "Milliseconds")
    metrics = {name: {"Unit": unit, "Value": ours[name]} for name, unit in units.items()}
    dimensions, ids = {"service": "shop", "job": "Job"}, {"job_ids": {"finished": ["m"]}}
    assert ours == provider.serialize_metric_set(metrics, dimensions, ids)


@pytest.mark.parametrize("dev", [None, "true"])
@pytest.mark.parametrize("disabled", [None, "1", "False"])
def test_metrics_are_off_when_powertools_own_would_be(router, capsys, monkeypatch, dev, disabled):
    for name, value in (("POWERTOOLS_DEV", dev), ("POWERTOOLS_METRICS_DISABLED", disabled)):
        if value:
            monkeypatch.setenv(name, value)
    router.job("Job")(lambda: None)
    failures(router, record("Job"))
    assert ("_aws" not in capsys.readouterr().out) == is_metrics_disabled()
