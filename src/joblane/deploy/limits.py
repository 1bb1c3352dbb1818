"""Holding a template against AWS's limits, so that synth fails and not the deploy."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from joblane.deploy import documents
from joblane.deploy.draft import Draft, listed, variables_of
from joblane.errors import DeclarationError

MAX_POLICY = 6144
MAX_RESOURCES = 500
_MAX_VARIABLES = 4096
#: What a reference may come to. A queue's URL, with the longest name, is 137 characters.
_REFERENCE = 140
_SPLIT = "Split the router into two stacks."


def size(value: Any, reference: int = _REFERENCE) -> int:
    """Return the length of a value as JSON, once CloudFormation has filled it in."""

    def filled(part: Any) -> Any:
        match part:
            case {"Fn::If": [_, first, second]}:
                return max(filled(first), filled(second), key=lambda each: len(str(each)))
            case dict() if documents.is_intrinsic(part):
                return "x" * reference
            case dict():
                return {key: filled(each) for key, each in part.items()}
            case list():
                return [*map(filled, part)]
        return part

    return len(json.dumps(filled(value), separators=(",", ":"), ensure_ascii=False).encode())


def variables_fit(variables: dict[str, Any]) -> bool:
    return size(variables) <= _MAX_VARIABLES


def check(draft: Draft, generated: Sequence[str], text: str) -> None:
    for what, found, most, advice in (*_of_stack(draft, text), *_of_resources(draft, generated)):
        if found > most:
            raise DeclarationError(f"{what} would be {found:,}, and AWS allows {most:,}. {advice}")


def count_resources(draft: Draft) -> int:
    functions = [draft.function(name) for name, _ in draft.each("Serverless::Function")]
    # SAM adds a role for each, a version and an alias if asked, and something for each event.
    added = sum(
        ("Role" not in each) + 2 * ("AutoPublishAlias" in each) + len(each.get("Events") or ())
        for each in functions
    )
    # And for CodeDeploy a group for each, an application and a role.
    gradual = sum("DeploymentPreference" in each for each in functions)
    return len(draft.resources) + added + gradual + 2 * bool(gradual)


def _of_stack(draft: Draft, text: str) -> Iterator[tuple[str, int, int, str]]:
    yield "The stack's resources", count_resources(draft), MAX_RESOURCES, _SPLIT
    for section in ("Outputs", "Parameters"):
        yield f"The stack's {section.lower()}", len(draft.document[section]), 200, _SPLIT
    advice = "Give schedules less data, or split the router into two stacks."
    yield "The template's bytes", len(text.encode()), 1_000_000, advice
    wildcards = Counter(
        str(rule.get("EventBusName", "default"))
        for _, rule in draft.each("Events::Rule")
        if "'wildcard'" in str(rule.get("EventPattern"))
    )
    advice = "Give S3 bindings a prefix or a suffix, but not both."
    for bus, count in wildcards.items():
        yield f"The rules with a wildcard on bus {bus}", count, 30, advice


def _of_resources(draft: Draft, generated: Sequence[str]) -> Iterator[tuple[str, int, int, str]]:
    fewer = "Bind fewer rules and topics, or split the router into two stacks."
    for name in generated:
        own = draft.properties(name)
        match draft.kind(name):
            case "SQS::QueuePolicy":
                statements = listed(own["PolicyDocument"]["Statement"])
                conditions = sum(
                    len(keys) for each in statements for keys in each.get("Condition", {}).values()
                )
                yield f"The bytes of {name}", size(own["PolicyDocument"]), 8192, fewer
                yield f"The statements of {name}", len(statements), 20, fewer
                yield f"The conditions of {name}", conditions, 10, fewer
            case "IAM::ManagedPolicy":
                yield f"The characters of {name}", size(own["PolicyDocument"]), MAX_POLICY, _SPLIT
            case "IAM::Role":
                yield f"The characters of {name}'s policies", size(own["Policies"]), 10_240, _SPLIT
            case "Events::Rule":
                advice = "Use shorter names."
                yield f"The characters of {name}'s pattern", size(own["EventPattern"]), 2048, advice
            case "Serverless::Function":
                yield f"The characters of {name}'s policy", size(own["Policies"][0]), 10_240, _SPLIT
                # The user's references may be short, so only what is certain is refused.
                variables = variables_of(draft.function(name))
                longer = 60 * sum(each.startswith("JOBLANE_REF_") for each in variables)
                advice = "Keep long values in Parameter Store."
                yield (
                    f"The bytes of {name}'s variables",
                    size(variables, 30) + longer,
                    _MAX_VARIABLES,
                    advice,
                )
