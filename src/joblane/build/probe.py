"""Finds the imports that an artefact cannot satisfy.

The runtime's own Python runs this file, so it imports only the standard library.
"""

from __future__ import annotations

import ast
import importlib
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_BRANCHES = (ast.If, ast.Try, ast.TryStar, ast.With, ast.Match)


def load(artefact: Path, handlers: list[str]) -> dict[str, Any]:
    """Import the handlers as Lambda would."""
    sys.path.insert(0, str(artefact))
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


def scan(artefact: Path, own: list[str], roots: list[str]) -> dict[str, Any]:
    """Read the project's own files. An import is `required` if a root always leads to it."""
    found, broken = {}, {}
    for name in own:
        try:
            tree = ast.parse((artefact / name).read_bytes(), name)
            found[name] = [*_imports(tree, name.split("/")[:-1], True)]
        except (SyntaxError, ValueError, RecursionError) as error:
            broken[name] = str(error)
    reached: set[str] = set()
    left = [file for root in roots for file in _files(artefact, root)]
    while left:
        if (name := left.pop()) not in reached:
            reached.add(name)
            left += [
                file for module, *_ in found.get(name, ()) for file in _files(artefact, module)
            ]
    missing = [
        {
            "by": f"{name}, line {line}",
            "module": module,
            "reached": name in reached,
            "required": required and name in reached,
        }
        for name, imports in found.items()
        for module, line, required in imports
        if not _resolves(artefact, module, found.keys() | broken.keys())
    ]
    return {"missing": missing, "broken": [broken[name] for name in sorted(reached & set(broken))]}


def _imports(node: ast.AST, package: list[str], required: bool) -> Iterator[tuple[str, int, bool]]:
    if isinstance(node, ast.Import):
        yield from ((each.name, node.lineno, required) for each in node.names)
    elif isinstance(node, ast.ImportFrom):
        base = package[: len(package) + 1 - node.level] if node.level else []
        parts = [*base, *filter(None, [node.module])]
        if parts:
            yield ".".join(parts), node.lineno, required
        # Each name may be a module, or only an attribute.
        yield from ((".".join([*parts, each.name]), node.lineno, False) for each in node.names)
    elif not isinstance(node, ast.expr):
        for child in node.orelse if _never_on_lambda(node) else ast.iter_child_nodes(node):  # type: ignore[attr-defined]
            yield from _imports(child, package, required and not isinstance(node, _BRANCHES))


def _never_on_lambda(node: ast.AST) -> bool:
    tests = ("TYPE_CHECKING", "typing.TYPE_CHECKING", "__name__ == '__main__'")
    return isinstance(node, ast.If) and ast.unparse(node.test) in tests


def _files(artefact: Path, module: str) -> list[str]:
    """Return the files that importing a module runs."""
    parts = module.split(".")
    stems = ["/".join(parts[: n + 1]) for n in range(len(parts))]
    names = [stem + ending for stem in stems for ending in (".py", "/__init__.py")]
    return [name for name in names if os.path.isfile(artefact / name)]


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
