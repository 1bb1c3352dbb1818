"""Counting runs, not deliveries.

A first delivery touches no store. A failure is written down, and a redelivery is written down
before it runs, so that crashes count and throttles do not. The history belongs to the SQS
message, so a redriven job starts afresh.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

from joblane.core.failure import Failure, RecordedError
from joblane.core.outcome import Outcome, deferred
from joblane.core.ports import Key
from joblane.core.run import Run
from joblane.errors import CrashError
from joblane.model.queue import RETENTION
from joblane.model.retry import DEFAULT_RETRY


def recall(run: Run) -> None:
    """Read a redelivery's history. It stays None without a table."""
    if run.receives > 1 and run.history is None and (store := run.system.optional_store):
        item = store.get(_key(run))
        run.history = item.value if item else {}


def recall_all(redelivered: Sequence[Run]) -> None:
    from joblane.process.threads import each

    def quietly(run: Run) -> None:
        with contextlib.suppress(Exception):  # `count` asks again, and then it is reported.
            recall(run)

    if redelivered:
        each(quietly, redelivered, redelivered[0].system.width)


def crashed(run: Run) -> bool:
    """Whether the last run began and never ended."""
    return bool(run.history and run.history.get("running"))


def crashed_twice(run: Run) -> bool:
    return crashed(run) and bool(run.history and run.history.get("again"))


def count(run: Run) -> Outcome | None:
    """Work out which attempt this is. Return an outcome if it is not due."""
    known: Any = run.message
    if run.receives > 1:
        recall(run)
        known = {**known, **(run.history or {})}
    if run.problem:
        # Deliveries that found no job to call are counted apart, and cost the job nothing.
        run.attempt = known.get("misses", 0) + 1 if run.history is not None else run.receives
        run.allowed = DEFAULT_RETRY.attempts
        return None
    run.attempt = (known.get("runs") or 0) + 1
    run.allowed = known.get("allowed") or run.retry.attempts
    run.state = known.get("state")
    run.counted = True
    if run.receives == 1:
        return None
    if run.history is None:
        run.attempt += run.receives - 1
    elif run.history.get("running") == "shared":
        run.attempt -= 1  # Any of its neighbours may have killed the process.
    elif (early := run.history.get("due", 0) - run.system.clock.now()) > 0:
        return deferred("it is not due yet", early)
    return None


def holds_verdict(run: Run) -> bool:
    return any(field in (run.history or {}) for field in ("result", "token", "dead"))


def verdict(run: Run) -> Outcome | None:
    """Return the outcome that an earlier delivery earned and could not deliver."""
    history = run.history or {}
    error: Exception
    if "result" in history:
        return run.replay(history["result"])
    if "token" in history:
        from joblane.features import handoff

        return handoff.verdict(run, history["token"])
    if "dead" in history:
        error = RecordedError(Failure(*history["dead"]))
    elif history.get("running") == "alone" and run.attempt > run.allowed and history["crashes"]:
        # Never for one crash alone, which may have been the machine's.
        error = CrashError(
            f"The process died while job {run.name!r} was running: it crashed, exited, "
            "ran out of memory or was killed."
        )
    else:
        return None
    run.attempt -= 1
    return Outcome("dead", error=error)


def claim(run: Run) -> Outcome | None:
    if run.history is not None:
        run.claimed = True
        crashes = run.history.get("crashes", 0) + (run.history.get("running") == "alone")
        running = "alone" if run.alone else "shared"
        write(run, run.attempt, running=running, crashes=crashes, again=crashed(run))
    return None


def write(run: Run, runs: int, **fields: Any) -> None:
    """Replace the history, if there is a table."""
    if store := run.system.optional_store:
        now = run.system.clock.now()
        since = (run.history or {}).get("since", now)
        known = {**(run.history or {}), "misses": runs} if run.problem else progress(run, runs)
        history = {**known, "since": since, **fields}
        store.put(_key(run), history, now + RETENTION)


def progress(run: Run, runs: int) -> dict[str, Any]:
    """Return what a later delivery must know, for the history or for a copy of the message."""
    allowed = None if run.allowed == run.retry.attempts else run.allowed
    return {"runs": runs, "allowed": allowed, "state": run.state}


def forget(run: Run) -> None:
    if run.claimed or run.history:
        run.system.store.delete(_key(run))


def _key(run: Run) -> Key:
    return f"attempts#{run.record['messageId']}", "-"
