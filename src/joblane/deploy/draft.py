"""A template under construction."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from joblane.deploy.documents import is_intrinsic
from joblane.errors import DeclarationError

#: Outlives the stack, unless the deploy that made it fails.
KEPT = {"DeletionPolicy": "RetainExceptOnCreate", "UpdateReplacePolicy": "Retain"}


class Draft:
    """`document` is the template as plain data, and `notes` what its user must see to."""

    def __init__(self, document: dict[str, Any]) -> None:
        self.document = document
        self.resources: dict[str, Any] = document["Resources"]
        self.notes: list[str] = []

    def add(self, name: str, kind: str, properties: dict[str, Any], **attributes: Any) -> None:
        if name in self.resources:
            raise DeclarationError(
                f"Two queues or jobs both need the logical id {name!r}; rename one of them."
            )
        self.resources[name] = {"Type": f"AWS::{kind}", **attributes}
        if properties:
            self.resources[name]["Properties"] = properties

    def add_condition(self, name: str, test: dict[str, Any]) -> str:
        self.document["Conditions"][name] = test
        return name

    def each(self, *kinds: str) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield the id and the properties of each resource of these types."""
        for name, resource in self.resources.items():
            if self.kind(name) in kinds:
                yield name, resource.get("Properties") or {}

    def kind(self, name: str | None) -> str | None:
        resource = self.resources.get(name or "")
        return str(resource.get("Type")).removeprefix("AWS::") if type(resource) is dict else None

    def properties(self, name: str | None) -> dict[str, Any]:
        return (self.resources[name or ""].get("Properties") or {}) if self.kind(name) else {}

    def function(self, name: str) -> dict[str, Any]:
        """Return a copy of a function's properties, with what it takes from `Globals`."""
        own, ignored = self.properties(name), self.resources[name].get("IgnoreGlobals") or ()
        if self.kind(name) != "Serverless::Function" or ignored == "*":
            return dict(own)
        given = (self.document.get("Globals") or {}).get("Function") or {}
        shared = {key: value for key, value in given.items() if key not in ignored}
        variables = variables_of(shared) | variables_of(own)
        return shared | own | {"Environment": {"Variables": variables}}


def variables_of(function: dict[str, Any]) -> dict[str, Any]:
    return (function.get("Environment") or {}).get("Variables") or {}


def referent(value: Any) -> str | None:
    """Return the logical id that a `Ref`, a `GetAtt` or a `Sub` of one of them names."""
    match value:
        case {"Ref": str(name)} | {"Fn::GetAtt": [str(name), *_] | str(name)}:
            return name.partition(".")[0]
        case {"Fn::Sub": str(text)} if text.startswith("${") and text.find("}") == len(text) - 1:
            return text[2:-1].partition(".")[0]
    return None


def references(value: Any) -> Iterator[str]:
    """Yield the logical ids that a value refers to, at any depth."""
    if name := referent(value):
        yield name
    elif isinstance(value, dict) and "Fn::ImportValue" not in value:
        text, *own = listed(value.get("Fn::Sub", ""))
        found = re.findall(r"\$\{(\w+)[.}]", str(text))
        yield from (name for name in found if not (own and name in own[0]))
        yield from references([*value.values()])
    elif isinstance(value, list):
        yield from (name for each in value for name in references(each))


def branches(value: Any) -> Iterator[Any]:
    """Yield what a value may come to under its conditions, apart from nothing."""
    match value:
        case {"Fn::If": [_, first, second]}:
            yield from (*branches(first), *branches(second))
        case {"Ref": "AWS::NoValue"} | None:
            pass
        case _:
            yield value


def grown(old: Any, added: Any, what: str) -> Any:
    """Return a mapping or a list with more in it, under each of its conditions."""
    match old:
        case {"Fn::If": [condition, first, second]}:
            return {"Fn::If": [condition, grown(first, added, what), grown(second, added, what)]}
        case {"Ref": "AWS::NoValue"} | None:
            return added
    if is_intrinsic(added) or not isinstance(added, dict | list):
        return old
    if isinstance(added, list):
        return listed(old) + [each for each in added if each not in listed(old)]
    if is_intrinsic(old):
        raise DeclarationError(f"Joblane must add to {what}, so write that as a mapping or an If.")
    return {**old, **{key: grown(old.get(key), each, what) for key, each in added.items()}}


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def extend(mapping: dict[str, Any], key: str, *values: Any) -> None:
    """Add to what CloudFormation takes as one value or as a list."""
    old = listed(mapping.get(key))
    mapping[key] = old + [each for each in values if each not in old]


def is_true(value: Any) -> bool:
    return str(value).lower() == "true"
