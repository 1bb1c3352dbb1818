"""The self-test that `joblane check` asks of a deployed function. It runs no job."""

from __future__ import annotations

from time import monotonic
from typing import Any

from joblane.backends.aws import AwsBackend
from joblane.backends.aws.access import try_access
from joblane.core.ports import answer_by
from joblane.core.system import System
from joblane.errors import JoblaneError
from joblane.model.spec import JobSpec

_PATIENCE = 20


def self_test(system: System, queue: object, seconds: float) -> dict[str, Any]:
    """Load every job, try the function's access, and say which jobs this code has."""
    registry, problems = system.registry, []
    for spec in registry.jobs.values():
        try:
            spec.signature  # noqa: B018
        except JoblaneError as error:
            problems.append(str(error))
    if isinstance(backend := system.connect(), AwsBackend):
        token = answer_by.set(monotonic() + min(seconds * 0.9, _PATIENCE))
        try:
            own = registry.queues.get(str(queue))
            problems += try_access(backend, registry.queues.values(), own)
        finally:
            answer_by.reset(token)
    jobs = {spec.name: describe(spec) for spec in registry.jobs.values()}
    return {"joblane": "self-test", "problems": problems, "jobs": jobs}


def describe(spec: JobSpec) -> dict[str, Any]:
    """Return what a deploy can change about the way that a job is reached."""
    schedules = [[str(table), *table.stages] for table in spec.timetables]
    return {"queue": spec.queue, "aliases": [*spec.aliases], "schedules": schedules}
