"""The application whose state the samples hold."""

import contextlib

from joblane import Context, Permanent, Queue, Router, Snooze
from joblane.backends.sqlite import SqliteBackend
from joblane.testing import FakeClock

FROZEN_AT = 1_798_761_600


def build():
    router, ran = Router([Queue("default"), Queue("orders", fifo=True)]), []

    @router.job("Work", once=True, track=True)
    def work(ctx: Context, does: str) -> str:
        ran.append(("Work", does, ctx.attempt, ctx.state))
        if does == "die":
            raise Permanent("no")
        if does == "flaky" and ctx.attempt == 1:
            raise OSError
        if does == "snooze" and not ctx.state:
            raise Snooze(60, state="rested")
        return ctx.hand_off(86_400) if does == "away" else "ok"

    router.job("Ordered", queue="orders")(lambda n: ran.append(("Ordered", n)))
    router.job("Callback")(lambda done, dead: ran.append(("Callback", done, dead)))
    return router, ran


@contextlib.contextmanager
def attached(router, path):
    clock = FakeClock(FROZEN_AT)
    backend = SqliteBackend(path, clock)
    with router.using(clock=clock, connect=lambda: backend):
        yield clock
