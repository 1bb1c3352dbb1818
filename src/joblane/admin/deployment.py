"""Reading what a SAM or CloudFormation template sets up."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from joblane.backends.aws.settings import output_name
from joblane.deploy import names
from joblane.deploy.draft import Draft, branches, references, variables_of
from joblane.errors import DeclarationError
from joblane.model.queue import Queue
from joblane.model.registry import Registry

Properties = dict[str, Any]


class Consumer(NamedTuple):
    """A function, and its mapping for one queue."""

    name: str
    function: Properties
    mapping: Properties

    @property
    def variables(self) -> Properties:
        return variables_of(self.function)


class Sender(NamedTuple):
    """A schedule or a scheduled rule that is enabled."""

    name: str
    input: Any
    target: str | None
    expression: Any
    timezone: Any
    conditional: bool


class Deployment(Draft):
    """`aliases` gives the logical ids of resources that variables know by a URL or a name."""

    def __init__(self, template: dict[str, Any], aliases: Mapping[str, str] | None = None) -> None:
        if not isinstance(template.get("Resources"), dict):
            raise DeclarationError("That is not a template: it has no Resources.")
        super().__init__(template)
        #: Known only for live resources.
        self.stage: str | None = None
        kinds = ("Lambda::Function", "Serverless::Function")
        self.functions = {name: self.function(name) for name, _ in self.each(*kinds)}
        self._aliases = {
            fixed: name
            for name, own in self.each("SQS::Queue", "DynamoDB::Table", *kinds)
            for key in ("QueueName", "TableName", "FunctionName")
            if isinstance(fixed := own.get(key), str)
        } | dict(aliases or {})

    def target(self, value: Any) -> str | None:
        """Return the resource that a value leads to, or else a name for what is elsewhere."""
        if isinstance(value, str) and value not in self.resources:
            last = re.split("[:/]", value)[-1]
            return self._aliases.get(value) or self._aliases.get(last) or last
        if not isinstance(value, dict):
            return value and str(value)
        own = (name for name in references(value) if name in self.resources)
        return next(own, None) or json.dumps(value)

    def default(self, value: Any) -> Any:
        """Return a parameter's default in place of a reference to it."""
        name = value.get("Ref") if isinstance(value, dict) else None
        return (self.document.get("Parameters") or {}).get(name, {}).get("Default", value)

    def number(self, value: Any, default: float | None) -> float | None:
        """Return None for a value that is known only at deploy time."""
        value = self.default(value)
        return default if value is None else float(value) if str(value).isdecimal() else None

    def output(self, variable: str) -> Any:
        return (self.document.get("Outputs") or {}).get(output_name(variable), {}).get("Value")

    def variable(self, consumer: Consumer, name: str) -> Any:
        """Return what a function's Joblane would find, directly or through JOBLANE_STACK."""
        through_stack = self.output(name) if "JOBLANE_STACK" in consumer.variables else None
        return consumer.variables.get(name) or through_stack

    def find_queue(self, queue: Queue, registry: Registry) -> str | None:
        """Return a queue's logical id or, if it is elsewhere, what its mapping calls it."""
        values = (variables_of(each).get(queue.variable()) for each in self.functions.values())
        named = [*filter(None, map(self.target, (self.output(queue.variable()), *values)))]
        queues = dict(self.each("SQS::Queue"))
        if found := [name for name in (*named, self.target(queue.arn)) if name in queues]:
            return found[0]
        if queue.arn:
            return self.target(queue.arn)
        only_one = len(registry.queues) == 1
        outside = [
            source
            for source, each in self.mappings()
            if source not in self.resources and "StartingPosition" not in each.mapping
            if only_one or queue.variable() in each.variables
        ]
        if named and named[0] not in self.resources:
            return outside[0] if len(outside) == 1 and named[0] not in outside else named[0]
        dead = {self.dead_letter_queue(name) for name in queues}
        live = [name for name in queues if name not in dead]
        alike = [
            name
            for name in live
            if str(queues[name].get("QueueName")).removesuffix(".fifo") == queue.name
            or name.lower().startswith(names.pascal(queue.name).lower())
        ]
        mapped = [name for name in live if self.consumers(name)] or outside or live
        return next(iter(alike or (mapped if only_one and len(mapped) == 1 else ())), None)

    def redrive(self, queue: str) -> Properties:
        policy = next(branches(self.properties(queue).get("RedrivePolicy")), None) or {}
        parsed: Properties = json.loads(policy) if isinstance(policy, str) else policy
        return parsed

    def dead_letter_queue(self, queue: str) -> str | None:
        return self.target(self.redrive(queue).get("deadLetterTargetArn"))

    def consumers(self, queue: str) -> list[Consumer]:
        return [each for source, each in self.mappings() if source == queue]

    def mappings(self) -> Iterator[tuple[str | None, Consumer]]:
        for _, mapping in self.each("Lambda::EventSourceMapping"):
            name = self.target(mapping.get("FunctionName")) or ""
            name = (
                self.target(self.properties(name).get("FunctionName")) or name
                if name not in self.functions
                else name
            )
            yield (
                self.target(mapping.get("EventSourceArn")),
                Consumer(name, self.functions.get(name, {}), mapping),
            )
        for name, function, _, event in self.events("SQS"):
            yield self.target(event.get("Queue")), Consumer(name, function, event)

    def events(self, *kinds: str) -> Iterator[tuple[str, Properties, str, Properties]]:
        """Yield SAM's own events, each with its function."""
        for name, function in self.functions.items():
            for key, event in (function.get("Events") or {}).items():
                if event.get("Type") in kinds:
                    yield name, function, key, event.get("Properties") or {}

    def senders(self) -> Iterator[Sender]:
        found = [
            (name, each, [each.get("Target") or {}])
            for name, each in self.each("Scheduler::Schedule")
        ]
        found += [
            (name, each, each.get("Targets") or []) for name, each in self.each("Events::Rule")
        ]
        found += [
            (key, event, [{"Arn": name, "Input": event.get("Input")}])
            for name, _, key, event in self.events("Schedule", "ScheduleV2")
        ]
        for name, each, targets in found:
            expression = each.get("ScheduleExpression") or each.get("Schedule")
            if expression and each.get("State") != "DISABLED" and is_on(each):
                for to in targets:
                    yield Sender(
                        str(each.get("Name", name)),
                        to.get("Input") or "",
                        self.target(to.get("Arn")),
                        expression,
                        each.get("ScheduleExpressionTimezone", "UTC"),
                        "Condition" in self.resources.get(name, {}),
                    )


def is_on(properties: Properties) -> bool:
    return str(properties.get("Enabled", True)).lower() != "false"
