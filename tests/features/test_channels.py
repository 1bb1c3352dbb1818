import asyncio
import threading

from joblane import Context, Retry
from joblane.worker import SqsSource, Worker

from support.events import poll


def test_events_and_results_are_separate_resumable_streams(router, box):
    @router.job(retry=Retry(attempts=2))
    def job(ctx: Context, fails: bool) -> int:
        ctx.emit({"half": True})
        return 1 // (not fails)

    channel, began = router.channel("a"), box.now
    good = job.options(channel=channel, headers={"h": 1}).enqueue(fails=False)
    job.options(channel="a").enqueue(fails=True)
    job.options(channel="b").enqueue(fails=False)
    box.advance(60)
    events = list(channel.events(timeout=0))
    assert [each.kind for each in events] == [
        *("taken", "progress", "finished"),
        *("taken", "progress", "retrying", "taken", "progress", "dead"),
    ]
    assert events[1][:7] == ("progress", "job", good.id, 1, {"h": 1}, {"half": True}, began)
    assert list(channel.events(events[2].cursor, timeout=0)) == events[3:]

    async def results():
        return [each.data async for each in channel.aresults(timeout=5)]

    finished, dead = asyncio.run(results())
    assert finished == {"output": 1}
    assert dead["error"] == "ZeroDivisionError"
    box.advance(8 * 86_400)
    job.options(channel="a").enqueue(fails=False)
    assert len(list(channel.events(timeout=1))) == 3


def test_a_reader_misses_nothing_while_many_write(router, monkeypatch, tmp_path):
    monkeypatch.setenv("JOBLANE_LOCAL", str(tmp_path / "db"))
    job = router.job("Job")(lambda ctx: [ctx.emit(n) for n in range(5)] and None)
    handles, seen = job.options(channel="c").enqueue_many([{}] * 60), {}
    with Worker(router, [SqsSource()], 10, handle_signals=False):
        for count, event in enumerate(router.channel("c").events(timeout=20), 1):
            seen.setdefault(event.id, []).append(
                event.data if event.kind == "progress" else event.kind
            )
            if count == 60 * 7:
                break
    assert seen == {handle.id: ["taken", 0, 1, 2, 3, 4, "finished"] for handle in handles}


def test_a_slow_writer_is_not_passed_over(router, cloud):
    stalled, release = threading.Event(), threading.Event()

    def stall_once(put):
        first_event = (
            put["Item"]["pk"]["S"] == "channel#events#c" and int(put["Item"]["sk"]["S"]) == 1
        )
        if first_event and not stalled.is_set():
            stalled.set()
            release.wait(20)

    job, channel = router.job("Job")(lambda: None), router.channel("c")
    slow = job.options(channel=channel).enqueue()
    cloud.answers["PutItem"] = stall_once
    writer = threading.Thread(target=poll, args=[router])
    writer.start()
    stalled.wait(20)
    job.options(channel=channel).enqueue()
    with router.using():  # As another process, which does not share this one's writer.
        poll(router)
    *_, last = early = list(channel.events(timeout=0))
    release.set()
    writer.join()
    late = list(channel.events(last.cursor, timeout=0))
    assert len(early) == 2
    assert [(e.id, e.kind) for e in late] == [
        (slow.id, "taken"),
        (slow.id, "finished"),
    ]


def test_failing_to_write_an_event_never_fails_the_job(router, cloud):
    router.job("Job")(lambda ctx: ctx.emit(object())).options(channel="c").enqueue()
    cloud.fail("UpdateItem", "AccessDeniedException")
    assert poll(router) == (1, 0)
