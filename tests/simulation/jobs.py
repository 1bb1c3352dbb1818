"""The simulated application. Each job does what its plan says, under the world's eye."""

from joblane import Context, Limit, Permanent, Queue, Retry, Router, Snooze

ATTEMPTS = 3
CONCURRENT = 2
SNOOZES = 2
PLANS = {
    "ok": 60,
    "flaky": 14,
    "snooze": 10,
    "hopeless": 6,
    "permanent": 6,
    "poison": 1,
    "invalid": 3,
}
OPTIONS = {
    "plain": {},
    "once": {"once": True},
    "limited": {"limit": Limit(concurrent=CONCURRENT)},
    "ordered": {"queue": "orders"},
    "new": {},
    "tracked": {"track": True},
}


def build(world, release):
    """The old release does not know the job named "new"."""
    router = Router([Queue("default", timeout=30), Queue("orders", fifo=True, timeout=30)])

    def job(ctx: Context, plan: str) -> dict[str, str]:
        with world.running(ctx, plan):
            if plan == "hopeless" or (plan == "flaky" and ctx.attempt < ATTEMPTS):
                raise OSError
            if plan == "permanent":
                raise Permanent
            if plan == "snooze" and (ctx.state or 0) < SNOOZES:
                raise Snooze(30, state=(ctx.state or 0) + 1)
        return {"plan": "ok"}

    @router.job(retry=Retry(attempts=ATTEMPTS, backoff=5))
    def callback(ctx: Context, done: int, dead: int):
        with world.running(ctx, "ok"):
            world.totals[ctx.id] = done, dead

    for name, options in OPTIONS.items():
        if name != "new" or release == "new":
            router.job(name, retry=Retry(attempts=ATTEMPTS, backoff=5), **options)(job)
    return router
