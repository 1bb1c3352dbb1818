"""Merging the user's `infra/*.yaml` into the generated template."""

from __future__ import annotations

import copy
from pathlib import Path
from typing import Any

from joblane.deploy import documents, names
from joblane.deploy.draft import Draft, extend, listed, variables_of
from joblane.errors import DeclarationError, suggest

_MAPPINGS = (
    "Metadata",
    "Parameters",
    "Rules",
    "Mappings",
    "Conditions",
    "Globals",
    "Resources",
    "Hooks",
    "Outputs",
)
SECTIONS = ("AWSTemplateFormatVersion", "Transform", "Description", *_MAPPINGS)
_ATTRIBUTES = (
    *("Type", "Properties", "Metadata", "Condition", "DependsOn", "Connectors", "IgnoreGlobals"),
    *("DeletionPolicy", "UpdateReplacePolicy", "UpdatePolicy", "CreationPolicy"),
    *("Description", "Version", "Fn::Transform"),
)
# One value that CloudFormation happens to write as a list.
_REPLACED = ("Architectures", "KeySchema")
# By section, the key with which an entry declares something, and does not only change it.
_DECLARING = {"Resources": "Type", "Outputs": "Value"}


class Overlays:
    """Mappings merge, lists grow, and any other value replaces the generated one."""

    def __init__(self, folder: Path) -> None:
        paths = [path for path in folder.glob("[!.]*") if path.suffix.lower() in (".yaml", ".yml")]
        self._files = {path.name: _checked(path) for path in sorted(paths)}
        merged: dict[str, Any] = {"Resources": {}}
        for overlay in copy.deepcopy(self._files).values():
            _merge_sections(merged, overlay)
        #: The user's files alone.
        self.own = Draft(merged)
        self.function_globals: dict[str, Any] = merged.get("Globals", {}).get("Function") or {}

    @property
    def variables(self) -> dict[str, Any]:
        return variables_of(self.function_globals)

    def apply(self, draft: Draft) -> None:
        template = draft.document
        # SAM has no global policies, and lets a function's own variables win over global ones.
        for _, function in draft.each("Serverless::Function"):
            extend(function, "Policies", *listed(self.function_globals.get("Policies")))
            variables_of(function).update(self.variables)
        declared = {
            section: dict.fromkeys(template[section], "Joblane")
            for section in ("Resources", "Outputs", "Conditions")
        }
        for file, overlay in self._files.items():
            _check_clashes(file, overlay, declared)
        # Declarations go first, so that a file may change what a later one declares.
        for declaring in (True, False):
            for file, overlay in self._files.items():
                resources = overlay.get("Resources", {})
                _check_resources(file, resources, declared["Resources"])
                chosen = {k: v for k, v in resources.items() if _declares(v, "Type") == declaring}
                _merge_sections(template, {**(overlay if declaring else {}), "Resources": chosen})
        template["Transform"] = _transforms(self.own.document.get("Transform"))
        if (function := template.get("Globals", {}).get("Function")) is not None:
            function.pop("Policies", None)
            if not function:
                del template["Globals"]["Function"]


def merge(base: dict[str, Any], overlay: dict[str, Any]) -> None:
    for key, value in overlay.items():
        old = base.get(key)
        if key in ("DependsOn", "Transform") and old and value:
            extend(base, key, *listed(value))
        elif _is_mapping(value) and not isinstance(old, list):
            base[key] = old if _is_mapping(old) else {}
            merge(base[key], value)
        elif isinstance(old, list) and key not in _REPLACED:
            extend(base, key, *listed(value))
        elif value is not None:
            base[key] = value


def _merge_sections(template: dict[str, Any], overlay: dict[str, Any]) -> None:
    for name, section in overlay.items():
        if name in _MAPPINGS:  # Even one whose only key is a function, such as Fn::ForEach.
            merge(template.setdefault(name, {}), section)
        else:
            merge(template, {name: section})


def _is_mapping(value: Any) -> bool:
    return isinstance(value, dict) and not documents.is_intrinsic(value)


def _transforms(given: Any) -> list[Any]:
    """Keep the user's order, except that language extensions must come before SAM."""
    transforms = listed(given) if names.SAM in listed(given) else [names.SAM, *listed(given)]
    return sorted(transforms, key=lambda each: each != "AWS::LanguageExtensions")


def _checked(path: Path) -> dict[str, Any]:
    overlay = {name: value for name, value in documents.read(path).items() if value is not None}
    for name, value in overlay.items():
        if name not in SECTIONS:
            raise DeclarationError(
                f"{path.name}: no section is named {name!r}. {suggest(name, SECTIONS)}"
            )
        if name in _MAPPINGS and not isinstance(value, dict):
            raise DeclarationError(f"{path.name}: {name} must hold names and their settings.")
    for name, value in overlay.get("Globals", {}).items():
        if not isinstance(value, dict | None) or str(name)[:1].islower():
            raise DeclarationError(
                f"{path.name}: Globals holds kinds of resource, such as Function, not {name!r}."
            )
    return overlay


def _declares(entry: Any, key: str | None) -> bool:
    return key is None or not isinstance(entry, dict) or key in entry


def _check_clashes(file: str, overlay: dict[str, Any], declared: dict[str, dict[str, str]]) -> None:
    for section, owners in declared.items():
        key = _DECLARING.get(section)
        for name, entry in overlay.get(section, {}).items():
            if _declares(entry, key) and owners.setdefault(name, file) != file:
                change = f" To change that one, leave out the {key}." if key else ""
                raise DeclarationError(
                    f"{file}: {owners[name]} already declares {name!r} under {section}. Give "
                    f"yours another name.{change}"
                )


def _check_resources(file: str, added: dict[str, Any], known: dict[str, str]) -> None:
    for name, resource in added.items():
        if str(name).startswith("Fn::"):
            continue
        if not isinstance(resource, dict):
            raise DeclarationError(f"{file}: resource {name!r} needs a Type or Properties.")
        for key in resource.keys() - set(_ATTRIBUTES):
            raise DeclarationError(
                f"{file}: resource {name!r} cannot have {key!r}. {suggest(key, _ATTRIBUTES)}"
            )
        if name not in known and "Fn::Transform" not in resource:
            raise DeclarationError(
                f"{file}: {name!r} has no Type and is not generated. {suggest(name, known)}"
            )
