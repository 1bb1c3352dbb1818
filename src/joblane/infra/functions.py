"""Making the functions agree with what the user's files have changed or added."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from joblane.declarations.errors import DeclarationError
from joblane.declarations.queue import Queue
from joblane.infra import alarms, bundle, limits, names, policies
from joblane.infra.draft import Draft, extend, referent, variables_of
from joblane.infra.names import ref
from joblane.infra.overlays import merge

_FUNCTIONS = ("Serverless::Function", "Lambda::Function")


def follow_settings(draft: Draft, queue: Queue) -> None:
    """Move the mapping to the function's alias, and read its log in the format that it has."""
    name = names.of(queue, "Function")
    function, mapping = draft.function(name), draft.properties(names.of(queue, "Mapping"))
    if "AutoPublishAlias" in function and mapping["FunctionName"] == ref(name):
        mapping["FunctionName"] = ref(f"{name}.Alias")
    shared = (draft.document.get("Globals", {}).get("Function") or {}).get("LoggingConfig") or {}
    log_format = (shared | function["LoggingConfig"]).get("LogFormat")
    counting = draft.properties(names.of(queue, "LoadFailures"))
    counting["FilterPattern"] = alarms.load_failure_filter(queue, log_format)["FilterPattern"]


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


def add_producers(draft: Draft, variables: dict[str, Any]) -> list[str]:
    """Give the functions that are marked `Joblane: producer` what they need, and return them."""
    marked = []
    for name, resource in draft.resources.items():
        metadata = resource.get("Metadata") if draft.kind(name) else None
        marks = [v for k, v in (metadata or {}).items() if str(k).lower() == "joblane"]
        if not marks:
            continue
        if str(marks[0]).lower() != "producer" or draft.kind(name) not in _FUNCTIONS:
            raise DeclarationError(f"{name}: only a function is marked, with Joblane: producer.")
        marked.append(name)
        given = variables_of(draft.function(name))
        added = {key: value for key, value in variables.items() if key not in given}
        merge(resource, {"Properties": {"Environment": {"Variables": added}}})
        _attach_policies(draft, name)
        if _can_be_bundled(draft, name):
            resource["Metadata"] |= bundle.METADATA
    return marked


def fit_variables(draft: Draft, name: str, own: Queue | None, queues: Sequence[Queue]) -> None:
    """Where the queues' URLs might pass Lambda's 4 KB, read them from the stack's outputs."""
    others = [queue for queue in queues if queue is not own]
    if len(others) < 2 or limits.variables_fit(variables_of(draft.function(name))):
        return
    variables = variables_of(draft.properties(name))
    for queue in others:
        if variables.get(queue.variable()) == names.queue_url(queue):
            del variables[queue.variable()]
    variables["JOBLANE_STACK"] = ref("AWS::StackName")
    if own:
        extend(draft.properties(name)["Policies"][0], "Statement", policies.reading_outputs())


def _attach_policies(draft: Draft, name: str) -> None:
    wanted, own = (ref("ProducerPolicy"), ref("HandOffPolicy")), draft.properties(name)
    role = referent(own.get("Role"))
    if "Role" not in own:
        extend(own, "Policies", *wanted)
    elif draft.kind(role) == "IAM::Role":
        extend(draft.properties(role), "ManagedPolicyArns", *wanted)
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
