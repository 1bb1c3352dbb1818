"""Events of other services that a job can be bound to with `on=`."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

_LOGICAL_ID = re.compile(r"[A-Za-z0-9]{1,255}")
_S3_EVENTS = ("ObjectCreated", "ObjectRemoved")


class EventBridge(NamedTuple):
    """Events from `source` on `bus`, which is a name or an ARN. The job's data is their detail."""

    source: str
    detail_type: str | None = None
    bus: str = "default"

    def check(self) -> None:
        for text in (self.source, self.detail_type or "-", self.bus):
            if not (isinstance(text, str) and text) or "{{" in text:
                raise ValueError(f"EventBridge takes plain names, not {text!r}")

    def matches(self, source: str, detail_type: str) -> bool:
        return source == self.source and self.detail_type in (None, detail_type)

    def overlaps(self, other: EventBridge) -> bool:
        return self.matches(other.source, other.detail_type or self.detail_type or "")


class Sns(NamedTuple):
    """Messages of `topic`, an ARN or a logical id. The job's data is the message.

    Raw messages do not name their topic, so a queue can have only one raw binding.
    """

    topic: str
    raw: bool = False

    @property
    def in_stack(self) -> bool:
        return bool(_LOGICAL_ID.fullmatch(self.topic))

    def check(self) -> None:
        if not (self.in_stack or re.fullmatch(r"arn:[\w-]+:sns:[\w-]+:\d+:[\w.-]+", self.topic)):
            raise ValueError(f"Sns takes a topic's ARN or logical id, not {self.topic!r}")

    def matches(self, arn: str) -> bool:
        return _is(self.topic, arn) if self.in_stack else arn == self.topic

    def overlaps(self, other: Sns) -> bool:
        return self.topic == other.topic or (self.raw and other.raw)


class S3(NamedTuple):
    """Changes to objects in `bucket`, a name or (with a capital in it) a logical id.

    The job's data has `bucket`, `key`, `event`, `size`, `version_id` and the whole `record`.
    """

    bucket: str
    events: Sequence[str] = ("ObjectCreated",)
    prefix: str = ""
    suffix: str = ""

    @property
    def in_stack(self) -> bool:
        return bool(_LOGICAL_ID.fullmatch(self.bucket)) and not self.bucket.islower()

    def check(self) -> None:
        if not (self.in_stack or re.fullmatch(r"[a-z0-9][a-z0-9.-]{2,62}", self.bucket)):
            raise ValueError(f"S3 takes a bucket's name or logical id, not {self.bucket!r}")
        if not self.events or not set(self.events) <= set(_S3_EVENTS):
            raise ValueError(f"S3's events is a list of {' and '.join(_S3_EVENTS)}")
        if "{{" in self.prefix + self.suffix or "*" in self.prefix + self.suffix:
            raise ValueError("S3's prefix and suffix are plain text, with no * or {{")

    def matches(self, bucket: str, event: str, key: str) -> bool:
        ours = _is(self.bucket, bucket) if self.in_stack else bucket == self.bucket
        return (
            ours
            and event in self.events
            and key.startswith(self.prefix)
            and key.endswith(self.suffix)
        )

    def overlaps(self, other: S3) -> bool:
        return (
            self.bucket == other.bucket
            and bool(set(self.events) & set(other.events))
            and (self.prefix.startswith(other.prefix) or other.prefix.startswith(self.prefix))
            and (self.suffix.endswith(other.suffix) or other.suffix.endswith(self.suffix))
        )


Trigger = EventBridge | Sns | S3


def variable(logical_id: str) -> str:
    """Return the variable in which the template says what a logical id came to be."""
    return f"JOBLANE_REF_{logical_id.upper()}"


def _is(logical_id: str, name: str) -> bool:
    known = os.environ.get(variable(logical_id))
    # Away from the stack, go by the names that CloudFormation makes, which contain the id.
    # `sam local` gives the id itself as the value.
    return (
        name == known if known not in (None, "", logical_id) else logical_id.lower() in name.lower()
    )
