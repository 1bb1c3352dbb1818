"""Describing live resources as a template, so that one set of checks serves both.

Each resource's logical id is its ARN.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection
from typing import Any

from joblane.admin.deployment import Deployment
from joblane.backends.aws import AwsBackend
from joblane.backends.aws.settings import output_name
from joblane.core.ports import Address
from joblane.errors import JoblaneError
from joblane.model.registry import Registry


class Survey:
    """Of the queues that are `new`, only the adopted ones exist yet."""

    def __init__(self, backend: AwsBackend, registry: Registry, new: Collection[str]) -> None:
        self._backend, self._call, self._pages = (
            backend,
            backend.clients.call,
            backend.clients.pages,
        )
        self._resources: dict[str, Any] = {}
        #: The ARN for each URL or table name that a variable has.
        self._arns: dict[str, str] = {}
        values = {"JOBLANE_TABLE": backend.settings.get("JOBLANE_TABLE")}
        for queue in registry.queues.values():
            if queue.name not in new:
                values[queue.variable()] = url = backend.url(Address(queue))
                values[queue.variable(dead=True)] = backend.settings.get(queue.variable(dead=True))
                self._add_mappings(self._add_queue(url))
            elif queue.arn:
                self._add_queue(backend.url_of(queue.arn))
        self._add_named(values)
        if any(spec.timetables for spec in registry.jobs.values()):
            self._add_schedules()
        outputs = {output_name(name): {"Value": value} for name, value in values.items()}
        self.deployment = Deployment({"Resources": self._resources, "Outputs": outputs}, self._arns)
        self.deployment.stage = backend.stage

    def _add(self, arn: str, kind: str, properties: dict[str, Any]) -> str:
        self._resources[arn] = {"Type": f"AWS::{kind}", "Properties": properties}
        return arn

    def _add_named(self, variables: dict[str, Any]) -> None:
        """What cannot be read is left out, and the checks then say that they could not see it."""
        for name, value in variables.items():
            with contextlib.suppress(JoblaneError):
                if value and value not in self._arns and name == "JOBLANE_TABLE":
                    self._add_table(value)
                elif value and value not in self._arns and name.startswith("JOBLANE_DEAD_"):
                    self._add_queue(value)

    def _add_queue(self, url: str) -> str:
        found = self._backend.attributes(url)
        self._arns[url] = self._add(found["QueueArn"], "SQS::Queue", found)
        return self._arns[url]

    def _add_table(self, name: str) -> None:
        table = self._call("dynamodb", "describe_table", TableName=name)["Table"]
        found = self._call("dynamodb", "describe_time_to_live", TableName=name)
        expiry = found["TimeToLiveDescription"]
        enabled = {"Enabled": expiry.get("TimeToLiveStatus") in ("ENABLED", "ENABLING")}
        table["TimeToLiveSpecification"] = expiry | enabled
        self._arns[name] = self._add(table["TableArn"], "DynamoDB::Table", table)

    def _add_mappings(self, queue: str) -> None:
        listing = ("lambda", "list_event_source_mappings", "EventSourceMappings")
        for mapping in self._pages(*listing, EventSourceArn=queue):
            function, enabled = mapping["FunctionArn"], mapping.get("State") != "Disabled"
            added = {"FunctionName": function, "Enabled": enabled}
            self._add(mapping["UUID"], "Lambda::EventSourceMapping", mapping | added)
            self._add_function(function)

    def _add_function(self, arn: str) -> None:
        function = self._call("lambda", "get_function_configuration", FunctionName=arn)
        name = {"FunctionName": function["FunctionName"]}
        function |= self._call("lambda", "get_function_concurrency", **name)
        with contextlib.suppress(JoblaneError):  # It bears only on a warning.
            function |= self._call("lambda", "get_function_recursion_config", **name)
        self._add(arn, "Lambda::Function", function)
        self._add_named(function.get("Environment", {}).get("Variables", {}))

    def _add_schedules(self) -> None:
        kinds = ("AWS::SQS::Queue", "AWS::Lambda::Function")
        targets = [arn for arn, each in self._resources.items() if each["Type"] in kinds]
        for listed in self._pages("scheduler", "list_schedules", "Schedules"):
            if listed["Target"]["Arn"] in targets and not listed["Name"].startswith("delay-"):
                key = {"Name": listed["Name"], "GroupName": listed["GroupName"]}
                schedule = self._call("scheduler", "get_schedule", **key)
                self._add(listed["Arn"], "Scheduler::Schedule", schedule)
        for rule in self._pages("events", "list_rules", "Rules"):
            if rule.get("ScheduleExpression"):
                found = self._pages("events", "list_targets_by_rule", "Targets", Rule=rule["Name"])
                ours = [target for target in found if target["Arn"] in targets]
                self._add(rule["Arn"], "Events::Rule", rule | {"Targets": ours})
