"""The permissions that a customer's KMS key needs, however it came into the template."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from joblane.deploy import names, policies
from joblane.deploy.draft import KEPT, Draft, branches, extend, listed, referent
from joblane.deploy.names import arn, sub
from joblane.deploy.policies import Statement
from joblane.errors import DeclarationError, suggest
from joblane.model.queue import Queue

_USE = ["kms:Decrypt", "kms:GenerateDataKey"]
_USE_BY_SERVICE = [
    *_USE,
    "kms:Encrypt",
    "kms:ReEncrypt*",
    "kms:GenerateDataKey*",
    "kms:DescribeKey",
]
_LOGS = sub("logs.${AWS::Region}.amazonaws.com")


def check_key(draft: Draft, given: str | None) -> None:
    """A key is an ARN, or the id of one of the user's keys, aliases or parameters."""
    known = [*dict(draft.each("KMS::Key", "KMS::Alias")), *draft.document["Parameters"]]
    if given and not given.startswith("arn:") and given not in known:
        raise DeclarationError(
            f"kms_key is neither an ARN nor a key or parameter of infra/*.yaml: {given!r}. "
            + suggest(given, known)
        )


def grant_keys(draft: Draft, generated: Sequence[str], queues: Sequence[Queue]) -> None:
    """Let the generated roles, and the services that write to a resource, use its key."""
    used = [("sqs", names.given(each.kms_key)) for each in queues if each.arn and each.kms_key]
    for name in generated:
        for service, key, senders in _keys(draft, name):
            used += [(service, key)] * (service in ("sqs", "dynamodb", "scheduler"))
            for each in branches(key):
                _admit(draft, name, each, senders)
    statements = _statements(draft, [(by, key) for by, key in used if not _is_aws_managed(key)])
    for name in generated if statements else ():
        own = draft.properties(name)
        match draft.kind(name):
            case "Serverless::Function":
                extend(own["Policies"][0], "Statement", *statements)
            case "IAM::Role":
                extend(own["Policies"][0]["PolicyDocument"], "Statement", *statements)
            case "IAM::ManagedPolicy":
                extend(own["PolicyDocument"], "Statement", *statements)


def _keys(draft: Draft, name: str) -> Iterator[tuple[str, Any, list[Any]]]:
    """Yield a resource's service and key, and the services that write to it."""
    own = draft.properties(name)
    match draft.kind(name), own:
        case "SQS::Queue", {"KmsMasterKeyId": key}:
            own.pop("SqsManagedSseEnabled", None)  # SQS takes only one kind of encryption.
            statements = draft.properties(f"{name}Policy")["PolicyDocument"]["Statement"]
            yield "sqs", key, [*_services(statements)]
        case "DynamoDB::Table", {"SSESpecification": {"KMSMasterKeyId": key} as encrypted}:
            encrypted["SSEType"] = "KMS"
            yield "dynamodb", key, []
        case "Scheduler::Schedule", {"KmsKeyArn": key}:
            yield "scheduler", key, []
        case "SNS::Topic", {"KmsMasterKeyId": key}:
            yield "sns", key, ["cloudwatch.amazonaws.com"]
        case "Logs::LogGroup", {"KmsKeyId": key}:
            yield "logs", key, [_LOGS]


def _services(statements: list[Statement]) -> Iterator[Any]:
    for each in statements:
        if each.get("Effect") == "Allow" and isinstance(each.get("Principal"), dict):
            yield from listed(each["Principal"].get("Service"))


def _admit(draft: Draft, name: str, key: Any, senders: list[Any]) -> None:
    """Only a key's own policy can let a service use it."""
    listing = ", ".join(map(names.inline, senders))
    if senders and _is_aws_managed(key):
        raise DeclarationError(
            f"{listing} cannot use AWS's own key {key}, so nothing would reach {name}. Use a key "
            "of your own."
        )
    own = _own_key(draft, key)
    if own:
        # What is kept must stay readable.
        draft.resources[own] = KEPT | draft.resources[own]
    policy = own and draft.properties(own).get("KeyPolicy", policies.key_policy())
    if senders and own and isinstance(policy, dict) and "Statement" in policy:
        for service in senders:
            actions = _USE_BY_SERVICE if service == _LOGS else _USE
            extend(
                policy, "Statement", policies.allow(actions, "*", Principal={"Service": service})
            )
        draft.resources[own]["Properties"] = draft.properties(own) | {"KeyPolicy": policy}
    elif senders:
        draft.notes.append(
            f"{name} has a key whose policy is not in this template. That policy must allow "
            f"{' and '.join(_USE)} to {listing}."
        )


def _statements(draft: Draft, used: list[tuple[str, Any]]) -> list[Statement]:
    exact: dict[str, Any] = {}
    for service, key in used:
        own = _own_key(draft, key)
        if own or (isinstance(key, str) and ":key/" in key):
            extend(exact, "keys", arn(own) if own else key)
        else:
            extend(exact, "services", sub(f"{service}.${{AWS::Region}}.amazonaws.com"))
    statements = [policies.allow(_USE, exact["keys"])] if "keys" in exact else []
    if "services" in exact:
        # An alias or a parameter cannot be a policy's resource. The role's other rights bound this.
        through = {"StringEquals": {"kms:ViaService": exact["services"]}}
        statements.append(policies.allow(_USE, "*", Condition=through))
    return statements


def _own_key(draft: Draft, key: Any) -> str | None:
    name = referent(key)
    if draft.kind(name) == "KMS::Alias":
        name = referent(draft.properties(name).get("TargetKeyId"))
    return name if draft.kind(name) == "KMS::Key" else None


def _is_aws_managed(key: Any) -> bool:
    return isinstance(key, str) and "alias/aws/" in key
