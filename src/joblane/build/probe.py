"""Finds the imports that an artefact cannot satisfy.

The runtime's own Python runs this file, so it imports only the standard library.
"""

from __future__ import annotations

import ast
import importlib
import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_NEVER_ON_LAMBDA = ("TYPE_CHECKING", "typing.TYPE_CHECKING", "__name__ == '__main__'")
_BRANCHES = (ast.If, ast.Try, ast.TryStar, ast.With, ast.Match)


def load(artefact: Path, handlers: list[str], packages: str) -> dict[str, Any]:
    """Import the handlers as Lambda would, but with `packages` that this machine can load."""
    sys.path[:0] = dict.fromkeys([packages, str(artefact)])
    failures = []
    for handler in handlers:
        module, _, name = handler.rpartition(".")
        try:
            if not hasattr(importlib.import_module(module), name):
                raise ImportError(f"{module} has no {name}")
        except BaseException as error:
            cause = error.__cause__ if isinstance(error.__cause__, ImportError) else error
            failures.append(
                {
                    "handler": handler,
                    "kind": type(cause).__name__,
                    # Another error's text may quote a setting.
                    "text": str(cause) if isinstance(cause, ImportError) else "",
                    "module": cause.name if isinstance(cause, ImportError) else None,
                    "file": cause.filename if isinstance(cause, FileNotFoundError) else None,
                }
            )
    return {"failures": failures, "loaded": list(sys.modules)}


def scan(artefact: Path, own: list[str], roots: list[str], follow_strings: bool) -> dict[str, Any]:
    """Read the project's own files. An import is `required` if a root always leads to it."""
    trees, broken, ours = {}, {}, set(own)
    for name in own:
        try:
            trees[name] = ast.parse((artefact / name).read_bytes(), name)
        except (SyntaxError, ValueError, RecursionError) as error:
            broken[name] = str(error)
    found = {n: [*_imports(artefact, tree, n.split("/")[:-1], True)] for n, tree in trees.items()}
    uses: dict[str, list[str]] = {}
    left = [file for root in roots for file in _files(root) if file in ours]
    while left:
        if (name := left.pop()) not in uses:
            modules = [module for module, *_ in found.get(name, ())]
            uses[name] = [file for module in modules for file in _files(module) if file in ours]
            left += uses[name]
            left += _named_in_strings(trees[name], ours) if follow_strings and name in trees else []
    missing = [
        {
            "by": f"{name}, line {line}",
            "module": module,
            "reached": name in uses,
            "required": required and name in uses,
        }
        for name, imports in found.items()
        for module, line, required in imports
        if not _resolves(artefact, module, ours)
    ]
    return {"missing": missing, "uses": uses, "broken": [broken[n] for n in broken if n in uses]}


def _imports(
    artefact: Path, node: ast.AST, package: list[str], required: bool
) -> Iterator[tuple[str, int, bool]]:
    if isinstance(node, ast.Import):
        yield from ((each.name, node.lineno, required) for each in node.names)
    elif isinstance(node, ast.ImportFrom):
        base = package[: len(package) + 1 - node.level] if node.level else []
        parts = [*base, *(node.module.split(".") if node.module else ())]
        if parts:
            yield ".".join(parts), node.lineno, required
        for name in (each.name for each in node.names if each.name != "*"):
            as_module = required and _is_not_an_attribute(artefact.joinpath(*parts), name)
            yield ".".join([*parts, name]), node.lineno, as_module
    elif not isinstance(node, ast.expr):
        skipped = isinstance(node, ast.If) and ast.unparse(node.test) in _NEVER_ON_LAMBDA
        for child in (
            node.orelse if isinstance(node, ast.If) and skipped else ast.iter_child_nodes(node)
        ):
            yield from _imports(
                artefact, child, package, required and not isinstance(node, _BRANCHES)
            )


def _is_not_an_attribute(package: Path, name: str) -> bool:
    first = package / "__init__.py"
    if not first.exists():
        return package.is_dir() and not package.with_name(f"{package.name}.py").exists()
    signs = (name, "import *", "__getattr__", "globals()", "modules[", "__path__")
    text = first.read_bytes()
    return not any(sign.encode() in text for sign in signs)


def _named_in_strings(tree: ast.AST, own: set[str]) -> list[str]:
    """Return the files that a framework may import by name, as Django does settings and apps."""
    texts = [
        n.value for n in ast.walk(tree) if isinstance(n, ast.Constant) and type(n.value) is str
    ]
    named = [text for text in texts if re.fullmatch(r"\w+(\.\w+)+|\w*settings", text)]
    apps = [text.partition(".apps.")[0] for text in texts if re.fullmatch(r"[\w.]+", text)]
    parts = [f"{app}.{part}" for app in apps for part in ("tasks", "models")]
    files = [file for module in named for file in _files(module)]
    return [
        file for file in (*files, *(f for part in parts for f in _files(part)[-2:])) if file in own
    ]


def _files(module: str) -> list[str]:
    """Return the files that importing a module may run."""
    parts = module.split(".")
    stems = ["/".join(parts[: n + 1]) for n in range(len(parts))]
    return [stem + ending for stem in stems for ending in (".py", "/__init__.py")]


def _resolves(artefact: Path, module: str, own: set[str]) -> bool:
    parts, folder = module.split("."), artefact
    for part in parts:
        if (folder / f"{part}.py").exists() or any(folder.glob(f"{part}.*so")):
            return True
        folder /= part
        if not folder.is_dir():
            return parts[0] in sys.stdlib_module_names
        first = (folder / "__init__.py").relative_to(artefact)
        if (artefact / first).exists() and first.as_posix() not in own:
            return True  # A library may make up its submodules.
    return True


if __name__ == "__main__":
    step, artefact_folder, answer = sys.argv[1:]
    steps: dict[str, Any] = {"load": load, "scan": scan}
    result = steps[step](Path(artefact_folder), **json.load(sys.stdin))
    Path(answer).write_text(json.dumps(result))
    os._exit(0)  # Without waiting for threads that the application has started.
