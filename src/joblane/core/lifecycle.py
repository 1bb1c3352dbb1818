"""A job's life, which every runner goes through. The functions below are its stages, in order.

prepare   read ahead, for the whole batch
admit     count the attempt, and ask each feature whether the job may run
attempt   call the job under its deadline
review    find the outcome that can stand
secure    write what the next job must wait for
report    log the outcome, and tell listeners
settle    send what takes the message's place, and acknowledge it; behind the next job if it can
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextvars import copy_context
from functools import partial
from math import inf
from time import monotonic
from typing import NamedTuple

from joblane.core import letters, postpone, receipts
from joblane.core.calls import Courier, Step, attempt_all, gather
from joblane.core.failure import RecordedError, clear_frames, describe
from joblane.core.listeners import event_of, is_heard, notify
from joblane.core.outcome import (
    Dead,
    Deferred,
    Failed,
    Finished,
    Outcome,
    Retrying,
    Skipped,
    Snoozed,
    Waiting,
    paths,
    without_payload,
)
from joblane.core.perform import DONE, perform
from joblane.core.ports import Address
from joblane.core.produce import pack, send
from joblane.core.run import Run
from joblane.core.system import System
from joblane.core.witness import Witness
from joblane.errors import ConfigurationError, JobTimeoutError
from joblane.process.deadline import Bounds, Gone, watchdog

#: Seconds for which an abandoned job stays hidden at least, so that its process ends first.
_UNTIL_THE_END = 2
NO_TIME = Deferred("no time was left to start it")
STOPPING = Deferred("the worker is stopping")


class Terms(NamedTuple):
    """The conditions under which a runner starts a run."""

    bounds: Bounds = Bounds()
    #: From this monotonic time on, a run has lost a real share of its time to its neighbours.
    late_from: float = inf
    #: Whether the queue is to hear of the run as soon as it is settled.
    careful: bool = False
    #: Whether the runner sees to that itself, for every run.
    prompt: bool = False
    #: Whether something waits for its settlement, as the next of its FIFO group does.
    urgent: bool = False
    #: Whether no job comes after it.
    last: bool = False


class _Ending(NamedTuple):
    """A run whose outcome is known, and which its thread has yet to secure and report."""

    run: Run
    terms: Terms
    outcome: Outcome
    raised: BaseException | None = None


class Lifecycle:
    """Takes one thread's runs through their lives. `settled` hears of each, on any thread.

    One run's end shares its round trip with the next one's start, so a thread that has no next
    run must `rest`.
    """

    def __init__(self, system: System, courier: Courier, settled: Callable[[Run], None]) -> None:
        self._system = system
        self._courier = courier
        self._settled = partial(_witnessed, system.witness, settled) if system.witness else settled
        self._last: _Ending | None = None

    def live(self, run: Run, terms: Terms) -> None:
        """Admit a run, and call its job unless it is refused."""
        run.courier, run.watch.bounds = self._courier, terms.bounds
        delivery, refusal = run.delivery, None
        if run.features or delivery.receives > 1 or delivery.refusal or delivery.problem:
            refusal = self._admit_beside_last(run)
        elif self._last:
            self._take(run)
            self.rest()
        if refusal:
            self._end(run, terms, refusal, None)
        else:
            # The job's error is kept out of this frame, which its traceback can reach.
            self._end(run, terms, *_attempt(run, terms))

    def rest(self) -> bool:
        """See the last run off, and return whether there was one."""
        last, self._last = self._last, None
        if last:
            self._see_off([last])
            self._courier.keep_up()
        return last is not None

    def decline(self, runs: Iterable[tuple[Run, Outcome]], terms: Terms) -> None:
        """Settle runs that are not to start, each with its outcome."""
        endings = []
        for run, outcome in runs:
            run.courier, run.watch.bounds = self._courier, terms.bounds
            endings.append(_Ending(run, terms, _review(run, outcome)))
        self._see_off(endings)

    def abandon(self, run: Run) -> None:
        """Settle a job that could not be stopped, as its process is about to end."""
        run.duration = self._system.clock.now() - run.started
        outcome = _stopped(run, None, late=False)
        if isinstance(outcome, Retrying | Deferred):
            outcome = outcome._replace(delay=max(outcome.delay, _UNTIL_THE_END))
        self._see_off([_Ending(run, Terms(urgent=True), _review(run, outcome))])

    def _take(self, run: Run) -> None:
        if self._system.witness:
            self._system.witness.took(run)

    def _end(self, run: Run, terms: Terms, outcome: Outcome, raised: BaseException | None) -> None:
        delivery = run.delivery
        succeeded = outcome.kind == "finished" and outcome.error is None
        if succeeded and not (run.features or delivery.receives > 1 or terms.careful):
            run.outcome, run.acknowledged = DONE if delivery.source else outcome, True
            if self._system.telemetry.line_per_job or self._system.registry.listeners:
                _report(run, outcome, outcome)
            self._settled(run)
        else:
            self._last = _Ending(run, terms, _review(run, outcome), raised)
            if is_heard(run, self._last.outcome.kind):
                self.rest()  # Listeners belong to their job's turn, and may act on the next.

    def _admit_beside_last(self, run: Run) -> Outcome | None:
        self._take(run)
        last = self._last
        # A duplicate should meet all that its twin has to write.
        if last and (last.run.id == run.id or any(each.urgent for each in last.run.features)):
            self.rest()
        last, self._last = self._last, None
        self._courier.keep_up()
        if not last:
            return self._system.drive(_admit(run))
        light = _lightened(last)
        final, refusal = self._system.drive(gather([_secure(light), _admit(run)]))
        self._let_go(last, light.outcome, final)
        return refusal

    def _see_off(self, endings: Sequence[_Ending]) -> None:
        light = [*map(_lightened, endings)]
        finals = self._system.drive(gather(map(_secure, light)))
        for ending, lightened, final in zip(endings, light, finals, strict=True):
            self._let_go(ending, lightened.outcome, final)

    def _let_go(self, ending: _Ending, light: Outcome, final: Outcome | None) -> None:
        """Report a run that is secure. Unless it has a `final` outcome, it is settled behind."""
        run, terms, outcome, raised = ending
        if final is None:
            self._courier.post(partial(self._settle_behind, run, terms, light))
        elif final.kind != outcome.kind:
            outcome = light = final
        _report(run, outcome, light)
        clear_frames(raised)
        if final is not None:
            self._settled(run)

    async def _settle_behind(self, run: Run, terms: Terms, outcome: Outcome) -> None:
        await _settle(run, terms, outcome)
        self._settled(run)


def prepare(system: System, runs: Iterable[Run]) -> list[Run]:
    """Read what a batch's runs will need, all at once, and return those that need anything.

    What fails is asked for again later.
    """
    runs = [run for run in runs if run.features or run.delivery.receives > 1]
    runs = [run for run in runs if not run.delivery.refusal]
    if runs:
        reads = [feature.prepare() for run in runs for feature in run.features]
        system.drive(attempt_all([*(run.attempts.recall() for run in runs), *reads]))
    return runs


async def recall(run: Run) -> ConfigurationError | None:
    """Count the attempt, and add the features that its history asks for.

    Return why the job cannot run without a table, if there is none.
    """
    lacking = _do_without_table(run)
    await run.attempts.recall()
    if run.attempts.history is not None and not run.delivery.problem:
        for kind in run.system.features.kinds:
            if kind.joins(run):
                run.feature(kind)
    return lacking


def failed(run: Run, error: BaseException) -> Outcome:
    """Return what an error of the job's means."""
    fatal = run.delivery.spec.shutdown_on if run.delivery.spec else ()
    if fatal and any(isinstance(each, fatal) for path in paths(error) for each in path):
        run.fatal = error
    return run.attempts.decide(error)


def _witnessed(witness: Witness, settled: Callable[[Run], None], run: Run) -> None:
    witness.settled(run)
    settled(run)


async def _admit(run: Run) -> Outcome | None:
    """Return None to let the job run, or else what becomes of it."""
    delivery, attempts = run.delivery, run.attempts
    try:
        if delivery.refusal:
            _do_without_table(run)
            return delivery.refusal
        lacking = await recall(run)
        if problem := delivery.problem or lacking:
            return attempts.decide(problem)
        if early := attempts.early:
            return Deferred("it is not due yet", early)
        run.watch.start(delivery.spec.timeout if delivery.spec else None)
        for feature in run.features:
            # First those that may know better: a run that seems to have crashed may be running.
            asked = feature.admits_replays or not attempts.has_verdict
            if asked and (refusal := await feature.admit()):
                return refusal
            run.kept_since = run.kept_since or feature.kept_since
        if attempts.has_verdict:
            return attempts.take_verdict()
        await attempts.claim(run.watch.bounds.alone)
    except Exception as error:
        run.fault("the job could not be started", error)
        return Deferred("the job could not be started", _soon(run))
    return None


def _do_without_table(run: Run) -> ConfigurationError | None:
    """If there is no table, drop the features that need it. Return why the job cannot run so."""
    needy = [feature for feature in run.features if feature.needs.table]
    if not needy or run.system.optional_store:
        return None
    run.features = [feature for feature in run.features if feature not in needy]
    for feature in needy:
        if not feature.can_do_without_table():
            return ConfigurationError(f"{feature.needs.table} needs a table. Set JOBLANE_TABLE.")
        run.system.telemetry.warn_once(f"without JOBLANE_TABLE, {feature.needs.table} is off")
    return None


def _attempt(run: Run, terms: Terms) -> tuple[Outcome, BaseException | None]:
    """Call the job under its deadline. Return the outcome, and whatever the job raised."""
    system, watch, spec = run.system, run.watch, run.delivery.spec
    assert spec
    if system.registry.listeners:
        notify(run, None)
    admitted_with, began = watch.deadline, watch.start(spec.timeout)
    if (late := began > terms.late_from) and began >= terms.bounds.ceiling:
        return NO_TIME, None
    run.started = system.clock.now()
    if run.features:
        run.announce("taken")
        if watch.deadline > admitted_with + watch.bounds.grace:
            system.drive(
                run.logging_failure("what the run holds could not be renewed", run.renew())
            )
    if system.witness:
        system.witness.began(run)
    try:
        # In a context of its own, so that no job sees another's context variables.
        outcome = copy_context().run(watchdog.call, watch, perform, run)
    except Gone:
        raise
    except BaseException as error:
        run.duration = monotonic() - began
        return (_stopped(run, error, late) if watch.stopped else failed(run, error)), error
    finally:
        if system.witness:
            system.witness.returned(run)
    run.duration = monotonic() - began
    if watch.stopped:
        return _stopped(run, None, late), None
    return outcome, outcome.error if outcome.kind == "dead" else None


def _stopped(run: Run, where: BaseException | None, late: bool) -> Outcome:
    cut_short = run.watch.deadline >= run.watch.bounds.ceiling
    if run.watch.starved:
        return Deferred("a neighbour blocked the event loop")
    if late and cut_short:
        return Deferred("its neighbours used up the invocation")
    limit = "the end of the invocation" if cut_short else "its timeout"
    error = JobTimeoutError(f"Job {run.name!r} timed out after {run.duration:.1f} s, at {limit}.")
    return failed(run, error.with_traceback(where.__traceback__ if where else None))


def _review(run: Run, outcome: Outcome) -> Outcome:
    """Return the outcome that can stand. This makes no call, so all that follows can rely on it."""
    try:
        for feature in reversed(run.features):
            outcome = feature.review(outcome)
        if isinstance(outcome, Waiting):
            outcome = postpone.review(run, outcome)
    except Exception as error:  # Running the job again would not mend this.
        outcome = Dead(error)
    if not run.delivery.source and isinstance(outcome, Retrying | Dead):
        return Failed(outcome.error)
    return outcome


def _lightened(ending: _Ending) -> _Ending:
    """Leave out the output and the error's objects, which would add up over a batch."""
    run, terms, outcome, _ = ending
    if not run.delivery.source:
        return ending  # Its caller wants them.
    if isinstance(outcome, Finished):
        outcome = outcome._replace(output=None)
    elif isinstance(outcome, Retrying | Dead) and not isinstance(outcome.error, KeyboardInterrupt):
        outcome = outcome._replace(error=RecordedError(describe(outcome.error)))
    return _Ending(run, terms, outcome)


async def _secure(ending: _Ending) -> Outcome | None:
    """Do what the next job must wait for. Return the outcome if that has settled the run."""
    run, terms, outcome, _ = ending
    urgent = (
        terms.urgent
        or not run.delivery.source
        # Until it is settled, a redelivery would be blamed for the next job's crash.
        or (run.delivery.receives > 1 and (run.attempts.claimed or run.started > 0))
        # A listener may ask after what features record.
        or (bool(run.features) and is_heard(run, outcome.kind))
    )
    run.is_awaited = urgent or terms.last
    await _side_by_side(run, [partial(each.secure, outcome) for each in reversed(run.features)])
    if urgent or any(feature.urgent for feature in run.features):
        await _settle(run, terms, outcome)
    return run.outcome


def _report(run: Run, outcome: Outcome, light: Outcome) -> None:
    system = run.system
    if system.telemetry.line_per_job or light.kind != "finished" or light.error is not None:
        system.telemetry.report(run.delivery, event_of(run, outcome), light)
    if system.registry.listeners:
        notify(run, outcome)


async def _settle(run: Run, terms: Terms, outcome: Outcome) -> None:
    """A message is acknowledged only once what takes its place is safe."""
    match outcome:
        case Finished() | Skipped():
            outcome, acknowledged = await _pass_on(run, outcome)
        case Dead():
            acknowledged = await _bury(run, outcome)
        case Failed():
            acknowledged = False
        case _:
            outcome, acknowledged = await _put_back(run, outcome)
    run.outcome = without_payload(outcome) if run.delivery.source else outcome
    run.acknowledged = acknowledged
    # A message that something may wake, or that is kept elsewhere, should not wait for its batch.
    wakeable = not terms.prompt and isinstance(outcome, Deferred) and outcome.wakeable
    run.told = (terms.careful or wakeable) and (acknowledged or not run.ends_process)
    steps: list[Callable[[], Step[None]]]
    steps = [partial(feature.observe, outcome) for feature in reversed(run.features)]
    if acknowledged and not isinstance(outcome, Dead):
        steps.append(run.attempts.forget)
    if acknowledged and run.told:
        steps.append(partial(receipts.tell, run))
    await _side_by_side(run, steps)
    if acknowledged:
        run.close()
    elif run.told:  # Only now, since it may come again at once.
        await receipts.tell(run)


async def _pass_on(run: Run, outcome: Finished | Skipped) -> tuple[Outcome, bool]:
    try:
        instead = outcome.instead if isinstance(outcome, Skipped) else ()
        await gather(send(run.system, job, new=False) for job in instead)
        await _commit(run, outcome)
    except Exception as error:
        run.fault("the result could not be passed on", error)
        result = (outcome.result or {}) if isinstance(outcome, Finished) else None
        if run.delivery.source and result is not None:
            # So that a redelivery passes it on without running the job again.
            writing = run.attempts.write(run.attempts.number - 1, result=result)
            await run.logging_failure("the result could not be written down", writing)
        wait = _soon(run, longest=900)
        return Deferred("the result could not be passed on", wait, result=result), False
    return outcome, True


async def _bury(run: Run, outcome: Dead) -> bool:
    delivery, system, attempts = run.delivery, run.system, run.attempts
    failure = describe(outcome.error)

    async def send_letter() -> None:
        assert delivery.source
        queue, message_id = delivery.source.queue, delivery.record["messageId"]
        letter = letters.write(delivery, attempts.number, failure, system.clock.now())
        await send(system, pack(system, Address(queue, dead=True), letter, 0, message_id), False)

    sent = (attempts.history or {}).get("buried") or await run.logging_failure(
        "the dead letter could not be sent, so the message stays", send_letter()
    )
    complaint = "the failure could not be passed on, so the message stays"
    ended = sent and await run.logging_failure(complaint, _commit(run, outcome))
    if attempts.claimed or ((run.started or sent) and not ended):
        # So that a redelivery does what is left without running the job again.
        writing = attempts.write(attempts.number, dead=failure, buried=sent)
        await run.logging_failure("the failure could not be written down", writing)
    return bool(ended)


async def _put_back(run: Run, outcome: Waiting) -> tuple[Outcome, bool]:
    wait = outcome
    try:
        for feature in reversed(run.features):
            if (instead := await feature.postpone(wait)) is None:
                return outcome, True
            wait = instead
    except Exception as error:
        run.fault("the wait could not be arranged", error)
        if isinstance(outcome, Deferred):
            wait = Deferred(outcome.reason, min(outcome.delay, _soon(run)))
            await run.logging_failure("the wait could not be written down", run.attempts.remember())
    run.wait = None if isinstance(wait, Snoozed) else wait
    try:
        return outcome, await postpone.postpone(run, wait)
    except Exception as error:  # A direct run has no message to fall back on.
        run.fault("the job could not be sent on", error)
        return Failed(error), False


def _soon(run: Run, longest: float = 300) -> float:
    """Return how long a message waits after a call has failed."""
    return min(5 * run.delivery.receives, longest)


async def _commit(run: Run, outcome: Outcome) -> None:
    for feature in reversed(run.features):
        await feature.commit(outcome)


async def _side_by_side(run: Run, steps: Iterable[Callable[[], Step[None]]]) -> None:
    async def take(step: Callable[[], Step[None]]) -> None:
        try:
            await step()
        except Exception as error:
            run.fault("a record could not be written", error)

    await gather(map(take, steps))
