"""Making the functions agree with what the user's files have changed or added."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from joblane.deploy import alarms, bundle, limits, names, policies
from joblane.deploy.draft import Draft, extend, grown, referent, variables_of
from joblane.deploy.names import ref
from joblane.deploy.policies import FOR_OTHERS
from joblane.errors import DeclarationError
from joblane.model.queue import Queue

_FUNCTIONS = ("Serverless::Function", "Lambda::Function")


def follow_settings(draft: Draft, queue: Queue) -> None:
    """Move the mapping to the function's alias, and read its log in the format that it has."""
    name = names.of(queue, "Function")
    function, mapping = draft.function(name), draft.properties(names.of(queue, "Mapping"))
    if "AutoPublishAlias" in function and mapping["FunctionName"] == ref(name):
        mapping["FunctionName"] = ref(f"{name}.Alias")
    shared = (draft.document.get("Globals", {}).get("Function") or {}).get("LoggingConfig") or {}
    logging, counter = shared | function["LoggingConfig"], names.of(queue, "LoadFailures")
    if draft.kind(referent(logging.get("LogGroup"))) == "Logs::LogGroup":
        counting = alarms.load_failure_filter(logging["LogGroup"], logging.get("LogFormat"))
        draft.properties(counter).update(counting)
    else:
        draft.notes.append(
            f"{name}'s log group is not in this template, so LoadFailureAlarm does not watch it. "
            f"If that group exists, set it as the LogGroupName of {counter}."
        )


def share_boundary(draft: Draft, generated: Sequence[str]) -> None:
    """Give every generated role the permissions boundary that `Globals`, or any one, has."""
    roles = [name for name in generated if draft.kind(name) in ("IAM::Role", *_FUNCTIONS)]
    places = [
        draft.document.get("Globals", {}).get("Function") or {},
        *map(draft.properties, roles),
    ]
    boundary = next(filter(None, (each.get("PermissionsBoundary") for each in places)), None)
    for name in roles if boundary else ():
        draft.properties(name).setdefault("PermissionsBoundary", boundary)


def add_producers(draft: Draft, variables: dict[str, Any], queues: Sequence[Queue]) -> None:
    """Give the functions that are marked `Joblane: producer` what they need."""
    for name, resource in draft.resources.items():
        metadata = resource.get("Metadata") if draft.kind(name) else None
        marks = [v for k, v in (metadata or {}).items() if str(k).lower() == "joblane"]
        if not marks:
            continue
        if str(marks[0]).lower() != "producer" or draft.kind(name) not in _FUNCTIONS:
            raise DeclarationError(f"{name}: only a function is marked, with Joblane: producer.")
        given = variables_of(draft.function(name))
        added = {key: value for key, value in variables.items() if key not in given}
        if not limits.variables_fit(given | added):
            added = _through_stack(added, queues)
        more = {"Properties": {"Environment": {"Variables": added}}}
        resource |= grown(resource, more, f"{name}'s variables")
        _attach_policies(draft, name)
        if _can_be_bundled(draft, name):
            resource["Metadata"] |= bundle.METADATA


def fit_variables(draft: Draft, own: Queue, queues: Sequence[Queue]) -> None:
    """Where the queues' URLs might pass Lambda's 4 KB, read the others' from the outputs."""
    function, others = (
        draft.properties(names.of(own, "Function")),
        [q for q in queues if q is not own],
    )
    if others and not limits.variables_fit(variables_of(function)):
        function["Environment"]["Variables"] = _through_stack(variables_of(function), others)
        extend(function["Policies"][0], "Statement", policies.reading_outputs())


def _through_stack(variables: dict[str, Any], queues: Sequence[Queue]) -> dict[str, Any]:
    urls = {queue.variable(): names.queue_url(queue) for queue in queues}
    kept = {name: value for name, value in variables.items() if urls.get(name) != value}
    return kept | {"JOBLANE_STACK": ref("AWS::StackName")}


def _attach_policies(draft: Draft, name: str) -> None:
    own = draft.properties(name)
    role = referent(own.get("Role"))
    if "Role" not in own:
        own["Policies"] = grown(own.get("Policies"), [*map(ref, FOR_OTHERS)], name)
    elif role and draft.kind(role) == "IAM::Role":
        # From the policy's side, so that a key or a queue policy may still name the role.
        condition = draft.resources[role].get("Condition")
        member = {"Fn::If": [condition, ref(role), ref("AWS::NoValue")]} if condition else ref(role)
        for policy in FOR_OTHERS:
            extend(draft.properties(policy), "Roles", member)
    else:
        draft.notes.append(
            f"{name}'s role is not in this template. Attach the stack's ProducerPolicy to it."
        )


def _can_be_bundled(draft: Draft, name: str) -> bool:
    function = draft.function(name)
    code = function.get("CodeUri")
    return (
        bundle.is_supported(function.get("Runtime"))
        and isinstance(code, str)
        and not (code.startswith("s3://") or code.endswith(".zip"))
        and not {"BuildMethod", "SkipBuild"} & set(draft.resources[name]["Metadata"])
    )
