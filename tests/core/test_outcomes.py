"""What a job raises or returns decides its outcome."""

import asyncio

import pytest

from joblane import BusinessError, Permanent, Retry, RetryAfter, Snooze

from support.jobs import raising


class Several(ExceptionGroup):
    pass


@pytest.mark.parametrize(
    ("errors", "policy", "outcome", "named", "delay"),
    [
        ([Permanent()], {}, "dead", Permanent, 0),
        ([Snooze(5), Snooze(60)], {}, "snoozed", type(None), 60),
        ([BusinessError("A")], {}, "finished", BusinessError, 0),
        ([RetryAfter(99), OSError()], {}, "retrying", RetryAfter, 99),
        ([KeyError()], {"never": KeyError}, "dead", KeyError, 0),
        ([OSError()], {"on": OSError}, "retrying", OSError, 10),
        ([OSError()], {"on": ExceptionGroup}, "retrying", OSError, 10),
        ([OSError(), KeyError()], {"on": OSError}, "dead", KeyError, 0),
        ([BusinessError("A"), Snooze(5), OSError()], {}, "retrying", OSError, 10),
        ([OSError(), ExceptionGroup("", [Permanent()])], {}, "dead", Permanent, 0),
        ([Several("", [OSError()])], {"never": Several}, "dead", OSError, 0),
    ],
    ids=range(11),
)
def test_the_gravest_error_of_a_group_decides(router, box, errors, policy, outcome, named, delay):
    async def part(error):
        raise error

    @router.job(retry=Retry(jitter=False, **policy))
    async def fan():
        async with asyncio.TaskGroup() as group:
            for error in errors:
                group.create_task(part(error))

    result = box.run(fan)
    assert (result.outcome, type(result.error), result.delay) == (outcome, named, delay)


def test_the_traceback_shows_the_other_errors_of_a_group(router, box, caplog):
    @router.job
    def fan():
        raise ExceptionGroup("both", [OSError("disk"), Permanent("declined")])

    box.run(fan)
    assert box.dead()[0].error == "Permanent: declined"
    assert "OSError: disk" in caplog.records[-1].exception


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        (KeyError(), "retrying"),
        (IndexError(), "dead"),
        (OSError(), "dead"),
        (RetryAfter(5), "retrying"),
        (Permanent("no"), "dead"),
        (BusinessError("FRAUD", "stolen card"), "finished"),
    ],
)
def test_what_a_job_raises_decides_its_outcome(router, box, error, outcome):
    job = router.job("Job", retry=Retry(on=LookupError, never=IndexError))(raising(error))
    assert box.run(job).outcome == outcome


def test_a_bad_output_is_not_retried(router, box):
    @router.job
    def count() -> int:
        return None

    result = box.run(count)
    result.assert_failed("bad output: Input should be a valid integer")
    assert result.outcome == "dead"
