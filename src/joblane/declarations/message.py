"""The message format: JSON that any language can send."""

from __future__ import annotations

import os
from datetime import UTC, datetime
from typing import Any, Required, TypedDict

from pydantic_core import SchemaValidator, ValidationError, to_json
from pydantic_core import core_schema as schema

from joblane.declarations.errors import InvalidMessageError, JobTooLargeError, NewerMessageError
from joblane.declarations.queue import MAX_BYTES

VERSION = 1
MAX_SCHEDULER_INPUT = 256_000
#: Scheduler puts the tick's time in place of this.
SCHEDULED_TIME = "<aws.scheduler.scheduled-time>"


class Link(TypedDict, total=False):
    """A job to send when another has ended."""

    job: Required[str]
    id: Required[str]
    queue: Required[str]
    delay: float
    due: float
    group: str
    headers: dict[str, Any]
    channel: str
    then: Link
    on_error: dict[str, Link]


class Member(TypedDict):
    group: str
    index: int
    size: int


class Message(TypedDict, total=False):
    """A decoded body. `docs/formats.md` describes each field."""

    v: int
    job: Required[str]
    id: str
    data: Any
    headers: dict[str, Any]
    schedule: int
    scheduled_at: str
    every: int
    due: float
    hops: int
    runs: int
    allowed: int
    step: int
    state: Any
    once: bool
    track: bool
    ticket: str
    channel: str
    then: Link
    on_error: dict[str, Link]
    member: Member
    trace: dict[str, str]


_COUNT = schema.int_schema(ge=0, le=10**9)
_NAME = schema.str_schema(min_length=1, max_length=512, coerce_numbers_to_str=True)


def _object(**fields: schema.CoreSchema) -> schema.CoreSchema:
    required = {name: schema.typed_dict_field(inner) for name, inner in fields.items()}
    return schema.typed_dict_schema(required, extra_behavior="allow")


_LINK = _object(job=_NAME, id=_NAME, queue=_NAME)
_OPTIONAL: dict[str, schema.CoreSchema] = {
    "v": _COUNT,
    "id": _NAME,
    "data": schema.any_schema(),
    "headers": schema.dict_schema(),
    "schedule": _COUNT,
    "scheduled_at": _NAME,
    "every": schema.int_schema(ge=1),
    "due": schema.float_schema(ge=0, le=1e11),
    "hops": _COUNT,
    "runs": _COUNT,
    "allowed": _COUNT,
    "step": _COUNT,
    "state": schema.any_schema(),
    "once": schema.bool_schema(),
    "track": schema.bool_schema(),
    "ticket": _NAME,
    "channel": _NAME,
    "then": _LINK,
    "on_error": schema.dict_schema(values_schema=_LINK),
    "member": _object(group=_NAME, index=_COUNT, size=schema.int_schema(ge=1, le=10**9)),
    "trace": schema.dict_schema(values_schema=schema.str_schema()),
}


def _optional(inner: schema.CoreSchema) -> schema.TypedDictField:
    # Other languages write null for a field that is not set.
    return schema.typed_dict_field(schema.nullable_schema(inner), required=False)


_ENVELOPE = SchemaValidator(
    schema.typed_dict_schema(
        {
            "job": schema.typed_dict_field(schema.str_schema(min_length=1, max_length=512)),
            **{name: _optional(inner) for name, inner in _OPTIONAL.items()},
        }
    )
)


def decode(body: str) -> Message:
    """Parse a body. Errors say what is wrong without quoting it."""
    if len(body) > MAX_BYTES:
        raise InvalidMessageError("The body is over SQS's limit of 1 MiB.")
    try:
        message: Message = _ENVELOPE.validate_json(body.removeprefix("\ufeff"))
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        where = f"{first['loc'][0]!r}: " if first["loc"] else ""
        problem = f"{where}{first['msg']}"
    else:
        # Of version 2, this release knows only the ticks that carry `every`.
        if (version := message.get("v") or VERSION) > VERSION and not (
            version == 2 and message.get("every")
        ):
            raise NewerMessageError(f"Message format {message['v']} needs a later Joblane.")
        return message
    raise InvalidMessageError(f'The body is not {{"job": NAME, "data": {{...}}}}. {problem}.')


def encode(message: Message) -> tuple[str, int]:
    """Return a body that SQS accepts, and its size in bytes."""
    raw = to_json({"v": VERSION, **message}, inf_nan_mode="strings")
    if not raw.isascii():
        # JSON allows these two characters and SQS does not.
        raw = raw.replace("\ufffe".encode(), rb"\ufffe").replace("\uffff".encode(), rb"\uffff")
    if len(raw) > MAX_BYTES:
        raise JobTooLargeError(
            f"Job {message['job']!r} is {len(raw):,} bytes, over SQS's limit of 1 MiB "
            f"({MAX_BYTES:,}). Store the payload elsewhere, such as S3, and pass its key."
        )
    return raw.decode(), len(raw)


def for_scheduler(body: str) -> str:
    """Escape what Scheduler or CloudFormation would take for a placeholder in a body."""
    return body.replace("<", r"\u003c").replace("{{", r"{\u007b").replace("${", r"\u0024{")


def new_id() -> str:
    # Not `random`, whose state SnapStart clones.
    return os.urandom(16).hex()


def digest(*parts: Any) -> str:
    """Return a short key that stands for JSON values."""
    import hashlib
    import json

    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def format_time(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat().replace("+00:00", "Z")


def parse_time(text: str) -> float:
    moment = datetime.fromisoformat(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
