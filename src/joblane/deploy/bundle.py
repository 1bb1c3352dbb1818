"""The Makefile through which `sam build` calls `joblane build`."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from joblane.errors import DeclarationError

FOLDER = "infra/bundle"
#: Makes `sam build` use the Makefile for a function, and copy nothing first.
METADATA = {
    "BuildMethod": "makefile",
    "ProjectRootDirectory": FOLDER,
    "ContextPath": FOLDER,
    "WorkingDirectory": ".",
}
#: In `.joblane/`. One names the folder of the `joblane` that last ran synth on this machine, and
#: the other, which a build leaves, passes that build on to the next function.
COMMANDS, SHARE = "commands", "share.sh"
_HEAD = f"""\
# `sam build` runs this from the project's root.

SHARE := sh .joblane/{SHARE} "$$@" 2>/dev/null
FIND := PATH="$$PATH:$$(cat .joblane/{COMMANDS} 2>/dev/null || echo .venv/bin):.venv/bin"
BUILD := {{ $(FIND); command -v joblane >/dev/null && exec joblane build "$$@"; \\
\techo "The build needs the joblane command on PATH." >&2; exit 1; }}
"""


class Recipe(NamedTuple):
    """Functions with one recipe share a build. The last of `folders` is the app's."""

    runtime: str
    architecture: str
    folders: tuple[str, ...]


def is_supported(runtime: object) -> bool:
    return bool(re.fullmatch(r"python3\.(1[1-9]|[2-9]\d)", str(runtime)))


def check_runtime(runtime: object) -> None:
    if not is_supported(runtime):
        raise DeclarationError(f"The runtime must be python3.11 or later, not {runtime!r}.")


def is_bundled(resource: Mapping[str, Any]) -> bool:
    return bool((resource.get("Metadata") or {}).get("ContextPath") == FOLDER)


def makefile(functions: Mapping[str, Mapping[str, Any]], source: str) -> str:
    """`functions` holds each one's properties, with the global ones filled in."""
    shared: dict[Recipe, list[str]] = {}
    for name, properties in functions.items():
        shared.setdefault(_recipe(name, properties, source), []).append(name)
    rules = []
    for recipe, names in shared.items():
        handlers = sorted({str(functions[name].get("Handler")).replace("/", ".") for name in names})
        words = _quoted(arguments(*recipe, handlers))
        targets = " ".join(f"build-{name}" for name in names)
        rules.append(f'\n{targets}:\n\t@set -- {words} "$$ARTIFACTS_DIR"; $(SHARE) || $(BUILD)\n')
    return _HEAD + "".join(rules)


def arguments(
    runtime: str, architecture: str, folders: Sequence[str], handlers: Sequence[str]
) -> list[str]:
    """Return the options of `joblane build`."""
    words = ["--runtime", runtime, "--architecture", architecture]
    words += [word for folder in folders for word in ("--code", folder)]
    return words + [word for handler in handlers for word in ("--handler", handler)]


def _recipe(name: str, properties: Mapping[str, Any], source: str) -> Recipe:
    check_runtime(properties.get("Runtime"))
    listed = properties.get("Architectures", "x86_64")
    architecture = listed[0] if isinstance(listed, list) and listed else listed
    if architecture not in ("x86_64", "arm64"):
        raise DeclarationError(f"The architecture must be x86_64 or arm64, not {architecture!r}.")
    if not re.fullmatch(r"[A-Za-z0-9]+", name):
        raise DeclarationError(f"A logical id is letters and digits, unlike {name!r}.")
    own = re.sub(r"^(\./)+(?=.)|/+$", "", str(properties["CodeUri"])) or "."
    return Recipe(properties["Runtime"], architecture, tuple(dict.fromkeys((own, source))))


def _quoted(words: list[str]) -> str:
    for word in words:
        if not word.isprintable():
            raise DeclarationError(f"make cannot take the name {word!r}; use a plainer one.")
    return shlex.join(words).replace("$", "$$")
