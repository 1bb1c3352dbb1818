"""What a function's role allows, as far as a template shows. Conditions are not evaluated."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import Any

from joblane.infra import policies
from joblane.infra.overlays import listed
from joblane.operations.deployment import Consumer, Deployment, when_present

_POLLING = ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"]
_MANAGED = {
    "AWSLambdaSQSQueueExecutionRole": _POLLING,
    "AmazonSQSFullAccess": ["sqs:*"],
    "AmazonDynamoDBFullAccess": ["dynamodb:*"],
    "AdministratorAccess": ["*"],
    "PowerUserAccess": ["*"],
}
_SAM_TEMPLATES = {
    "SQSPollerPolicy": policies.CONSUME,
    "SQSSendMessagePolicy": ["sqs:SendMessage"],
    "DynamoDBCrudPolicy": policies.STORE,
    "DynamoDBReadPolicy": ["dynamodb:GetItem", "dynamodb:Query"],
    "DynamoDBWritePolicy": ["dynamodb:PutItem", "dynamodb:UpdateItem"],
}


class Grants:
    def __init__(self, deployment: Deployment, consumer: Consumer) -> None:
        self._deployment = deployment
        self._statements: list[dict[str, Any]] = []
        #: False when part of the role is defined somewhere else.
        self.known = True
        function = consumer.function
        if "Role" in function:
            self._add_role(deployment.target(function["Role"]))
            return
        if any(name == consumer.name for name, *_ in deployment.events("SQS")):
            self._add("AWSLambdaSQSQueueExecutionRole")
        connectors = [each.get("Source") for _, each in deployment.each("Serverless::Connector")]
        connected = "Connectors" in deployment.resources.get(consumer.name, {})
        self.known = not (connected or {"Id": consumer.name} in connectors)
        for policy in listed(function.get("Policies")):
            self._add(policy)

    def allows(self, action: str, resource: str) -> bool:
        effects = {
            statement.get("Effect")
            for statement in self._statements
            if any(
                fnmatchcase(action.lower(), str(a).lower()) for a in listed(statement.get("Action"))
            )
            and any(self._covers(each, resource) for each in listed(statement.get("Resource")))
            and (statement.get("Effect") == "Allow" or "Condition" not in statement)
        }
        return effects == {"Allow"}

    def _covers(self, pattern: Any, resource: str) -> bool:
        target = self._deployment.target(pattern)
        if target in self._deployment.resources or resource.startswith("arn:"):
            return fnmatchcase(resource, target or "*")
        return True  # An ARN or a pattern, for a resource whose name is not known yet.

    def _add_role(self, name: str | None) -> None:
        deployment = self._deployment
        self.known = name in deployment.resources
        role = deployment.properties(name)
        for policy in (*listed(role.get("Policies")), *listed(role.get("ManagedPolicyArns"))):
            self._add(policy)
        for _, policy in deployment.each("IAM::Policy", "IAM::ManagedPolicy", "IAM::RolePolicy"):
            if name in map(
                deployment.target, listed(policy.get("Roles") or policy.get("RoleName"))
            ):
                self._add(policy)

    def _add(self, policy: Any) -> None:
        managed = dict(self._deployment.each("IAM::ManagedPolicy"))
        match policy := when_present(policy):
            case {"PolicyDocument": document}:
                self._add(document)
            case {"Statement": statements}:
                self._statements += [each for each in listed(statements) if isinstance(each, dict)]
            case dict() if (kind := next(iter(policy), "")).endswith("Policy"):
                resources = list((policy[kind] or {}).values())
                self._statements.append(policies.allow(_SAM_TEMPLATES.get(kind, []), resources))
            case _ if (name := self._deployment.target(policy) or "") in managed:
                self._add(managed[name].get("PolicyDocument"))
            case _:
                text = str(policy)
                actions = [a for name, some in _MANAGED.items() if name in text for a in some]
                self._statements.append(policies.allow(actions, "*"))
                self.known &= (
                    ":aws:policy/" in text or text.startswith(("AWS", "Amazon")) or bool(actions)
                )
