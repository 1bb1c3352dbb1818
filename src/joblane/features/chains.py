"""`then` and `on_error`. A chain travels whole in its first message, as nested links."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

from pydantic_core import core_schema as schema

from joblane.core import letters, produce
from joblane.core.feature import Feature
from joblane.core.outcome import Finished, Outcome
from joblane.core.ports import Address, Prepared, Record, Value
from joblane.core.system import System
from joblane.errors import DeclarationError, InvalidDataError, InvalidOutputError, code_of
from joblane.model.message import NAME, TIME, Envelope, Fields, new_id, object_of
from joblane.model.queue import LONGEST_DELAY, Queue
from joblane.model.spec import JobSpec

#: A job to send when another has ended: its message's fields, and where and when to send it.
Link = Fields

_MAX_LINKS = 50
_ROUTING = ("queue", "delay", "due", "group")


@runtime_checkable
class Successor(Protocol):
    """A job, as `@router.job` and `job.options` return it."""

    name: str

    @property
    def delivery(self) -> Mapping[str, Any]: ...


def _link_schema(ref: str) -> schema.CoreSchema:
    itself = schema.definition_reference_schema(ref)
    optional = {
        "delay": schema.float_schema(ge=0, le=LONGEST_DELAY),
        "due": TIME,
        "group": NAME,
        "headers": schema.dict_schema(),
        "then": itself,
        "on_error": schema.dict_schema(values_schema=itself),
    }
    required = {"job": NAME, "id": NAME, "queue": NAME}
    return schema.definitions_schema(itself, [object_of(required, optional, ref)])


class Chain(Feature):
    send_options = ("then", "on_error")
    fields = {
        "then": _link_schema("then"),
        "on_error": schema.dict_schema(values_schema=_link_schema("on_error")),
    }

    _successor: Prepared | None = None

    @classmethod
    def outgoing(cls, system: System, fields: Fields, options: Mapping[str, Any]) -> Fields:
        return _links(system, options, 0)

    @classmethod
    def receive(
        cls, system: System, spec: JobSpec | None, record: Record, fields: Fields
    ) -> Fields:
        """Check before the job runs, since its result would have nowhere to go."""
        try:
            for each in filter(
                None, (fields.get("then"), *(fields.get("on_error") or {}).values())
            ):
                _queue_of(system, each)
        except DeclarationError as error:
            job = spec.name if spec else fields["job"]
            raise DeclarationError(f"A successor of job {job!r} cannot be sent. {error}") from None
        return {}

    def review(self, outcome: Outcome) -> Outcome:
        if not isinstance(outcome, Finished):
            return outcome
        fields, result = self.run.fields, outcome.result
        if result and "code" in result:
            following = (fields.get("on_error") or {}).get(result["code"])
            why = {"error_code": result["code"], "error_message": result["message"]}
            content = {"data": fields.get("data"), "unset": fields.get("unset"), "headers": why}
        elif following := fields.get("then"):
            result = self._result(following, outcome.output) if result is None else result
            content = {"data": result.get("output"), "unset": result.get("unset")}
        if not following:
            return outcome
        # A FIFO group goes on in its successors. A fair queue's group is not theirs.
        parent = letters.passed_on(self.run.delivery.envelope)
        parent = parent._replace(group=None) if self.run.delivery.lane is None else parent
        try:
            self._successor = follow(self.system, following, content, heritage(self.system, parent))
        except InvalidDataError as error:
            raise InvalidOutputError(
                f"The output of job {self.run.name!r} cannot be passed on. {error}"
            ) from None
        return outcome._replace(result=result, next=following["id"], handled=True)

    async def commit(self, outcome: Outcome) -> None:
        if self._successor and isinstance(outcome, Finished):
            await produce.send(self.system, self._successor)

    def _result(self, link: Link, output: Any) -> Value:
        assert self.run.delivery.spec
        returns = self.run.delivery.spec.signature.output
        successor = self.system.registry.names.get(link["job"])
        if returns.is_typed or not successor:
            return returns.dump(output)
        # With no annotation of its own, an output travels by those of the job that takes it.
        headers = {**(self.run.fields.get("headers") or {}), **(link.get("headers") or {})}
        try:
            content = successor.signature.carry(output, headers)
        except Exception as error:
            raise returns.refusal(error) from None
        unset = {"unset": content["unset"]} if "unset" in content else {}
        return {"output": content["data"], **unset}


def link(system: System, successor: Successor | str, depth: int = 0) -> Link:
    if not isinstance(successor, str | Successor):
        raise InvalidDataError(f"A successor is a job or its name, not {type(successor).__name__}.")
    name, options = (
        (successor, {}) if isinstance(successor, str) else (successor.name, successor.delivery)
    )
    spec, now = system.registry.find(name), system.clock.now()
    delay = produce.delay_of(system, spec.name, system.registry.queues[spec.queue], options)
    # Its id is fixed now, so that a step which is repeated sends the same job.
    fields: dict[str, Any] = {
        "job": spec.name,
        "id": options.get("key") or new_id(),
        "queue": spec.queue,
        "due" if options.get("at") else "delay": now + delay if options.get("at") else delay,
        "group": options.get("group"),
        "headers": dict(options.get("headers") or {}),
        **_links(system, options, depth + 1),
    }
    asked = [
        k
        for k in system.features.senders(options)
        if k is not Chain and options.keys() & k.send_options
    ]
    fields = produce.with_features(system, fields, options, asked)
    return {key: value for key, value in fields.items() if value}


def heritage(system: System, parent: Envelope) -> Envelope:
    """Return what of a message goes on to those that follow it, with all that is unknown here."""
    passed = {"headers", "hops", "trace"}.union(*(k.inherited for k in system.features.kinds))
    own = system.features.format.known - passed
    fields = {name: value for name, value in parent.fields.items() if name not in own}
    return Envelope(fields, parent.attributes, parent.group)


def follow(system: System, link: Link, content: Fields, inherited: Envelope) -> Prepared:
    """Return the message for a link. `content` has its `data`, and any `unset` and `headers`."""
    sources = (inherited.fields, content, {k: v for k, v in link.items() if k not in _ROUTING})
    fields = {name: value for each in sources for name, value in each.items() if value is not None}
    fields.pop("headers", None)
    if headers := {k: v for each in sources for k, v in (each.get("headers") or {}).items()}:
        fields["headers"] = headers
    fields |= {"data": fields.get("data", {}), "hops": (fields.get("hops") or 0) + 1, "once": True}
    fields = produce.with_features(system, fields, {}, system.features.senders({}))
    delay = link.get("delay") or max((link.get("due") or 0) - system.clock.now(), 0)
    envelope = Envelope(fields, inherited.attributes, link.get("group") or inherited.group)
    return produce.pack(system, Address(_queue_of(system, link)), envelope, delay)


def _links(system: System, options: Mapping[str, Any], depth: int) -> Fields:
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


def _queue_of(system: System, link: Link) -> Queue:
    """Return a successor's queue, or its job's if a deploy has removed that."""
    registry = system.registry
    spec = None if link["queue"] in registry.queues else registry.names.get(link["job"])
    return registry.queue(spec.queue if spec else link["queue"])
