"""The dead-letter format: the body unchanged, and the reason in attributes."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from joblane.core.failure import Failure
from joblane.core.ports import Attributes, Outgoing, Record
from joblane.model.message import format_time
from joblane.model.queue import MAX_ATTRIBUTES, MAX_BYTES

PREFIX = "joblane."
#: Set by a redrive to its own id and the job's. It travels on like a producer's attribute.
REDRIVE = "joblane-redrive"
_PACKED = f"{PREFIX}attributes"
REFUSED_BY_SQS = "[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]"


def write(
    record: Record, job: str, id: str, attempts: int, failure: Failure, now: float, fifo: bool
) -> Outgoing:
    """Return a record's dead letter. Beside a large body the reason gives way, traceback first."""
    body = record.get("body") or ""
    reason = {
        "error": failure.error,
        "job": job,
        "attempts": str(attempts),
        "time": format_time(now),
        "id": id,
        "message": failure.message,
        "traceback": failure.traceback,
    }
    attributes = dict(own_attributes(record))
    room = MAX_BYTES - len(body.encode())
    if len(attributes) + len(reason) > MAX_ATTRIBUTES:
        packed: dict[str, Mapping[str, Any]] = {_PACKED: _text(json.dumps(attributes))}
        attributes = packed if size_of(packed) <= room else attributes
    room -= size_of(attributes)
    for name, text in reason.items():
        space = room - size_of({PREFIX + name: _text("")})
        raw = re.sub(REFUSED_BY_SQS, "\ufffd", text).encode()
        if len(raw) > space > 0 and name in ("message", "traceback"):
            raw = raw[:space] if name == "message" else raw[-space:]
        kept = raw.decode(errors="ignore")
        if kept and len(raw) <= space and len(attributes) < MAX_ATTRIBUTES:
            attributes[PREFIX + name] = _text(kept)
            room = space - len(raw)
    group = record.get("attributes", {}).get("MessageGroupId")
    dedup = record["messageId"] if fifo else None
    return Outgoing(body, MAX_BYTES - room, 0, group or dedup, dedup, attributes)


def reason(record: Record) -> dict[str, str]:
    """Return what `write` noted. It is empty for a letter that SQS moved itself."""
    return {
        name.removeprefix(PREFIX): attribute.get("stringValue") or ""
        for name, attribute in (record.get("messageAttributes") or {}).items()
        if name.startswith(PREFIX) and name != _PACKED
    }


def own_attributes(record: Record) -> Attributes:
    """Return the attributes that the message's producer set."""
    attributes = record.get("messageAttributes") or {}
    if _PACKED in attributes:
        attributes = json.loads(attributes[_PACKED]["stringValue"])
    own = {}
    for name, attribute in attributes.items():
        kind = attribute.get("dataType", "String")
        field = "binaryValue" if kind.startswith("Binary") else "stringValue"
        if attribute.get(field) and not name.startswith(PREFIX):
            own[name] = {"dataType": kind, field: attribute[field]}
    return own


def redrive_note(record: Record) -> tuple[str, str]:
    text = own_attributes(record).get(REDRIVE, {}).get("stringValue", "")
    sweep, _, id = text.partition(" ")
    return sweep, id


def size_of(attributes: Attributes) -> int:
    """Count bytes as SQS does: names, types and values."""
    return sum(
        len(f"{name}{each['dataType']}{each.get('stringValue', '')}".encode())
        + len(each.get("binaryValue", "").rstrip("=")) * 3 // 4
        for name, each in attributes.items()
    )


def _text(value: str) -> dict[str, Any]:
    return {"dataType": "String", "stringValue": value}
