"""Trying the calls that jobs depend on, in ways that send and settle nothing."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterable
from functools import partial

from joblane.backends.aws.clients import WIDTH, ServiceError
from joblane.backends.aws.queues import AwsBackend
from joblane.core.ports import Address, Store
from joblane.errors import JoblaneError
from joblane.model.message import new_id
from joblane.model.queue import Queue
from joblane.process.threads import each


def try_access(backend: AwsBackend, queues: Iterable[Queue], own: Queue | None) -> list[str]:
    """Return what goes wrong for the consumer of `own`, which may enqueue to any of `queues`."""
    problems: list[str] = []

    def attempt(trial: Callable[[], object]) -> None:
        try:
            trial()
        except JoblaneError as error:
            problems.append(str(error))

    trials: list[Callable[[], object]] = [partial(_try_table, backend)]
    trials += [partial(_try_sending, backend, Address(queue)) for queue in queues]
    if own:
        trials.append(partial(_try_sending, backend, Address(own, dead=True)))
        trials.append(partial(_try_settling, backend, Address(own)))
    each(attempt, trials, WIDTH)
    return sorted(set(problems))


def _try_sending(backend: AwsBackend, to: Address) -> None:
    if backend.settings.get(to.queue.variable(to.dead)):
        # SQS refuses an empty batch. Denial and a missing queue come as other errors.
        with contextlib.suppress(ServiceError):
            backend.call("send_message_batch", backend.url(to), Entries=[])


def _try_settling(backend: AwsBackend, source: Address) -> None:
    if backend.settings.get(source.queue.variable()):
        backend.visibility(source)
        with contextlib.suppress(ServiceError):
            backend.hide(source, [("self-test", 0)])
        with contextlib.suppress(ServiceError):
            backend.delete(source, ["self-test"])


def _try_table(backend: AwsBackend) -> None:
    store: Store | None = backend.store
    if store:
        key, expires = (f"self-test#{new_id()}", "-"), time.time() + 60
        store.put(key, {}, expires)
        store.get(key)
        store.scan(key[0], "", 1)
        store.increment(key, expires)
        store.delete(key)
