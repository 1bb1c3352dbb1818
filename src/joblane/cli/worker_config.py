"""The worker's YAML file, and which setting wins."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    FiniteFloat,
    NonNegativeInt,
    ValidationError,
    model_validator,
)

from joblane.cli.options import parse_duration, parse_memory
from joblane.deploy import documents
from joblane.errors import DeclarationError, suggest
from joblane.model.queue import MAX_ENTRIES
from joblane.model.registry import Registry
from joblane.model.spec import JobSpec
from joblane.router import Router
from joblane.supervision.link import Link
from joblane.units import seconds
from joblane.worker import Health, IntervalSource, Source, SqsSource
from joblane.worker.child_worker import ChildWorker
from joblane.worker.pool import Cap

MAX_PROCESSES = 256


def _or_off(read: Callable[[object], object]) -> BeforeValidator:
    return BeforeValidator(lambda value: None if value is False else read(value))


# Through text, since pydantic would take YAML's `true` for 1.
_Whole = Annotated[NonNegativeInt, BeforeValidator(str)]
_Duration = Annotated[float, BeforeValidator(parse_duration)]


class _Job(BaseModel, extra="forbid"):
    timeout: Annotated[float | None, _or_off(parse_duration)] = None
    backoff: _Duration | None = None
    rate: Annotated[Annotated[FiniteFloat, Field(ge=0)] | None, _or_off(str)] = None
    concurrency: _Whole | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError("it must hold keys and values")
        known = cls.model_fields
        return {key: value for key, value in given.items() if value is not None or key not in known}

    @property
    def given(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.model_fields_set}


class _Queue(_Job):
    batch_size: _Whole | None = None
    poll_wait: _Duration | None = None


class Settings(_Queue):
    """The top level of the file."""

    processes: Annotated[int, BeforeValidator(str), Field(ge=1, le=MAX_PROCESSES)] = 1
    max_jobs: Annotated[NonNegativeInt | None, _or_off(str)] = None
    max_memory: Annotated[float | None, _or_off(parse_memory)] = None
    name: Annotated[str, BeforeValidator(str)] = ""
    log_format: Annotated[
        Literal["text", "json"] | None, BeforeValidator(lambda v: str(v).lower())
    ] = None
    schedules: bool = False
    shutdown_timeout: _Duration = 30
    health_file: Annotated[str | None, _or_off(lambda name: name)] = None
    health_port: Annotated[Annotated[int, Field(ge=0, le=65535)] | None, _or_off(str)] = None
    health_host: Annotated[str, BeforeValidator(str)] = "127.0.0.1"
    stuck_after: Annotated[float | None, _or_off(parse_duration)] = None
    queues: dict[str, _Queue | None] = {}
    jobs: dict[str, _Job | None] = {}


def read_settings(path: Path | None, flags: Mapping[str, Any]) -> Settings:
    """This needs no application, and so leaves the names of jobs and queues unchecked."""
    try:
        top = Settings.model_validate(documents.read(path) if path else {})
    except ValidationError as error:
        raise _explained(path.name if path else "", error) from None
    return top.model_copy(update={name: flag for name, flag in flags.items() if flag is not None})


class WorkerConfig:
    """A job's override wins, then its queue's, then a flag, a top-level key, and the code."""

    def __init__(self, registry: Registry, top: Settings, file: str) -> None:
        sections = (("queues", top.queues, registry.queues), ("jobs", top.jobs, registry.jobs))
        for section, given, known in sections:
            for name in set(given).difference(known):
                raise _unknown(file, f"{section}.{name}", name, known)
        self.top = top
        #: Each job with its timeout and backoff as they are set here.
        self.overrides = {name: self._overridden(spec) for name, spec in registry.jobs.items()}

    def worker(self, link: Link, router: Router, queues: Sequence[str]) -> ChildWorker:
        registry, top = router.registry, self.top
        sources: list[Source] = []
        caps: dict[str, list[Cap]] = {}
        widest = 1
        for queue in map(registry.queue, dict.fromkeys(queues or registry.queues)):
            code = {
                "concurrency": queue.concurrency,
                "batch_size": min(queue.batch_size, MAX_ENTRIES),
            }
            settings = code | self._of_queue(queue.name)
            # A job's override is for that job alone; the others still share the queue's.
            shared = Cap(settings["concurrency"])
            for spec in (spec for spec in registry.jobs.values() if spec.queue == queue.name):
                own = self._of_job(spec)
                caps[spec.name] = [Cap(own.get("concurrency"), own.get("rate"))]
                caps[spec.name] += [] if "concurrency" in own else [shared]
                settings["concurrency"] = max(settings["concurrency"], own.get("concurrency", 0))
            widest = max(widest, settings["concurrency"])
            polling = ("batch_size", "poll_wait", "rate", "concurrency")
            sources.append(SqsSource(queue, **{k: settings[k] for k in polling if k in settings}))
        if top.schedules:
            sources.append(IntervalSource(router, since=link.orders.since))
        options = {
            "concurrency": widest,
            "health": Health(stuck_after=top.stuck_after),
            "caps": caps,
        }
        return ChildWorker(link, router, sources, top.max_jobs, top.max_memory, **options)

    def _of_queue(self, name: str) -> dict[str, Any]:
        return self.top.given | (self.top.queues.get(name) or _Queue()).given

    def _of_job(self, spec: JobSpec) -> dict[str, Any]:
        return (self.top.jobs.get(spec.name) or _Job()).given

    def _overridden(self, spec: JobSpec) -> JobSpec:
        settings, spec = self._of_queue(spec.queue) | self._of_job(spec), copy.copy(spec)
        if "timeout" in settings:
            spec.timeout = settings["timeout"] or None
        if "backoff" in settings:
            longest = max(settings["backoff"], seconds(spec.retry.max_backoff or 0, "max_backoff"))
            spec.retry = spec.retry._replace(backoff=settings["backoff"], max_backoff=longest)
        return spec


def _explained(file: str, error: ValidationError) -> DeclarationError:
    first = error.errors()[0]
    place = [str(step) for step in first["loc"]]
    if first["type"] in ("extra_forbidden", "invalid_key"):
        model = Settings if len(place) == 1 else _Queue if place[0] == "queues" else _Job
        return _unknown(file, ".".join(place), place[-1], model.model_fields)
    if first["type"] == "dict_type":
        return DeclarationError(f"{file}: {'.'.join(place)} must hold keys and values.")
    why = first["msg"].removeprefix("Value error, ")
    return DeclarationError(f"{file}: {'.'.join(place)}: {why}.")


def _unknown(file: str, place: str, key: str, known: Collection[str]) -> DeclarationError:
    return DeclarationError(f"{file}: unknown key {place}. {suggest(key, known)}")
