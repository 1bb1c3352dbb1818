"""`then` and `on_error`. A chain travels whole in its first message, as nested links."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

from joblane.core import produce as producer
from joblane.core.ports import Address, Value
from joblane.core.system import System
from joblane.errors import InvalidDataError, code_of
from joblane.model.message import Link, Message, new_id
from joblane.producer.options import Options, Successor, channel_name, delay_of

if TYPE_CHECKING:
    from joblane.core.run import Run

_MAX_LINKS = 50


def links(system: System, options: Options, depth: int = 0) -> dict[str, Any]:
    """Return the message fields for a job's `then` and `on_error`."""
    if depth > _MAX_LINKS:
        raise InvalidDataError(f"A chain has at most {_MAX_LINKS} links; enqueue from a job.")
    fields: dict[str, Any] = {}
    if then := options.get("then"):
        fields["then"] = link(system, then, depth)
    if branches := options.get("on_error"):
        if not isinstance(branches, Mapping):
            raise InvalidDataError('on_error maps codes to jobs: {"CODE": job}.')
        fields["on_error"] = {code_of(c): link(system, job, depth) for c, job in branches.items()}
    return fields


def link(system: System, successor: Successor | str, depth: int = 0) -> Link:
    if not isinstance(successor, str | Successor):
        raise InvalidDataError(f"A successor is a job or its name, not {type(successor).__name__}.")
    name, options = (
        (successor, Options())
        if isinstance(successor, str)
        else (successor.name, successor.delivery)
    )
    spec, now = system.registry.find(name), system.clock.now()
    delay = delay_of(spec.name, system.registry.queues[spec.queue], options, now)
    # Its id is fixed now, so that a step which is repeated sends the same job.
    fields: dict[str, Any] = {
        "job": spec.name,
        "id": options.get("key") or new_id(),
        "queue": spec.queue,
        "due" if options.get("at") else "delay": now + delay if options.get("at") else delay,
        "group": options.get("group"),
        "headers": dict(options.get("headers") or {}),
        "channel": channel_name(options),
        **links(system, options, depth + 1),
    }
    return cast(Link, {key: value for key, value in fields.items() if value})


def send_successor(run: Run, result: Value) -> str | None:
    """Send the job that follows a finished one, and return its id."""
    message = run.message
    inherited: Any = {key: message.get(key) for key in ("channel", "member", "hops", "trace")}
    inherited["headers"], group = dict(run.headers), run.group
    if "code" in result:
        following, data = (message.get("on_error") or {}).get(result["code"]), run.data
        inherited["unset"] = message.get("unset")
        inherited["headers"] |= {"error_code": result["code"], "error_message": result["message"]}
    else:
        following, data = message.get("then"), result.get("output")
        inherited["unset"] = result.get("unset")
    if not following:
        return None
    send(run.system, following, {} if data is None else data, inherited, group)
    return following["id"]


def send(
    system: System, link: Link, data: Any, inherited: dict[str, Any], group: str | None = None
) -> None:
    spec = system.registry.names.get(link["job"])
    fields: dict[str, Any] = {
        **inherited,
        **{key: link.get(key) for key in ("job", "id", "then", "on_error")},
        "headers": {**(inherited.get("headers") or {}), **(link.get("headers") or {})},
        "channel": link.get("channel") or inherited.get("channel"),
        "hops": (inherited.get("hops") or 0) + 1,
        "track": spec and spec.track,
        "once": True,
    }
    message = cast(Message, {key: value for key, value in fields.items() if value} | {"data": data})
    delay = link.get("delay") or max((link.get("due") or 0) - system.clock.now(), 0)
    to = Address(system.registry.queue_of(link))
    producer.send(system, producer.pack(system, to, message, delay, link.get("group") or group))
