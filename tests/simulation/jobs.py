"""The simulated application: jobs with options drawn at random, in an old and a new release."""

from typing import NamedTuple

from joblane import (
    S3,
    BusinessError,
    Context,
    DeclarationError,
    EventBridge,
    Limit,
    Permanent,
    Queue,
    Retry,
    Router,
    Schedule,
    Snooze,
)

ATTEMPTS, BACKOFF = 3, 5
SNOOZES, SNOOZE = 2, 30
#: Enough for a FIFO job to go on in a stand-in.
MANY_SNOOZES = 55
AWAY_FOR = 120
QUEUES = [Queue("default", timeout=30), Queue("orders", fifo=True, timeout=30)]
#: What a job does: how often that is drawn, and how often the job then runs.
PLANS = {
    "ok": (50, 1),
    "flaky": (12, ATTEMPTS),
    "snooze": (10, 1 + SNOOZES),
    "restless": (1, 1 + MANY_SNOOZES),
    "hopeless": (5, ATTEMPTS),
    "permanent": (5, 1),
    "declined": (5, 1),
    "answered": (5, 1),
    "unanswered": (1, ATTEMPTS),
    "poison": (0.5, ATTEMPTS),
    "invalid": (3, 0),
}
LIMITS = [
    Limit(concurrent=2),
    Limit(concurrent=1, by="shop"),
    Limit(rate=2, per=30),
    Limit(rate=lambda shop: shop + 1, per=60, by="shop"),
    Limit(concurrent=1, rate=5, per=40),
]
#: For each option of `@router.job`, how often a job has it, and what it then is.
OPTIONS = {
    "queue": (0.4, lambda name, draw: "orders"),
    "retry": (1, lambda name, draw: Retry(attempts=ATTEMPTS, backoff=BACKOFF)),
    "timeout": (0.2, lambda name, draw: 20),
    "shutdown_on": (0.1, lambda name, draw: MemoryError),
    "aliases": (0.25, lambda name, draw: [f"old-{name}"]),
    "on": (0.2, lambda name, draw: draw([EventBridge(name), S3(f"bucket-{name}")])),
    "schedule": (0.2, lambda name, draw: Schedule(every=60, data={"plan": draw(["ok", "snooze"])})),
    "overlap": (0.3, lambda name, draw: "allow"),
    "once": (0.35, lambda name, draw: True),
    "track": (0.35, lambda name, draw: True),
    "limit": (0.3, lambda name, draw: draw(LIMITS)),
}


class Declared(NamedTuple):
    name: str
    options: dict
    is_async: bool
    is_included: bool
    #: Whether the old release lacks it.
    is_new: bool

    @property
    def fifo(self):
        return self.options.get("queue") == "orders"


def draw(random, count):
    def one(name):
        options = {
            option: make(name, random.choice)
            for option, (chance, make) in OPTIONS.items()
            if random.random() < chance
        }
        return Declared(name, options, *(random.random() < chance for chance in (0.1, 0.3, 0.1)))

    return [one(f"job{number}") for number in range(count)]


def build(world, declarations, release, hooked):
    """Return a release's router, and those of the jobs that it did not refuse."""
    router, included, accepted = Router(QUEUES), Router(QUEUES), []
    router.include(included)
    for job in declarations:
        name, options = job.name, {"queue": "default", **job.options}
        if release == "old" and (aliases := options.pop("aliases", None)):
            name = aliases[0]
        if release == "new" or not job.is_new:
            try:
                (included if job.is_included else router).job(name, **options)(
                    _function(world, job)
                )
                accepted.append(job)
            except DeclarationError:
                world.counts["refused at declaration"] += release == "new"

    @router.job(queue="default", retry=Retry(attempts=ATTEMPTS, backoff=BACKOFF))
    def callback(ctx: Context, done: int, dead: int):
        with world.running(ctx, Declared("callback", {}, False, False, False), "ok"):
            world.ledger.totals[ctx.id] = done, dead

    if hooked:
        included.middleware(lambda ctx, call_next: call_next())
        for kind in ("finished", "dead"):
            included.on(kind)(lambda event: world.ledger.heard.update([event.id]))
    return router, accepted


def _function(world, job):
    def work(ctx: Context, plan: str, shop: int = 0) -> dict[str, str]:
        with world.running(ctx, job, plan):
            ctx.emit(ctx.attempt)
            if plan == "hopeless" or (plan == "flaky" and ctx.attempt < ATTEMPTS):
                raise OSError
            if plan == "permanent":
                raise Permanent
            if plan == "declined":
                raise BusinessError("NO")
            if (ctx.state or 0) < {"snooze": SNOOZES, "restless": MANY_SNOOZES}.get(plan, 0):
                raise Snooze(SNOOZE, state=(ctx.state or 0) + 1)
            if plan in ("answered", "unanswered"):
                world.handed_off(ctx.id, ctx.hand_off(AWAY_FOR), plan)
        return {"plan": "ok"}

    async def awork(ctx: Context, plan: str, shop: int = 0) -> dict[str, str]:
        return work(ctx, plan, shop)

    return awork if job.is_async else work
