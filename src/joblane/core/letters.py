"""The dead-letter format: the body unchanged, and the reason in attributes."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Mapping
from typing import Any

from joblane.core.delivery import Delivery
from joblane.core.failure import Failure
from joblane.core.ports import Record
from joblane.model.message import Attributes, Envelope, format_time, size_of
from joblane.model.queue import MAX_ATTRIBUTES, MAX_BYTES

PREFIX = "joblane."
#: Set by a redrive to its own id and the job's. A dead letter keeps it.
REDRIVE = "joblane-redrive"
_PACKED = f"{PREFIX}attributes"
REFUSED_BY_SQS = "[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]"


def write(delivery: Delivery, attempts: int, failure: Failure, now: float) -> Envelope:
    """Return a dead letter. Beside a large body the reason gives way, traceback first."""
    body = delivery.envelope.body or ""
    reason = {
        "error": failure.error,
        "job": delivery.job,
        "attempts": str(attempts),
        "time": format_time(now),
        "id": delivery.id,
        "message": failure.message,
        "traceback": failure.traceback,
    }
    attributes = dict(delivery.envelope.attributes)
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
    return Envelope({"job": delivery.job}, attributes, delivery.envelope.group, body)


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
        with contextlib.suppress(ValueError, TypeError, KeyError, AttributeError):
            packed = json.loads(attributes[_PACKED]["stringValue"])
            attributes = {name: dict(attribute) for name, attribute in packed.items()}
    own = {}
    for name, attribute in attributes.items():
        kind = attribute.get("dataType", "String")
        field = "binaryValue" if kind.startswith("Binary") else "stringValue"
        if attribute.get(field) and not name.startswith(PREFIX):
            own[name] = {"dataType": kind, field: attribute[field]}
    return own


def redrive_note(sweep: str, id: str) -> Attributes:
    return {REDRIVE: _text(f"{sweep} {id}")}


def redriven_by(attributes: Attributes) -> str:
    return _note(attributes)[0]


def redriven_id(attributes: Attributes) -> str:
    return _note(attributes)[2] if attributes else ""


def passed_on(envelope: Envelope) -> Envelope:
    """Return a message without what a redrive noted, for its copy or its successor."""
    attributes = {name: each for name, each in envelope.attributes.items() if name != REDRIVE}
    return envelope._replace(attributes=attributes)


def _note(attributes: Attributes) -> tuple[str, str, str]:
    return str(attributes.get(REDRIVE, {}).get("stringValue", "")).partition(" ")


def _text(value: str) -> dict[str, Any]:
    return {"dataType": "String", "stringValue": value}
