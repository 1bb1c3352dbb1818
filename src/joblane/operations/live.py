"""Describing live resources as a template, so that one set of checks serves both.

Each resource's logical id is its ARN.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from joblane.backends.aws import AwsBackend
from joblane.backends.aws.settings import output_name
from joblane.declarations.errors import JoblaneError
from joblane.declarations.registry import Registry
from joblane.execution.ports import Address


class Survey:
    def __init__(self, backend: AwsBackend, registry: Registry) -> None:
        self._backend = backend
        self._resources: dict[str, Any] = {}
        self._arns: dict[str, str] = {}
        outputs = {output_name("JOBLANE_TABLE"): {"Value": backend.settings.get("JOBLANE_TABLE")}}
        for queue in registry.queues.values():
            if dead := backend.settings.get(variable := queue.variable(dead=True)):
                outputs[output_name(variable)] = {"Value": self._add_queue(dead)}
            arn = self._add_queue(backend.url(Address(queue)))
            outputs[output_name(queue.variable())] = {"Value": arn}
            self._add_mappings(arn)
        if any(spec.timetables for spec in registry.jobs.values()):
            self._add_schedules()
        self.template = {"Resources": self._resources, "Outputs": outputs}

    def _add(self, arn: str, kind: str, properties: dict[str, Any]) -> None:
        self._resources[arn] = {"Type": f"AWS::{kind}", "Properties": properties}

    def _call(self, service: str, operation: str, **parameters: Any) -> Any:
        return self._backend.clients.call(service, operation, **parameters)

    def _list(self, service: str, operation: str, key: str, **parameters: Any) -> Iterator[Any]:
        while True:
            page = self._call(service, operation, **parameters)
            yield from page.get(key, [])
            token, marker = page.get("NextToken"), page.get("NextMarker") or page.get("Marker")
            if not (token or marker):
                return
            parameters |= {"NextToken": token} if token else {"Marker": marker}

    def _add_queue(self, url: str) -> str:
        attributes = self._backend.call("get_queue_attributes", url, AttributeNames=["All"])
        self._arns[url] = arn = str(attributes["Attributes"]["QueueArn"])
        self._add(arn, "SQS::Queue", attributes["Attributes"])
        return arn

    def _add_mappings(self, queue: str) -> None:
        listing = ("lambda", "list_event_source_mappings", "EventSourceMappings")
        for mapping in self._list(*listing, EventSourceArn=queue):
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
        variables = function.setdefault("Environment", {}).setdefault("Variables", {})
        variables |= {key: self._arns[url] for key, url in variables.items() if url in self._arns}
        if (table := variables.get("JOBLANE_TABLE")) and not table.startswith("arn:"):
            _, partition, _, region, account, *_ = arn.split(":")
            variables["JOBLANE_TABLE"] = (
                f"arn:{partition}:dynamodb:{region}:{account}:table/{table}"
            )
        self._add(arn, "Lambda::Function", function)
        with contextlib.suppress(JoblaneError):  # The check then says that it could not tell.
            self._add(
                function["Role"], "IAM::Role", {"Policies": [*self._policies(function["Role"])]}
            )

    def _policies(self, role_arn: str) -> Iterator[Any]:
        role = {"RoleName": role_arn.rpartition("/")[2]}
        for name in self._list("iam", "list_role_policies", "PolicyNames", **role):
            yield self._call("iam", "get_role_policy", PolicyName=name, **role)["PolicyDocument"]
        for attached in self._list(
            "iam", "list_attached_role_policies", "AttachedPolicies", **role
        ):
            policy = {"PolicyArn": attached["PolicyArn"]}
            version = self._call("iam", "get_policy", **policy)["Policy"]["DefaultVersionId"]
            answer = self._call("iam", "get_policy_version", VersionId=version, **policy)
            yield answer["PolicyVersion"]["Document"]

    def _add_schedules(self) -> None:
        kinds = ("AWS::SQS::Queue", "AWS::Lambda::Function")
        targets = [arn for arn, each in self._resources.items() if each["Type"] in kinds]
        for listed in self._list("scheduler", "list_schedules", "Schedules"):
            if listed.get("Target", {}).get("Arn") in targets and not listed["Name"].startswith(
                "delay-"
            ):
                key = {"Name": listed["Name"], "GroupName": listed["GroupName"]}
                self._add(
                    listed["Arn"],
                    "Scheduler::Schedule",
                    self._call("scheduler", "get_schedule", **key),
                )
        for rule in self._list("events", "list_rules", "Rules"):
            if rule.get("ScheduleExpression"):
                found = self._list("events", "list_targets_by_rule", "Targets", Rule=rule["Name"])
                ours = [target for target in found if target["Arn"] in targets]
                self._add(rule["Arn"], "Events::Rule", rule | {"Targets": ours})
