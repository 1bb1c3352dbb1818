"""One job of each kind that the `cost` and `trips` benchmarks measure."""

import os

from benchmarks.apps import work
from joblane import Context, Limit, Permanent, Queue, Retry, Router, Schedule, Snooze

CONCURRENCY = int(os.environ.get("CONCURRENCY_OF_QUEUES", 1))
router = Router(
    queues=[
        Queue("default", concurrency=CONCURRENCY),
        Queue("ordered", fifo=True, concurrency=CONCURRENCY),
    ]
)


def greet(count: int = 0) -> dict[str, int]:
    work.greet("", count)
    return {"count": count}


plain = router.job("plain")(greet)
ordered = router.job("ordered", queue="ordered")(greet)
once = router.job("once", once=True)(greet)
ordered_once = router.job("ordered_once", queue="ordered", once=True)(greet)
tick = router.job("tick", schedule=Schedule(every=300))(greet)
limited = router.job("limited", limit=Limit(concurrent=10))(greet)
rated = router.job("rated", limit=Limit(rate=100))(greet)
tracked = router.job("tracked", track=True)(greet)


@router.job(retry=Retry(backoff=1, jitter=False))
def flaky(ctx: Context, count: int) -> None:
    greet(count)
    if ctx.attempt == 1:
        raise RuntimeError("the mail server is down")


@router.job
def doomed(count: int) -> None:
    greet(count)
    raise Permanent("address is blocked")


@router.job
def callback(done: int, dead: int) -> None:
    pass


@router.job
def emitting(ctx: Context, count: int) -> None:
    ctx.emit(greet(count))


@router.job
def snoozing(ctx: Context, count: int) -> None:
    greet(count)
    if not ctx.state:
        raise Snooze(1, state=True)
