"""What a deployed stack has, whatever the code at hand declares."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from joblane.backends.aws import AwsBackend
from joblane.backends.aws.clients import MissingError
from joblane.backends.aws.settings import output_name
from joblane.core.ports import Address
from joblane.deploy import names
from joblane.errors import ConfigurationError
from joblane.model.queue import Queue
from joblane.model.registry import Registry
from joblane.process.threads import each

_LIVE = output_name("JOBLANE_QUEUE")
# CloudFormation shortens a long stack name to make a queue's.
_SURELY_KEPT = 16


class Retained(NamedTuple):
    """A queue that has left its stack. It `holds` jobs, dead letters or undelivered events."""

    name: str
    url: str
    holds: str
    address: Address


class LiveStack:
    """Where only variables name the resources, they stand in for a stack's outputs."""

    def __init__(self, backend: AwsBackend, registry: Registry) -> None:
        self._backend, self._clients, self._registry = backend, backend.clients, registry
        self._name, declared = backend.settings.stack, registry.queues.values()
        variables = [queue.variable(dead) for queue in declared for dead in (False, True)]
        given = {output_name(name): backend.settings.get(name) for name in variables}
        self._outputs = {k: url for k, url in given.items() if url} | backend.settings.outputs
        known = {output_name(queue.variable()): queue.name for queue in declared}
        #: The stack's queues. One that the code lacks is named as far as its output tells.
        self.queues = [
            Queue(
                known.get(key) or re.sub(r"\B([A-Z])", r"-\1", name).lower(),
                fifo=url.endswith(".fifo"),
            )
            for key, url in self._outputs.items()
            if (name := key.removeprefix(_LIVE)) != key and f"JoblaneDead{name}" in self._outputs
        ]

    def is_deployed_as(self, declared: Queue, deployed: Queue) -> bool:
        """Whether deploying `declared` leaves the `deployed` queue in its place."""
        output = output_name(deployed.variable())
        if output_name(declared.variable()) != output or declared.fifo != deployed.fifo:
            return False
        name = _name_in(self._outputs[output])
        if declared.arn:
            return declared.arn.endswith(f":{name}")
        try:
            generated = names.SCHEDULER_ROLE in self.resources
        except ConfigurationError:
            return True  # Only an adopted queue that is now to be generated would differ.
        return not generated or _name_in(self.resources.get(names.of(declared), "")) == name

    def lacks(self, queue: Queue) -> bool:
        """Whether a queue is yet to come, in a stack that has others."""
        settings = self._backend.settings
        own = self._outputs.get(output_name(queue.variable()))
        if not (self._name and self.queues) or settings.get(queue.variable()) != own:
            return False
        return not any(self.is_deployed_as(queue, deployed) for deployed in self.queues)

    @cached_property
    def resources(self) -> dict[str, str]:
        """Each resource's own name or URL, by its logical id."""
        listing = ("cloudformation", "list_stack_resources", "StackResourceSummaries")
        found = self._clients.pages(*listing, StackName=self._name) if self._name else ()
        return {item["LogicalResourceId"]: item.get("PhysicalResourceId", "") for item in found}

    @property
    def functions(self) -> list[str]:
        ids = {names.of(queue, "Function").lower() for queue in self.queues}
        return [name for key, name in self._outputs.items() if key.lower() in ids]

    def retained(self) -> Iterator[Retained]:
        if not self._name:
            return
        adopted = (str(queue.arn).rpartition(":")[2] for queue in self._registry.queues.values())
        in_use = {*adopted, *map(_name_in, (*self.resources.values(), *self._outputs.values()))}
        prefix = self._name[:_SURELY_KEPT]
        for url in self._clients.pages("sqs", "list_queues", "QueueUrls", QueueNamePrefix=prefix):
            if (name := _name_in(url)) not in in_use and (holds := self._holds(name, url)):
                queue = Queue("retained", fifo=name.endswith(".fifo"))
                yield Retained(name, url, holds, Address(queue, arn=self._backend.arn(url)))

    def schedules(self, **filters: str) -> list[dict[str, Any]]:
        """List the schedules of the stack's group, without their details."""
        if not (group := self._backend.settings.get("JOBLANE_SCHEDULER_GROUP")):
            return []
        listing = ("scheduler", "list_schedules", "Schedules")
        return [*self._clients.pages(*listing, GroupName=group, **filters)]

    @cached_property
    def delays(self) -> list[dict[str, Any]]:
        return self.schedules(NamePrefix="delay-")

    def delays_to(self, url: str) -> list[dict[str, Any]]:
        return [one for one in self.delays if one["Target"]["Arn"].endswith(f":{_name_in(url)}")]

    def read(self, schedules: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        """Return listed schedules whole, without those that have fired since."""
        found = []

        def fetch(listed: dict[str, Any]) -> None:
            key = {"Name": listed["Name"], "GroupName": listed["GroupName"]}
            with contextlib.suppress(MissingError):
                found.append(self._clients.call("scheduler", "get_schedule", **key))

        each(fetch, schedules, self._backend.width)
        return found

    def _holds(self, name: str, url: str) -> str | None:
        """Return None for a queue that was never this stack's."""
        tags = self._backend.call("list_queue_tags", url).get("Tags", {})
        if names.STACK_TAG in tags:
            return tags.get(names.HOLDS_TAG) if tags[names.STACK_TAG] == self._name else None
        # Queues from before the tags are known by the names that CloudFormation gave them.
        made = re.fullmatch(rf"{self._name}-[A-Za-z0-9]+?(Dead)?Queue-\w+(\.fifo)?", name, re.I)
        return made and ("dead letters" if made[1] else "jobs")


def _name_in(url: str) -> str:
    return url.rpartition("/")[2]
