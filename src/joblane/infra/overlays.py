"""Merging the user's `infra/*.yaml` into the generated template."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from joblane.declarations.errors import DeclarationError, suggest
from joblane.infra import documents

_MAPPINGS = (
    "Metadata",
    "Parameters",
    "Rules",
    "Mappings",
    "Conditions",
    "Globals",
    "Resources",
    "Outputs",
)
_SECTIONS = ("AWSTemplateFormatVersion", "Transform", "Description", *_MAPPINGS)
_ATTRIBUTES = (
    *("Type", "Properties", "Metadata", "Condition", "DependsOn", "Connectors", "IgnoreGlobals"),
    *("DeletionPolicy", "UpdateReplacePolicy", "UpdatePolicy", "CreationPolicy"),
)
# One value that CloudFormation happens to write as a list.
_REPLACED = ("Architectures", "KeySchema")


class Overlays:
    """Mappings merge, lists grow, and any other value replaces the generated one."""

    def __init__(self, folder: Path) -> None:
        paths = [path for path in folder.glob("[!.]*") if path.suffix.lower() in (".yaml", ".yml")]
        self._files = {path.name: _checked(path) for path in sorted(paths)}
        self.function_globals: dict[str, Any] = {}
        for overlay in self._files.values():
            merge(self.function_globals, overlay.get("Globals", {}).get("Function") or {})

    @property
    def variables(self) -> dict[str, Any]:
        return (self.function_globals.get("Environment") or {}).get("Variables") or {}

    def apply(self, template: dict[str, Any]) -> dict[str, Any]:
        resources = template["Resources"]
        functions = [r for r in resources.values() if r["Type"] == "AWS::Serverless::Function"]
        # SAM has no global policies, and lets a function's own variables win over global ones.
        shared = {"Policies": listed(self.function_globals.get("Policies", []))}
        for function in functions:
            merge(function["Properties"], shared)
            function["Properties"]["Environment"]["Variables"].update(self.variables)
        for name, overlay in self._files.items():
            _check_resources(name, overlay.get("Resources", {}), resources)
            merge(template, overlay)
        if (function := template.get("Globals", {}).get("Function")) is not None:
            function.pop("Policies", None)
            if not function:
                del template["Globals"]["Function"]
        return {name: template[name] for name in _SECTIONS if template.get(name)}


def merge(base: dict[str, Any], overlay: dict[str, Any]) -> None:
    for key, value in overlay.items():
        old = base.get(key)
        if _is_mapping(value):
            base[key] = old if _is_mapping(old) else {}
            merge(base[key], value)
        elif isinstance(old, list) and key not in _REPLACED:
            base[key] = old + [each for each in listed(value) if each not in old]
        elif value is not None:
            base[key] = value


def _is_mapping(value: Any) -> bool:
    return isinstance(value, dict) and not documents.is_intrinsic(value)


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _checked(path: Path) -> dict[str, Any]:
    overlay = {name: value for name, value in documents.read(path).items() if value is not None}
    for name, value in overlay.items():
        if name not in _SECTIONS:
            raise DeclarationError(
                f"{path.name}: no section is named {name!r}. {suggest(name, _SECTIONS)}"
            )
        if name in _MAPPINGS and not isinstance(value, dict):
            raise DeclarationError(f"{path.name}: {name} must hold names and their settings.")
    for name, value in overlay.get("Globals", {}).items():
        if not isinstance(value, dict | None) or str(name)[:1].islower():
            raise DeclarationError(
                f"{path.name}: Globals holds kinds of resource, such as Function, not {name!r}."
            )
    return overlay


def _check_resources(file: str, added: dict[str, Any], known: dict[str, Any]) -> None:
    for name, resource in added.items():
        if not isinstance(resource, dict):
            raise DeclarationError(f"{file}: resource {name!r} needs a Type or Properties.")
        for key in resource.keys() - set(_ATTRIBUTES):
            raise DeclarationError(
                f"{file}: resource {name!r} cannot have {key!r}. {suggest(key, _ATTRIBUTES)}"
            )
        if name not in known and "Type" not in resource:
            raise DeclarationError(
                f"{file}: {name!r} has no Type and is not generated. {suggest(name, known)}"
            )
        if name in known and resource.get("Type", known[name]["Type"]) != known[name]["Type"]:
            raise DeclarationError(f"{file}: {name!r} is already an {known[name]['Type']}.")
