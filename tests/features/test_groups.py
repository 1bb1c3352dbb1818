import logging

import pytest

from joblane import Context, InvalidDataError, Permanent

from support.events import poll
from support.jobs import finished
from support.projects import example


@pytest.fixture
def callback(router):
    @router.job("Done")
    def done(done: int, dead: int, label: str = ""):
        return label, done, dead

    return done


@pytest.mark.parametrize("size", [0, 1, 64, 65, 4097])
def test_a_group_calls_back_once_with_its_counts(router, box, callback, size, caplog):
    caplog.set_level(logging.CRITICAL)

    @router.job
    def member(n: int):
        if n % 50 == 1:
            raise Permanent("no")

    box.deliver_twice = True
    group = router.group(map(member.prepare, range(size)), then=callback, data={"label": "x"})
    assert group.progress() == (size, 0, 0)
    dead = len(range(1, size, 50))
    assert [out for name, out in finished(box.drain()) if name == "Done"] == [
        ("x", size - dead, dead)
    ]
    assert group.progress() == (size, size - dead, dead)


def test_a_group_waits_for_its_members_chains_and_not_for_duplicates(router, box, double, callback):
    once = router.job("Once", once=True)(lambda: None).options(key="k")
    chained = double.options(then=double.options(delay=60))
    router.group([once.prepare(), once.prepare(), chained.prepare(n=1)], then=callback)
    assert "Done" not in dict(finished(box.drain()))
    assert dict(finished(box.advance(60)))["Done"] == ("", 3, 0)


def test_a_job_that_starts_a_group_twice_under_one_key_gets_one_callback(
    router, box, double, callback
):
    @router.job
    def fan_out(ctx: Context):
        router.group((double.prepare(n=n) for n in range(3)), then=callback, key=ctx.id)

    box.kill(fan_out)
    fan_out.enqueue()
    assert [out for name, out in finished(box.advance(3600)) if name == "Done"] == [("", 3, 0)]


def test_a_group_is_checked_before_anything_is_sent(router, box, double):
    with pytest.raises(InvalidDataError, match="n: Field required"):
        router.group([double.prepare(n=1)], then=double)
    assert box.enqueued() == []


def test_groups_work_on_dynamodb(router, cloud, double, callback):
    group = router.group((double.prepare(n=n) for n in range(3)), then=callback)
    assert poll(router) == (3, 0)
    assert poll(router) == (1, 0)
    assert group.progress() == (3, 3, 0)


@pytest.mark.slow
def test_follow_shows_the_shops_group_of_ten_thousand_as_a_bar(tmp_path):
    project = example(tmp_path)
    with project.running("-m", "joblane", "dev"):
        said = project.cli("enqueue", "ReindexCatalogue", "--follow").stdout
        project.logged("index published  done=10000  dead=0")
        bad = '{"to": "a@blocked.example"}'
        assert (
            "blocked"
            in project.cli("enqueue", "SendWelcomeEmail", "--data", bad, "--follow", code=1).stdout
        )
    assert "━ 10000/10000" in said
    assert "finished  PublishIndex" in said


def test_fifo_deduplication_does_not_swallow_a_member(router, box, callback):
    member = router.job("Member", queue="orders")(lambda: None).options(key="k")
    member.enqueue()
    router.group([member.prepare()], then=callback)
    assert dict(finished(box.drain()))["Done"] == ("", 1, 0)


@pytest.mark.parametrize("size", [0, 2])
def test_a_group_forgets_its_callbacks_data_once_it_is_sent(router, box, size):
    member, after = router.job("Member")(lambda: None), router.job("After")(lambda email: email)
    then = after.options(headers={"token": "hunter2"})
    group = router.group([member.prepare() for _ in range(size)], then=then, data={"email": "a@b"})
    box.drain()[-1].assert_completed("a@b")
    stored = router.system.store.get((f"group#{group.id}", "record")).value
    assert stored.keys() == {"size", "called"}
