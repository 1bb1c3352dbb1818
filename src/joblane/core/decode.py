"""From a record to the job that it asks for."""

from __future__ import annotations

import re
from typing import Any

from pydantic_core import from_json

from joblane.core.outcome import Outcome, deferred, skipped
from joblane.core.ports import Address, Record
from joblane.core.run import Run
from joblane.core.system import System
from joblane.errors import (
    DeclarationError,
    HopLimitError,
    InvalidMessageError,
    JoblaneError,
    UnknownEventError,
)
from joblane.model import digits
from joblane.model.message import SCHEDULED_TIME, Message, parse_time, tick_id
from joblane.model.message import decode as decode_body
from joblane.model.queue import MAX_BYTES
from joblane.model.signature import Signature
from joblane.units import MINUTE

_BARE_FLOAT = re.compile(r"\d[.eE][-+\deE]++\s*+[,\]}]")
_PLAIN = frozenset({"v", "job", "id", "data", "headers", "unset"})


def decode(system: System, source: Address | None, record: Record) -> Run:
    """Return a record's run. It has an outcome already if it is invalid or early."""
    run = Run(system, source, record)
    run.id = record["messageId"]
    try:
        _route(run, _read(run))
    except (InvalidMessageError, HopLimitError) as error:
        run.outcome = Outcome("dead", error=error)
    except Exception as error:
        if not isinstance(record.get("body"), str):
            raise UnknownEventError(
                "A record's body is not a string. SQS delivers text, so write the job as a JSON "
                "string there, or make the event with joblane event."
            ) from None
        run.problem = error  # Such as a later format, or an event that no job is bound to yet.
    return run


def _read(run: Run) -> Message:
    body, registry = run.record.get("body") or "", run.system.registry
    try:
        message = decode_body(body)
    except InvalidMessageError:
        if len(body) <= MAX_BYTES and (foreign := _read_foreign(run, body)):
            return foreign
        raise
    if registry.plain and run.source and run.source.queue.name in registry.plain:
        # Another system's JSON may happen to have a field called "job".
        known = "v" in message or message["job"] in registry.names
        ours = known and ("data" in message or _is_bare_tick(message, body))
        return message if ours else _read_foreign(run, body) or message
    return message


def _is_bare_tick(message: Message, body: str) -> bool:
    return "scheduled_at" in message and len(from_json(body.removeprefix("\ufeff"))) == len(message)


def _read_foreign(run: Run, body: str) -> Message | None:
    from joblane.features.triggers import read_body

    message = read_body(run, body)
    run.foreign = message is not None
    return message


def _route(run: Run, message: Message) -> None:
    run.message = message
    run.id = message.get("id") or run.id
    registry = run.system.registry
    try:
        run.spec = spec = registry.names.get(message["job"]) or registry.find(message["job"])
        run.name = spec.name
        # Loaded here, since a job's timeout should neither pay for an import nor interrupt one.
        if spec.signature.takes_decimals:
            _keep_digits(run, spec.signature)
        if spec.is_async:
            import joblane.process.loop  # noqa: F401
    except JoblaneError as error:
        run.problem = error
    if not _PLAIN.issuperset(message) or (run.spec and run.spec.track):
        _read_extras(run, message)


def _keep_digits(run: Run, signature: Signature) -> None:
    message, body = run.message, run.record["body"]
    if run.foreign or _BARE_FLOAT.search(body):
        exact = message if run.foreign else digits.parse(body.removeprefix("\ufeff"))
        message["data"], headers = signature.spell_out(exact.get("data"), exact.get("headers"))
        if headers:
            message["headers"] = headers


def _read_extras(run: Run, message: Message) -> None:
    run.tracked = bool(message.get("track") or (run.spec and run.spec.track))
    run.followed = run.tracked or any(map(message.get, ("channel", "then", "on_error", "member")))
    _read_tick(run, message.get("scheduled_at"))
    _check_successors(run, message)
    if (message.get("hops") or 0) > run.system.max_hops:
        raise HopLimitError(
            f"A chain of jobs that enqueue jobs passed the hop limit of {run.system.max_hops}. "
            "Continue long work with Snooze, or raise Router(max_hops=)."
        )
    if (early := (message.get("due") or 0) - run.system.clock.now()) > 0:
        run.outcome = deferred("it is not due yet", early)


def _check_successors(run: Run, message: Message) -> None:
    """Before the job runs, since its result would have nowhere to go."""
    try:
        for link in filter(None, (message.get("then"), *(message.get("on_error") or {}).values())):
            run.system.registry.queue_of(link)
    except DeclarationError as error:
        run.problem = DeclarationError(f"A successor of job {run.name!r} cannot be sent. {error}")


def _read_tick(run: Run, text: Any) -> None:
    if text is None:
        return
    if text == SCHEDULED_TIME:
        # Emulators leave the placeholder in; the time of sending is the next best thing.
        sent = run.record.get("attributes", {}).get("SentTimestamp")
        run.tick = int(sent) // 1000 if sent else int(run.system.clock.now())
    else:
        try:
            run.tick = parse_time(text)
        except (ValueError, OverflowError):
            raise InvalidMessageError("'scheduled_at' is not an ISO 8601 time.") from None
    if (every := run.message.get("every")) and run.tick % every >= MINUTE:
        run.outcome = skipped("this tick falls between two of the interval's")
    if not run.message.get("id"):
        run.id = tick_id(run.name, run.data, run.tick)
