"""Reading what a SAM or CloudFormation template sets up."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from joblane.backends.aws.settings import output_name
from joblane.declarations.errors import DeclarationError
from joblane.declarations.queue import Queue
from joblane.infra import names

Properties = dict[str, Any]


class Consumer(NamedTuple):
    """A function, and its mapping for one queue."""

    name: str
    function: Properties
    mapping: Properties

    @property
    def variables(self) -> Properties:
        return (self.function.get("Environment") or {}).get("Variables") or {}


class Sender(NamedTuple):
    """A schedule or a scheduled rule that is enabled."""

    name: str
    input: str
    target: str | None
    expression: Any
    timezone: Any


class Deployment:
    def __init__(self, template: dict[str, Any]) -> None:
        resources = template.get("Resources")
        if not isinstance(resources, dict):
            raise DeclarationError("That is not a template: it has no Resources.")
        self._template = template
        self.resources = {name: each for name, each in resources.items() if isinstance(each, dict)}
        self.functions = dict(self.each("Lambda::Function"))
        shared = (template.get("Globals") or {}).get("Function") or {}
        for name, own in self.each("Serverless::Function"):
            layers = (Consumer(name, each, {}).variables for each in (shared, own))
            variables = {key: value for layer in layers for key, value in layer.items()}
            self.functions[name] = shared | own | {"Environment": {"Variables": variables}}

    def each(self, *kinds: str) -> Iterator[tuple[str, Properties]]:
        for name, resource in self.resources.items():
            if str(resource.get("Type")).removeprefix("AWS::") in kinds:
                yield name, resource.get("Properties") or {}

    def properties(self, name: str | None) -> Properties:
        return self.resources.get(name or "", {}).get("Properties") or {}

    def target(self, value: Any) -> str | None:
        """Return the resource, or the literal, that a reference leads to."""
        match value:
            case str():
                return value
            case {"Ref": str(name)} | {"Fn::GetAtt": [str(name), *_] | str(name)}:
                return name.partition(".")[0]
            case dict():
                words = re.findall(r"[A-Za-z0-9]+", json.dumps(value))
                return next((word for word in words if word in self.resources), None)
        return None

    def number(self, value: Any, default: float | None) -> float | None:
        """Return None for a value that is known only at deploy time."""
        if isinstance(value, dict):
            parameter = (self._template.get("Parameters") or {}).get(value.get("Ref"), {})
            value = parameter.get("Default", "")
        return default if value is None else float(value) if str(value).isdecimal() else None

    def output(self, variable: str) -> Any:
        return (self._template.get("Outputs") or {}).get(output_name(variable), {}).get("Value")

    def variable(self, consumer: Consumer, name: str) -> Any:
        """Return what a function's Joblane would find, directly or through JOBLANE_STACK."""
        through_stack = self.output(name) if "JOBLANE_STACK" in consumer.variables else None
        return consumer.variables.get(name) or through_stack

    def find_queue(self, queue: Queue, only_one: bool) -> str | None:
        named = [
            Consumer("", each, {}).variables.get(queue.variable())
            for each in self.functions.values()
        ]
        queues = dict(self.each("SQS::Queue"))
        for name in (*map(self.target, (self.output(queue.variable()), *named)), queue.arn):
            if name in queues:
                return name
        dead = {self.dead_letter_queue(name) for name in queues}
        live = [name for name in queues if name not in dead]
        alike = [
            name
            for name in live
            if str(queues[name].get("QueueName")).removesuffix(".fifo") == queue.name
            or name.lower().startswith(names.pascal(queue.name).lower())
        ]
        mapped = [name for name in live if self.consumers(name)] or live
        return queue.arn or next(
            iter(alike or (mapped if only_one and len(mapped) == 1 else ())), None
        )

    def redrive(self, queue: str) -> Properties:
        policy = when_present(self.properties(queue).get("RedrivePolicy")) or {}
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
                    text = str(to.get("Input") or "")
                    yield Sender(
                        str(each.get("Name", name)),
                        text,
                        self.target(to.get("Arn")),
                        expression,
                        each.get("ScheduleExpressionTimezone", "UTC"),
                    )


def when_present(value: Any) -> Any:
    """Take the branch of an `Fn::If` that sets something."""
    match value:
        case {"Fn::If": [_, {"Ref": "AWS::NoValue"}, branch] | [_, branch, _]}:
            return when_present(branch)
    return value


def is_on(properties: Properties) -> bool:
    return str(properties.get("Enabled", True)).lower() != "false"
