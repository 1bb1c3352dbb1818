"""Bodies and events that are not in Joblane's format."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import unquote_plus

from pydantic_core import from_json, to_json

from joblane.core import letters
from joblane.core import produce as producer
from joblane.core.outcome import Outcome, skipped
from joblane.core.ports import Outgoing
from joblane.core.run import Run
from joblane.core.system import System
from joblane.errors import InvalidMessageError, JoblaneError, UnknownJobError
from joblane.model import digits
from joblane.model.message import Message, digest, format_time
from joblane.model.queue import MAX_ENTRIES, Queue
from joblane.model.registry import Registry
from joblane.model.triggers import S3, EventBridge, Sns

T = TypeVar("T", EventBridge, Sns, S3)

_S3_DETAIL_TYPES = {"Object Created": "ObjectCreated", "Object Deleted": "ObjectRemoved"}


def read_body(run: Run, body: str) -> Message | None:
    """Return the job that a body is for, or None if nothing here knows it.

    Raises `UnknownJobError` for another service's event that no job is bound to yet.
    """
    queue, registry, event = run.source and run.source.queue, run.system.registry, _parse(body)
    if queue is None:
        return None
    run.id = letters.redrive_note(run.record)[1] or run.id
    event = _from_s3_through_sns(registry, queue, event) or event
    match event:
        case {"Service": "Amazon S3", "Event": "s3:TestEvent"}:
            run.outcome = skipped("it is S3's test event")
            return {"job": ""}
        case {"Records": [{"eventSource": "aws:s3"}, _, *_] as records} if _bound(
            registry, queue, S3
        ):
            run.parts = [to_json({"Records": [each]}).decode() for each in records]
            return {"job": ""}
    try:
        return read_event(run.system, event, queue) or _read_plain(run, queue, body, event)
    except UnknownJobError:
        if message := _read_plain(run, queue, body, event):
            return message
        raise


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


def read_event(system: System, event: Any, queue: Queue | None = None) -> Message | None:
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
            return _read_s3(registry, queue, name.partition(":")[0], change, record, unquote_plus)
    return None


def split(run: Run) -> Outcome:
    """Send each record of a notification on by itself, so that each has its own retries."""
    assert run.source
    parts = [Outgoing(body, len(body.encode())) for body in run.parts]
    for start in range(0, len(parts), MAX_ENTRIES):
        for refusal in producer.deliver(
            run.system, run.source, parts[start : start + MAX_ENTRIES]
        ).values():
            raise JoblaneError(refusal.reason)
    return skipped(f"its {len(parts)} records were sent on as jobs of their own")


def _read_eventbridge(
    system: System, queue: Queue | None, event: dict[str, Any], source: str, kind: str
) -> Message:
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


def _read_tick(system: System, name: str, time: object) -> Message:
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
) -> Message:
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


def _read_plain(run: Run, queue: Queue, body: str, event: Any) -> Message | None:
    registry = run.system.registry
    headers = {
        name: attribute.get("stringValue") or attribute.get("binaryValue")
        for name, attribute in (run.record.get("messageAttributes") or {}).items()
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


def _message(job: str, data: Any, headers: dict[str, Any], id: object) -> Message:
    message: Message = {"job": job[:512], "data": data, "headers": headers}
    if isinstance(id, str) and 0 < len(id) <= 256:
        message["id"] = id
    return message
