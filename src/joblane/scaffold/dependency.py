"""Making a project depend on Joblane, in the way that its own tools understand."""

from __future__ import annotations

import re
import shlex
import sys
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.request import url2pathname

import tomlkit

from joblane.build.ignored import Ignored
from joblane.build.manifest import (
    Manifest,
    is_bare,
    names_joblane,
    poetry_table,
    read_text,
    workspace,
)
from joblane.build.tools import BuildError, poetry, uv
from joblane.deploy.project import Project
from joblane.scaffold.changes import Changes, table
from joblane.scaffold.layout import OLDEST_PYTHON, minor_versions
from joblane.scaffold.origin import Origin

_NEW_ENOUGH = f" ; python_version >= '3.{OLDEST_PYTHON}'"
_FOR_UV = "That suits uv. With pip, add --find-links infra/bundle."
_FOR_PIP = "That suits pip. To use uv, add [tool.uv] to pyproject.toml and run joblane init again."
_SOLVER_LINES = 20


def is_portable(project: Project, manifest: Manifest) -> bool:
    """Whether a project depends on Joblane at a place that its other checkouts have too."""
    lines = manifest.joblane_lines(project)
    if not lines:
        return bool(project.pyproject.get("project", {}).get("name") == "joblane")
    if isinstance(source := manifest.joblane_source(project), dict):
        place = str(source.get("path") or source.get("git") or source.get("url") or "")
    else:
        places = [
            re.sub(r"^[^/]*@|^\s*-e", "", line).strip() for line in lines if not is_bare(line)
        ]
        if not places:
            return bool(source)
        place = places[0].partition(" ;")[0].replace("{root:uri}", ".")
    if "file:" in place and manifest.kind == "pyproject" and _uses_uv(project, manifest):
        return False  # That form is pip's, and uv cannot read it.
    if "file:" in place:
        place = url2pathname(re.sub(r".*file:(//)?", "", place))
    elif "://" in place or "@" in place:
        return True
    homes = (workspace(project.root), Ignored(project.root).top)
    inside = any(map((project.root / place).resolve().is_relative_to, homes))
    return inside and not Path(place).is_absolute()


def depend(
    changes: Changes, project: Project, manifest: Manifest, origin: Origin, source: str
) -> None:
    declared = project.pyproject.get("project")
    # A lock covers every Python that the project allows, and Joblane has no release for older ones.
    too_old = minor_versions(project.pyproject)[0] < OLDEST_PYTHON
    if manifest.kind == "poetry":
        _in_poetry(changes, origin, _pythons_for_poetry(project, too_old))
    elif manifest.kind == "requirements" or (manifest.kind == "pyproject" and not declared):
        _in_requirements(changes, origin, source)
    elif not declared or "dependencies" in declared.get("dynamic", ()):
        changes.say(f"Add {origin.location} to the dependencies; pyproject.toml lists none.")
        return
    else:
        _in_pyproject(changes, origin, _uses_uv(project, manifest), too_old)
    if origin.location.startswith("git+file:"):
        changes.say("Only this machine has that repository. Give --from its folder to copy it in.")
    if manifest.path.suffix == ".lock":
        _lock(changes, manifest)


def _uses_uv(project: Project, manifest: Manifest) -> bool:
    backend = project.pyproject.get("build-system", {}).get("build-backend", "uv")
    settings = project.root / ".venv/pyvenv.cfg"
    return (
        manifest.kind == "uv"
        or "uv" in project.pyproject.get("tool", {})
        or backend.startswith(("uv", "hatchling"))
        or (settings.exists() and b"\nuv = " in settings.read_bytes())
    )


def _in_requirements(changes: Changes, origin: Origin, source: str) -> None:
    """A function's own list is left alone, since SAM builds it in its own way."""
    path, own = changes.root / "requirements.txt", f"{source}/requirements.txt"
    text = read_text(path) if path.exists() else ""
    typed = "requirements.in" if (changes.root / "requirements.in").exists() else path.name
    line = f"joblane @ {origin.location}"
    if origin.wheel:
        # pip-compile would make a plain path absolute.
        line = f"./{origin.location}" if typed == path.name else f"joblane @ file:{origin.location}"
    included = source != "." and (changes.root / own).exists() and own not in text
    changes.add_lines(typed, [*[f"-r {own}"] * included, line], drop=_is_joblane)
    if typed != path.name or "--hash" in text:
        _pin(changes, path.name, lambda: _compile(typed, path, text))


def _compile(typed: str, path: Path, before: str) -> None:
    """Keep the file's heading and its options, which say where its packages come from."""
    heading = list(
        takewhile(lambda line: line[:2] in ("", "--") or line[0] == "#", before.splitlines())
    )
    options = [
        word for line in heading if line.startswith("--") for word in shlex.split(line, True)
    ]
    hashes = ["--generate-hashes"] * ("--hash" in before)
    uv("pip", "compile", typed, "--no-header", *options, *hashes, "-o", path.name, cwd=path.parent)
    path.write_text("".join(f"{line}\n" for line in heading) + read_text(path), "utf-8")


def _in_pyproject(changes: Changes, origin: Origin, for_uv: bool, too_old: bool) -> None:
    """No form of relative path suits every tool, so each build backend gets its own."""
    with changes.pyproject(f"it depends on Joblane at {origin.location}") as document:
        hatch = document.get("build-system", {}).get("build-backend") == "hatchling.build"
        if not origin.wheel:
            place = f" @ {origin.location}"
        elif hatch:
            place = f" @ {{root:uri}}/{origin.location}"
        else:
            place = f"=={origin.version}" if for_uv else f" @ file:{origin.location}"
        place += _NEW_ENOUGH * too_old
        for tool in ("joblane[cli]", "pytest") if for_uv else ():
            if f'"{tool}' not in tomlkit.dumps(document).replace("'", '"'):
                table(document, "dependency-groups").setdefault("dev", []).append(tool)
        _point(document, place)
        if hatch:
            table(document, "tool", "hatch", "metadata")["allow-direct-references"] = True
        document.get("tool", {}).get("uv", {}).get("sources", {}).pop("joblane", None)
        if for_uv and origin.wheel:
            table(document, "tool", "uv", "sources")["joblane"] = _inline(path=origin.location)
    if origin.wheel and not hatch:
        changes.say(_FOR_UV if for_uv else _FOR_PIP)


def _pythons_for_poetry(project: Project, too_old: bool) -> str | None:
    """Poetry refuses a project that allows a Python which one of its dependencies does not."""
    declared = project.pyproject.get("project", {}).get("requires-python")
    allowed = str(declared or poetry_table(project.pyproject).get("python", ""))
    bounded = re.search(r"[<^~]|==|^3", allowed)
    return None if bounded and not too_old else f">=3.{OLDEST_PYTHON},<4"


def _in_poetry(changes: Changes, origin: Origin, pythons: str | None) -> None:
    source = _poetry_source(origin) | ({"python": pythons} if pythons else {})
    with changes.pyproject(f"it depends on Joblane at {origin.location}") as document:
        if "dependencies" in document.get("project", {}):
            place = f"=={origin.version}" if origin.wheel else f" @ {origin.location}"
            _point(document, f"{place}{_NEW_ENOUGH} and python_version < '4'" if pythons else place)
        own = table(document, "tool", "poetry")
        groups = [each.get("dependencies", {}) for each in own.get("group", {}).values()]
        for entries in (
            table(own, "dependencies"),
            *(each for each in groups if "joblane" in each),
        ):
            old = entries.get("joblane")
            extras = {"extras": old["extras"]} if isinstance(old, dict) and "extras" in old else {}
            entries["joblane"] = _inline(**source, **extras)
        if not re.search(r"joblane.*\bcli\b", tomlkit.dumps(document)):
            table(own, "group", "dev", "dependencies")["joblane"] = _inline(
                **source, extras=["cli"]
            )


def _poetry_source(origin: Origin) -> dict[str, str]:
    if origin.wheel:
        return {"path": origin.location}
    pattern = r"git\+(?P<git>.+?)(@(?P<rev>[^/@#]+))?(#subdirectory=(?P<subdirectory>.+))?"
    if match := re.fullmatch(pattern, origin.location):
        return {key: value for key, value in match.groupdict().items() if value}
    return {"url": origin.location}


def _point(document: Any, place: str) -> None:
    """Point each requirement for Joblane at one place, and see that the main list has one."""
    main = document["project"].setdefault("dependencies", [])
    if not any(map(names_joblane, main)):
        main.append("joblane")
    optional = document["project"].get("optional-dependencies", {}).values()
    groups = document.get("dependency-groups", {}).values()
    # Only hatchling knows {root:uri}, and it does not read the groups.
    pinned = re.sub(r" @ \{root:uri\}.*/joblane-([^-]+)\S*", r"==\1", place)
    for listings, text in (([main, *optional], place), (groups, pinned)):
        for listing in listings:
            for index, entry in enumerate(listing):
                if isinstance(entry, str) and names_joblane(entry):
                    listing[index] = f"joblane{'[cli]' * ('[cli]' in entry)}{text}"


def _lock(changes: Changes, manifest: Manifest) -> None:
    def lock() -> str:
        if manifest.kind == "uv":
            return uv("lock", cwd=changes.root)
        return poetry("lock", cwd=changes.root, python=sys.executable)

    _pin(changes, manifest.path.name, lock)


def _pin(changes: Changes, name: str, run: Callable[[], object]) -> None:
    try:
        run()
    except BuildError as error:
        why = "\n".join(str(error).splitlines()[-_SOLVER_LINES:])
        changes.undone.append(f"{name} could not be brought up to date; do that first.\n{why}")
    else:
        changes.say(f"Changed {name}: it pins Joblane and what Joblane needs")


def _is_joblane(line: str) -> bool:
    return names_joblane(line.partition(" #")[0])


def _inline(**values: Any) -> Any:
    made = tomlkit.inline_table()
    made.update(values)
    return made
