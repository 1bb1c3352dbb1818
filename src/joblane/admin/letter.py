"""A dead letter as an operator sees it, and the job that sending it back makes."""

from __future__ import annotations

import json
from collections.abc import Collection
from decimal import Decimal
from typing import Any, NamedTuple

from joblane.core import letters
from joblane.core.ports import Address, Attributes, Outgoing, Record
from joblane.core.produce import Prepared
from joblane.errors import InvalidDataError, JoblaneError
from joblane.model import digits
from joblane.model.message import (
    Message,
    decode,
    digest,
    escape_for_sqs,
    format_time,
    new_id,
    parse_time,
)
from joblane.model.queue import MAX_ATTRIBUTES, MAX_BYTES, Queue
from joblane.model.registry import Registry

_NO_REASON = {"error": "MovedBySqs", "message": "it was received too often, and has no reason"}


class Letter(NamedTuple):
    id: str
    job: str
    queue: str
    error_type: str
    message: str
    attempts: int | None
    time: str
    traceback: str
    body: str
    attributes: Attributes
    group: str | None

    @classmethod
    def of(cls, queue: Queue, record: Record) -> Letter:
        reason, system = letters.reason(record), record["attributes"]
        reason = reason if "error" in reason else reason | _NO_REASON
        known: Any = {} if "job" in reason and "id" in reason else _envelope(record["body"]) or {}
        attempts = reason.get("attempts", "")
        return cls(
            reason.get("id") or known.get("id") or record["messageId"],
            reason.get("job") or known.get("job") or "(unreadable)",
            queue.name,
            reason.get("error", ""),
            reason.get("message", ""),
            int(attempts) if attempts.isdecimal() else None,
            reason.get("time") or format_time(int(system["SentTimestamp"]) / 1000),
            reason.get("traceback", ""),
            record["body"],
            letters.own_attributes(record),
            system.get("MessageGroupId"),
        )

    @classmethod
    def imported(cls, fields: Any, registry: Registry) -> Letter:
        """Read a line that `exported` wrote, and somebody may have edited."""
        if not (isinstance(fields, dict) and fields.get("body") and "queue" in fields):
            raise InvalidDataError('It needs a "queue" and a "body".')
        body = fields["body"] if isinstance(fields["body"], str) else digits.write(fields["body"])
        message = _envelope(body)
        if message and (spec := registry.names.get(message["job"])):
            spec.signature.read(message)
        if len(body.encode()) > MAX_BYTES:
            raise InvalidDataError("Its body is over 1 MiB.")
        attributes = letters.own_attributes({"messageAttributes": fields.get("attributes")})
        id, queue = str(fields.get("id") or new_id()), registry.queue(fields["queue"]).name
        return cls(id, "", queue, "", "", None, "", "", body, attributes, fields.get("group"))

    @property
    def error(self) -> str:
        return f"{self.error_type}: {self.message}" if self.message else self.error_type

    def summary(self) -> dict[str, Any]:
        names = ("id", "job", "queue", "error", "error_type", "attempts", "time")
        return {name: getattr(self, name) for name in names}

    def exported(self) -> dict[str, Any]:
        """The body is given as JSON, which is easier to edit, wherever that loses nothing."""
        body: Any = self.body
        try:
            parsed = json.loads(body)
            exact = json.loads(json.dumps(parsed), parse_float=Decimal)
            if (
                isinstance(parsed, dict)
                and parsed
                and exact == json.loads(body, parse_float=Decimal)
            ):
                body = parsed
        except (ValueError, RecursionError):
            pass
        rest = {"attributes": self.attributes, "group": self.group, "traceback": self.traceback}
        return {**self.summary(), "body": body, **rest}

    def revived(self, queue: Queue, sweep: str, seed: str) -> Prepared:
        """Return the job with its id and fresh attempts. `sweep` marks who sent it back, and
        sending one `seed` twice to a FIFO queue makes one job."""
        body, message = self.body, _envelope(self.body)
        if message and ("data" in message or "v" in message):
            fields = digits.parse(body.removeprefix("\ufeff"))
            fresh = {k: v for k, v in fields.items() if k not in ("runs", "allowed", "hops")}
            renewed = escape_for_sqs(
                digits.write(fresh | {"id": message.get("id") or self.id}).encode()
            )
            changed = fresh != fields or not message.get("id")
            body = renewed.decode() if changed and len(renewed) <= MAX_BYTES else body
        note = {"dataType": "String", "stringValue": f"{sweep} {self.id}"}
        attributes: Attributes = {**self.attributes, letters.REDRIVE: note}
        size = len(body.encode())
        if len(attributes) > MAX_ATTRIBUTES or size + letters.size_of(attributes) > MAX_BYTES:
            attributes = self.attributes
        group = self.group or ("default" if queue.fifo else None)
        dedup = digest("redrive", seed) if queue.fifo else None
        outgoing = Outgoing(body, size + letters.size_of(attributes), 0, group, dedup, attributes)
        sent: Message = {**(message or {"job": self.job}), "id": self.id}
        return Prepared(Address(queue), sent, outgoing)


class Selection(NamedTuple):
    """Letters that meet every condition that is given."""

    ids: Collection[str] = ()
    jobs: Collection[str] = ()
    error: str | None = None
    since: float | None = None

    def holds(self, letter: Letter) -> bool:
        return (
            (not self.ids or letter.id in self.ids)
            and (not self.jobs or letter.job in self.jobs)
            and (self.error or "").lower() in letter.error.lower()
            and (self.since is None or parse_time(letter.time) >= self.since)
        )


def with_identity(queue: Queue, record: Record) -> Record:
    """A letter that SQS moved takes its id and time from the message, which a copy would lose."""
    letter, attributes = Letter.of(queue, record), record["messageAttributes"]
    added = {
        letters.PREFIX + name: {"dataType": "String", "stringValue": value}
        for name, value in (("id", letter.id), ("time", letter.time))
    } | attributes
    size = len(record["body"].encode()) + letters.size_of(added)
    fits = len(added) <= MAX_ATTRIBUTES and size <= MAX_BYTES
    return record | {"messageAttributes": added if fits else attributes}


def _envelope(body: str) -> Message | None:
    try:
        return decode(body)
    except JoblaneError:
        return None
