"""The worker's YAML file, and which setting wins."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from joblane.cli.options import parse_duration
from joblane.deploy import documents
from joblane.errors import DeclarationError, suggest
from joblane.model.queue import MAX_ENTRIES
from joblane.model.spec import JobSpec
from joblane.router import Router
from joblane.units import seconds
from joblane.worker import Health, IntervalSource, Source, SqsSource, Worker
from joblane.worker.pool import Cap

Settings = dict[str, Any]


def _whole(value: object) -> int:
    if not str(value).isdecimal():
        raise ValueError(f"{value!r} is not a whole number")
    return int(str(value))


def _rate(value: object) -> float:
    if not str(value).replace(".", "", 1).isdecimal():
        raise ValueError(f"{value!r} is not a number of jobs a second")
    return float(str(value))


def _one_of(*choices: object) -> Callable[[object], object]:
    def read(value: object) -> object:
        for choice in choices:
            if str(value).lower() == str(choice).lower():
                return choice
        raise ValueError(f"{value!r} is not {' or '.join(str(each).lower() for each in choices)}")

    return read


def _or_off(read: Callable[[object], object]) -> Callable[[object], object]:
    return lambda value: None if value is False else read(value)


_JOB: dict[str, Callable[[object], object]] = {
    "timeout": _or_off(parse_duration),
    "backoff": parse_duration,
    "rate": _or_off(_rate),
    "concurrency": _whole,
}
_QUEUE = _JOB | {"batch_size": _whole, "poll_wait": parse_duration}
_TOP = _QUEUE | {
    "name": str,
    "log_format": _one_of("text", "json"),
    "schedules": _one_of(True, False),
    "shutdown_timeout": parse_duration,
    "health_file": _or_off(str),
    "health_port": _or_off(_whole),
    "health_host": str,
    "stuck_after": _or_off(parse_duration),
}


class WorkerConfig:
    """A job's override wins, then its queue's, then a flag, a top-level key, and the code."""

    def __init__(self, router: Router, path: Path | None, flags: Mapping[str, Any]) -> None:
        self._router = router
        self._file = path.name if path else ""
        registry = router.registry
        document = self._keys(documents.read(path) if path else {}, [*_TOP, "queues", "jobs"], "")
        self._queues = self._overrides(
            document.pop("queues", {}), "queues", registry.queues, _QUEUE
        )
        self._jobs = self._overrides(document.pop("jobs", {}), "jobs", registry.jobs, _JOB)
        given = {name: value for name, value in flags.items() if value is not None}
        self._top = self._settings(document, _TOP, "") | given

    def get(self, name: str, default: Any = None) -> Any:
        return self._top.get(name, default)

    def worker(self, queues: Sequence[str]) -> Worker:
        registry = self._router.registry
        sources: list[Source] = []
        caps: dict[str, list[Cap]] = {}
        widest = 1
        for queue in map(registry.queue, dict.fromkeys(queues or registry.queues)):
            code = {
                "concurrency": queue.concurrency,
                "batch_size": min(queue.batch_size, MAX_ENTRIES),
            }
            settings = code | self._top | self._queues.get(queue.name, {})
            # A job's override is for that job alone; the others still share the queue's.
            shared = Cap(settings["concurrency"])
            for spec in (spec for spec in registry.jobs.values() if spec.queue == queue.name):
                own = self._jobs.get(spec.name, {})
                caps[spec.name] = [Cap(own.get("concurrency"), own.get("rate"))]
                caps[spec.name] += [] if "concurrency" in own else [shared]
                settings["concurrency"] = max(settings["concurrency"], own.get("concurrency", 0))
                _override(spec, settings | own)
            widest = max(widest, settings["concurrency"])
            polling = ("batch_size", "poll_wait", "rate", "concurrency")
            sources.append(SqsSource(queue, **{k: settings[k] for k in polling if k in settings}))
        if self.get("schedules"):
            sources.append(IntervalSource(self._router))
        health = Health(
            self.get("health_file"),
            port=self.get("health_port"),
            host=self.get("health_host", "127.0.0.1"),
            stuck_after=self.get("stuck_after"),
        )
        worker = Worker(self._router, sources, widest, health, self.get("shutdown_timeout", 30))
        worker.pool.caps = caps
        return worker

    def _overrides(
        self, section: object, title: str, names: Iterable[str], readers: Mapping[str, Any]
    ) -> dict[str, Settings]:
        return {
            name: self._settings(settings, readers, f"{title}.{name}.")
            for name, settings in self._keys(section, names, f"{title}.").items()
        }

    def _settings(self, section: object, readers: Mapping[str, Any], where: str) -> Settings:
        settings = self._keys(section, readers, where)
        for key, value in settings.items():
            try:
                settings[key] = readers[key](value)
            except ValueError as error:
                raise DeclarationError(f"{self._file}: {where}{key}: {error}.") from None
        return settings

    def _keys(self, section: object, known: Iterable[str], where: str) -> Settings:
        if not isinstance(section, dict):
            raise DeclarationError(f"{self._file}: {where.rstrip('.')} must hold keys and values.")
        for key in section.keys() - set(known):
            raise DeclarationError(f"{self._file}: unknown key {where}{key}. {suggest(key, known)}")
        return {key: value for key, value in section.items() if value is not None}


def _override(spec: JobSpec, settings: Settings) -> None:
    if "timeout" in settings:
        spec.timeout = settings["timeout"] or None
    if "backoff" in settings:
        longest = max(settings["backoff"], seconds(spec.retry.max_backoff or 0, "max_backoff"))
        spec.retry = spec.retry._replace(backoff=settings["backoff"], max_backoff=longest)
