"""The message format: JSON that any language can send."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from pydantic_core import SchemaValidator, ValidationError, to_json
from pydantic_core import core_schema as schema

from joblane.errors import InvalidMessageError, JobTooLargeError, NewerMessageError
from joblane.model.queue import MAX_BYTES

VERSION = 1
MAX_SCHEDULER_INPUT = 256_000
#: Scheduler puts the tick's time in place of this.
SCHEDULED_TIME = "<aws.scheduler.scheduled-time>"

#: A body's JSON object, or a part of one. `docs/formats.md` describes each field.
Fields = Mapping[str, Any]
#: Message attributes, in the shape that Lambda gives them.
Attributes = Mapping[str, Mapping[str, Any]]
Schemas = Mapping[str, schema.CoreSchema]


class Envelope(NamedTuple):
    """A message, with any fields and attributes that this release does not know."""

    fields: Fields
    attributes: Attributes = {}
    #: The FIFO or fair-queue group.
    group: str | None = None
    #: The text to send as it is, in place of the fields.
    body: str | None = None

    def changed(self, **changes: Any) -> Envelope:
        """Return it with other fields. None takes a field out."""
        gone = {name for name, value in changes.items() if value is None}
        fields = {**self.fields, **changes}
        kept = {name: value for name, value in fields.items() if name not in gone}
        return Envelope(kept, self.attributes, self.group)


COUNT = schema.int_schema(ge=0, le=10**9)
FLAG = schema.bool_schema()
NAME = schema.str_schema(min_length=1, max_length=512, coerce_numbers_to_str=True)
TIME = schema.float_schema(ge=0, le=1e11)


def object_of(required: Schemas, optional: Schemas, ref: str | None = None) -> schema.CoreSchema:
    """Return the schema of a JSON object that keeps the fields which it does not know."""
    fields = {name: schema.typed_dict_field(inner) for name, inner in required.items()}
    for name, inner in optional.items():
        # Other languages write null for a field that is not set.
        fields[name] = schema.typed_dict_field(schema.nullable_schema(inner), required=False)
    return schema.typed_dict_schema(fields, extra_behavior="allow", ref=ref)


def _unset() -> schema.CoreSchema:
    itself = schema.definition_reference_schema("unset")
    parts = {
        "fields": schema.list_schema(schema.str_schema()),
        "parts": schema.dict_schema(values_schema=itself),
        "headers": schema.dict_schema(values_schema=itself),
        "each": itself,
    }
    return schema.definitions_schema(itself, [object_of({}, parts, ref="unset")])


_JOB = schema.str_schema(min_length=1, max_length=512)
_CORE: Schemas = {
    "v": COUNT,
    "id": NAME,
    "data": schema.any_schema(),
    "headers": schema.dict_schema(),
    "unset": _unset(),
    "due": TIME,
    "hops": COUNT,
    "runs": COUNT,
    "allowed": COUNT,
    "step": COUNT,
    "state": schema.any_schema(),
    "home": NAME,
    "trace": schema.dict_schema(values_schema=schema.str_schema()),
}


class Format:
    """Reads bodies with the core's fields and `added` ones.

    Of version 2, it knows only the messages that have one of the `newer` fields.
    """

    def __init__(self, added: Schemas, newer: Collection[str]) -> None:
        self.known = frozenset({"job", *_CORE, *added})
        self.newer = frozenset(newer)
        self._validator = SchemaValidator(object_of({"job": _JOB}, {**_CORE, **added}))

    def decode(self, body: str) -> Fields:
        """Parse a body. Errors say what is wrong without quoting it."""
        if len(body) > MAX_BYTES:
            raise InvalidMessageError("The body is over SQS's limit of 1 MiB.")
        try:
            fields: Fields = self._validator.validate_json(body.removeprefix("\ufeff"))
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            named = self.known | {"queue", "delay", "group"}
            path = ".".join(str(step) for step in first["loc"] if step in named)
            problem = f"{path!r}: {first['msg']}" if path else first["msg"]
        else:
            version = fields.get("v") or VERSION
            if version > VERSION and not (version == 2 and any(map(fields.get, self.newer))):
                raise NewerMessageError(f"Message format {version} needs a later Joblane.")
            return fields
        raise InvalidMessageError(f'The body is not {{"job": NAME, "data": {{...}}}}. {problem}.')


def encode(fields: Fields) -> tuple[str, int]:
    """Return a body that SQS accepts, and its size in bytes."""
    raw = escape_for_sqs(to_json({"v": VERSION, **fields}, inf_nan_mode="strings"))
    check_size(fields, len(raw))
    return raw.decode(), len(raw)


def check_size(fields: Fields, size: int) -> None:
    if size > MAX_BYTES:
        raise JobTooLargeError(
            f"Job {fields.get('job', '')!r} is {size:,} bytes, over SQS's limit of 1 MiB "
            f"({MAX_BYTES:,}). Store the payload elsewhere, such as S3, and pass its key."
        )


def size_of(attributes: Attributes) -> int:
    """Count bytes as SQS does: names, types and values."""
    return sum(
        len(f"{name}{each['dataType']}{each.get('stringValue', '')}".encode())
        + len(each.get("binaryValue", "").rstrip("=")) * 3 // 4
        for name, each in attributes.items()
    )


def escape_for_sqs(raw: bytes) -> bytes:
    """Escape the two characters that JSON allows and SQS does not."""
    if raw.isascii():
        return raw
    return raw.replace("\ufffe".encode(), rb"\ufffe").replace("\uffff".encode(), rb"\uffff")


def for_scheduler(body: str) -> str:
    """Escape what Scheduler or CloudFormation would take for a placeholder in a body."""
    return body.replace("<", r"\u003c").replace("{{", r"{\u007b").replace("${", r"\u0024{")


def new_id() -> str:
    # Not `random`, whose state SnapStart clones.
    return os.urandom(16).hex()


def digest(*parts: Any) -> str:
    """Return a short key that stands for JSON values."""
    import hashlib

    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def tick_of(fields: Fields) -> float | None:
    """Return the time of a received tick, or None for any other message."""
    return parse_time(text) if (text := fields.get("scheduled_at")) else None


def tick_id(job: str, data: Any, tick: float | None) -> str:
    return f"tick-{digest(job, data, tick)}"


def format_time(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat().replace("+00:00", "Z")


def parse_time(text: str) -> float:
    moment = datetime.fromisoformat(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
