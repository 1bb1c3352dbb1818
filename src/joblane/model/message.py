"""The message format: JSON that any language can send."""

from __future__ import annotations

import os
from datetime import UTC, datetime
from typing import Any, Required, TypedDict, cast

from pydantic_core import SchemaValidator, ValidationError, to_json
from pydantic_core import core_schema as schema

from joblane.errors import InvalidMessageError, JobTooLargeError, NewerMessageError
from joblane.model.parts import Unset
from joblane.model.queue import LONGEST_DELAY, MAX_BYTES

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


class Content(TypedDict, total=False):
    """The fields that carry a job's arguments."""

    data: Any
    headers: dict[str, Any]
    unset: Unset


class Message(Content, total=False):
    """A decoded body. `docs/formats.md` describes each field."""

    v: int
    job: Required[str]
    id: str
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


_TIME = schema.float_schema(ge=0, le=1e11)


def _object(
    required: dict[str, schema.CoreSchema],
    optional: dict[str, schema.CoreSchema],
    ref: str | None = None,
) -> schema.CoreSchema:
    fields = {name: schema.typed_dict_field(inner) for name, inner in required.items()}
    for name, inner in optional.items():
        # Other languages write null for a field that is not set.
        fields[name] = schema.typed_dict_field(schema.nullable_schema(inner), required=False)
    return schema.typed_dict_schema(fields, ref=ref)


_LINK, _UNSET = map(schema.definition_reference_schema, ("link", "unset"))
_FOLLOWERS: dict[str, schema.CoreSchema] = {
    "headers": schema.dict_schema(),
    "due": _TIME,
    "channel": _NAME,
    "then": _LINK,
    "on_error": schema.dict_schema(values_schema=_LINK),
}
_DEFINITIONS = [
    _object(
        {"job": _NAME, "id": _NAME, "queue": _NAME},
        {"delay": schema.float_schema(ge=0, le=LONGEST_DELAY), "group": _NAME, **_FOLLOWERS},
        ref="link",
    ),
    _object(
        {},
        {
            "fields": schema.list_schema(schema.str_schema()),
            "parts": schema.dict_schema(values_schema=_UNSET),
            "headers": schema.dict_schema(values_schema=_UNSET),
            "each": _UNSET,
        },
        ref="unset",
    ),
]
_OPTIONAL: dict[str, schema.CoreSchema] = {
    "v": _COUNT,
    "id": _NAME,
    "data": schema.any_schema(),
    "unset": _UNSET,
    "schedule": _COUNT,
    "scheduled_at": _NAME,
    "every": schema.int_schema(ge=1),
    "hops": _COUNT,
    "runs": _COUNT,
    "allowed": _COUNT,
    "step": _COUNT,
    "state": schema.any_schema(),
    "once": schema.bool_schema(),
    "track": schema.bool_schema(),
    "ticket": _NAME,
    "member": _object(
        {"group": _NAME, "index": _COUNT, "size": schema.int_schema(ge=1, le=10**9)}, {}
    ),
    **_FOLLOWERS,
    "trace": schema.dict_schema(values_schema=schema.str_schema()),
}
_ENVELOPE = SchemaValidator(
    schema.definitions_schema(
        _object({"job": schema.str_schema(min_length=1, max_length=512)}, _OPTIONAL), _DEFINITIONS
    )
)


def message_for(job: str, id: str | None, content: Content) -> Message:
    message: Any = {"job": job, "id": id, **content} if id else {"job": job, **content}
    return cast(Message, message)


def decode(body: str) -> Message:
    """Parse a body. Errors say what is wrong without quoting it."""
    if len(body) > MAX_BYTES:
        raise InvalidMessageError("The body is over SQS's limit of 1 MiB.")
    try:
        message: Message = _ENVELOPE.validate_json(body.removeprefix("\ufeff"))
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        fields = [
            step for step in first["loc"] if step in ("job", "queue", "delay", "group", *_OPTIONAL)
        ]
        where = f"{'.'.join(map(str, fields))!r}: " if fields else ""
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
    raw = escape_for_sqs(to_json({"v": VERSION, **message}, inf_nan_mode="strings"))
    if len(raw) > MAX_BYTES:
        raise JobTooLargeError(
            f"Job {message['job']!r} is {len(raw):,} bytes, over SQS's limit of 1 MiB "
            f"({MAX_BYTES:,}). Store the payload elsewhere, such as S3, and pass its key."
        )
    return raw.decode(), len(raw)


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
    import json

    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def tick_id(job: str, data: Any, tick: float | None) -> str:
    return f"tick-{digest(job, data, tick)}"


def format_time(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat().replace("+00:00", "Z")


def parse_time(text: str) -> float:
    moment = datetime.fromisoformat(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
