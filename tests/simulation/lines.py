"""What limits promise: never too many, first come first served, and no allowance left idle."""

from collections import Counter, defaultdict

#: For how long a line may stand still: in a calm world, and after a fault that
#: leaves a message hidden for the queue's visibility timeout, perhaps twice.
PATIENCE = {False: 20, True: 400}
#: Jobs that come within so many seconds of each other may start in either order.
TOGETHER = 15
#: So may those that are called to the front together, which here are at most this many.
CALLED_TOGETHER = 5


class Lines:
    def __init__(self, ledger, clock, rough):
        self._ledger, self._clock, self._patience = ledger, clock, PATIENCE[rough]
        #: A start counts from its admission, and failing calls may come between the two.
        self._lag = 12 if rough else 0.01
        self._starts = defaultdict(list)
        #: For each allowance, the jobs that wait for it, and since when.
        self._waiting = defaultdict(dict)
        self._passed = Counter()
        self._idle_since, self._invalid, self._sidetracked = {}, {}, {}

    def joined(self, id):
        asked = self._ledger.asked[id]
        self._waiting[_key(asked.job.name, asked)].setdefault(id, self._clock.now())

    def sidetracked(self, id):
        """It joins its line unseen, at some time from now on."""
        self._sidetracked[id] = self._clock.now()

    def left(self, id):
        for waiting in self._waiting.values():
            waiting.pop(id, None)
        del self._passed[id]

    def started(self, ctx, asked, running):
        ledger, now, key = self._ledger, self._clock.now(), _key(ctx.name, asked)
        _, concurrent, *_ = key
        holders = [each for each in running if _key(each.name, ledger.asked[each.id]) == key]
        ledger.expect(not concurrent or len(holders) < concurrent, "limit", ctx.id)
        ledger.expect(self._opens_at(key) - self._lag <= now, "rate", ctx.id)
        self._starts[key].append(now)
        self._idle_since.pop(key, None)
        came = self._sidetracked.pop(ctx.id, None) or self._waiting[key].get(ctx.id, now)
        # A fault may have doubled a job, whose twin then has the earlier place.
        for other, since in {} if self._is_excused(ctx.id) else self._waiting[key].items():
            self._passed[other] += since <= came - TOGETHER and not self._is_excused(other)
            ledger.expect(self._passed[other] <= CALLED_TOGETHER, "order", other)
        self.left(ctx.id)

    def skipped(self, id):
        """Its turn goes to a job that has not been called yet, and so past two that have."""
        asked = self._ledger.asked[id]
        if key := _key(asked.job.name, asked):
            self._ledger.mishandled.update([id, *self._waiting[key]][:5])

    def spent(self, name, asked):
        """A job with invalid data has used a start too, unless it has no `by` to go by."""
        if (key := _key(name, asked)) and key[0][1] is None:
            self._invalid[key] = self._clock.now()

    def check_use(self):
        """Nothing is running just now, so only a rate is reason for a job to wait."""
        now = self._clock.now()
        for key, waiting in self._waiting.items():
            if sound := next((id for id in waiting if not self._is_excused(id)), None):
                since = max(self._idle_since.setdefault(key, now), self._opens_at(key))
                since = max(since, self._invalid.get(key, 0) + key[-1])
                self._ledger.expect(now - since <= self._patience, "idle allowance", sound)
            else:
                self._idle_since.pop(key, None)

    def _is_excused(self, id):
        # A tick's message has no id, so nothing says which ticks were throttled.
        return self._ledger.excuses[id] or id in self._ledger.mishandled or id.startswith("tick-")

    def _opens_at(self, key):
        *_, rate, span = key
        starts = self._starts[key]
        return starts[-rate] + span if rate and len(starts) >= rate else 0


def _key(name, asked):
    """Each name has its own allowance, while a rename is being deployed."""
    if not (limit := asked.job.options.get("limit")):
        return None
    rate = limit.rate(asked.shop) if callable(limit.rate) else limit.rate
    return (name, limit.by and asked.shop), limit.concurrent, rate, limit.per
