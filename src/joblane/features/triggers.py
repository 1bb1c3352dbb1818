"""Bodies and events that are not in Joblane's format."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic_core import from_json, to_json

from joblane.core import letters
from joblane.core.feature import Feature
from joblane.core.outcome import Outcome, Skipped
from joblane.core.ports import Address, Record
from joblane.core.produce import pack
from joblane.core.system import System
from joblane.errors import InvalidMessageError, JoblaneError, UnknownJobError
from joblane.model import digits
from joblane.model.message import Envelope, Fields, digest, format_time
from joblane.model.queue import Queue
from joblane.model.registry import Registry
from joblane.model.triggers import S3, EventBridge, Sns

T = TypeVar("T", EventBridge, Sns, S3)

_OF_A_TICK = {"v", "job", "id", "headers", "scheduled_at", "schedule", "every"}
_S3_DETAIL_TYPES = {"Object Created": "ObjectCreated", "Object Deleted": "ObjectRemoved"}


class Triggers(Feature):
    @classmethod
    def translate(
        cls, system: System, source: Address | None, record: Record, fields: Fields | None
    ) -> Fields | Outcome | None:
        """Raises `UnknownJobError` for another service's event that no job is bound to yet."""
        registry, body = system.registry, record.get("body") or ""
        if fields and _is_ours(registry, fields):
            return None
        if source is None:
            return _read_event(system, _parse(body), None)
        queue, event = source.queue, _parse(body)
        event = _from_s3_through_sns(registry, queue, event) or event
        match event:
            case {"Service": "Amazon S3", "Event": "s3:TestEvent"}:
                return Skipped("it is S3's test event")
            case {"Records": [{"eventSource": "aws:s3"}, _, *_]} if _bound(registry, queue, S3):
                return _split(system, source, event["Records"])
        try:
            return _read_event(system, event, queue) or _read_plain(registry, queue, record, event)
        except UnknownJobError:
            if message := _read_plain(registry, queue, record, event):
                return message
            raise


def _is_ours(registry: Registry, fields: Fields) -> bool:
    """Another system's JSON may happen to have a field called "job"."""
    known = "v" in fields or fields["job"] in registry.names
    is_tick = "scheduled_at" in fields and fields.keys() <= _OF_A_TICK
    return known and ("data" in fields or is_tick)


def _from_s3_through_sns(registry: Registry, queue: Queue, event: Any) -> Any:
    """Return what S3 sent to a topic, unless a job takes that topic's messages as they are."""
    match event:
        case {"Type": "Notification", "TopicArn": str(topic), "Message": str(text)} if "s3" in text:
            match inner := _parse(text):
                case {"Service": "Amazon S3", "Event": "s3:TestEvent"}:
                    return inner
                case {"Records": [{"eventSource": "aws:s3"}, *_]} if _bound(registry, queue, S3):
                    taken = _bound(registry, queue, Sns, lambda on: on.matches(topic))
                    return None if taken else inner
    return None


def _read_event(system: System, event: Any, queue: Queue | None) -> Fields | None:
    """Return the job for an event of EventBridge, Scheduler, SNS or S3."""
    registry = system.registry
    match event:
        case {"source": str(source), "detail-type": str(kind)}:
            return _read_eventbridge(system, queue, event, source, kind)
        case {"Type": "Notification", "TopicArn": str(topic), "Message": str(text)}:
            job = _require(_bound(registry, queue, Sns, lambda on: on.matches(topic)), topic)
            attributes = event.get("MessageAttributes")
            headers = {
                **{k: v.get("Value") for k, v in (attributes or {}).items() if isinstance(v, dict)},
                **_pick(event, topic="TopicArn", subject="Subject", time="Timestamp"),
            }
            return _message(job, _data(registry, job, text), headers, event.get("MessageId"))
        case {"Records": [{"eventName": str(name), "s3": dict(change)} as record]}:
            return _read_s3(registry, queue, name.partition(":")[0], change, record, _unquoted)
    return None


def _split(system: System, source: Address, records: list[Any]) -> Skipped:
    """Have each record of a notification sent on by itself, so that each has its own retries."""
    bodies = (to_json({"Records": [each]}).decode() for each in records)
    parts = tuple(pack(system, source, Envelope({}, body=body)) for body in bodies)
    return Skipped(f"its {len(parts)} records were sent on as jobs of their own", instead=parts)


def _read_eventbridge(
    system: System, queue: Queue | None, event: dict[str, Any], source: str, kind: str
) -> Fields:
    registry, detail = system.registry, event.get("detail")
    job = _bound(registry, queue, EventBridge, lambda on: on.matches(source, kind))
    if job is None:
        match source, kind, event.get("resources"):
            case "aws.scheduler" | "aws.events", "Scheduled Event", [str(arn), *_]:
                return _read_tick(system, arn.rpartition("/")[2], event.get("time"))
            case "aws.s3", _, _ if kind in _S3_DETAIL_TYPES and isinstance(detail, dict):
                return _read_s3(registry, queue, _S3_DETAIL_TYPES[kind], detail, event, str)
    job = _require(job, f"{source} events of type {kind!r}")
    headers = {key.replace("-", "_"): value for key, value in event.items() if key != "detail"}
    data = _data(registry, job, detail if isinstance(detail, str) else digits.write(detail))
    return _message(job, data, headers, event.get("id"))


def _read_tick(system: System, name: str, time: object) -> Fields:
    """Scheduler's and rules' own envelopes are routed by the schedule's or rule's name."""
    at = str(time or format_time(system.clock.now()))
    spec = system.registry.names.get(name)
    if spec and spec.timetables:
        return spec.tick(spec.timetables[0], at)
    return {"job": name, "scheduled_at": at}


def _read_s3(
    registry: Registry,
    queue: Queue | None,
    event: str,
    change: dict[str, Any],
    record: Any,
    decode_key: Callable[[str], str],
) -> Fields:
    match change:
        case {"bucket": {"name": str(bucket)}, "object": {"key": str(key)} as details}:
            key = decode_key(key)
        case _:
            raise InvalidMessageError("The S3 event names no bucket and key.")
    job = _require(
        _bound(registry, queue, S3, lambda on: on.matches(bucket, event, key)),
        f"{event} for such a key in {bucket}",
    )
    version = details.get("versionId") or details.get("version-id")
    data = {"bucket": bucket, "key": key, "event": event, "size": details.get("size")}
    sequence = details.get("sequencer")
    id = sequence and digest(bucket, key, sequence)
    return _message(job, data | {"version_id": version, "record": record}, {}, id)


def _unquoted(key: str) -> str:
    from urllib.parse import unquote_plus

    return unquote_plus(key)


def _read_plain(registry: Registry, queue: Queue, record: Record, event: Any) -> Fields | None:
    body = record.get("body") or ""
    headers = {
        name: attribute.get("stringValue") or attribute.get("binaryValue")
        for name, attribute in (record.get("messageAttributes") or {}).items()
        if name != letters.REDRIVE
    }
    named = event if queue.job_field else None
    for key in (queue.job_field or "").split("."):
        named = named.get(key) if isinstance(named, dict) else None
    job = headers.get(queue.job_attribute) or named or queue.default_job
    job = job or _bound(registry, queue, Sns, lambda on: on.raw)
    if not job and (queue.job_field or queue.job_attribute):
        raise InvalidMessageError(f"No job is named in {queue.job_field or queue.job_attribute!r}.")
    return _message(str(job), _data(registry, str(job), body), headers, None) if job else None


def _bound(
    registry: Registry, queue: Queue | None, kind: type[T], fits: Callable[[T], bool] = bool
) -> str | None:
    for trigger, spec in registry.triggers:
        if isinstance(trigger, kind) and (not queue or spec.queue == queue.name) and fits(trigger):
            return spec.name
    return None


def _require(job: str | None, origin: str) -> str:
    if job is None:
        raise UnknownJobError(f"No job is bound with on= to {origin[:300]}.")
    return job


def _data(registry: Registry, job: str, text: str) -> Any:
    """JSON is parsed, unless the job takes the whole of its data as a string."""
    try:
        as_text = registry.find(job).signature.takes_text
    except JoblaneError:
        as_text = False  # Routing reports this.
    return text if as_text else _parse(text)


def _parse(text: str) -> Any:
    try:
        text_alone = text.removeprefix("\ufeff")
        from_json(text_alone)  # It refuses what is nested too deeply to travel on.
        return digits.parse(text_alone)
    except ValueError:
        return text


def _pick(event: dict[str, Any], **names: str) -> dict[str, Any]:
    return {name: event[key] for name, key in names.items() if event.get(key)}


def _message(job: str, data: Any, headers: dict[str, Any], id: object) -> Fields:
    message = {"job": job[:512], "data": data, "headers": headers}
    if isinstance(id, str) and 0 < len(id) <= 256:
        message["id"] = id
    return message
