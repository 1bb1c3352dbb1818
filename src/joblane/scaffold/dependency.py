"""Making a project depend on Joblane, in the way that its own tools understand."""

from __future__ import annotations

import hashlib
import re
import sys
from pathlib import Path
from typing import Any
from urllib.request import url2pathname

import tomlkit

from joblane.build.ignored import Ignored
from joblane.build.manifest import Manifest, is_bare, names_joblane, read_text, workspace
from joblane.build.tools import BuildError, poetry, uv
from joblane.infra.project import Project
from joblane.scaffold.changes import Changes, table
from joblane.scaffold.origin import Origin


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
        place = places[0].replace("{root:uri}", ".")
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
    if manifest.kind == "poetry":
        _in_poetry(changes, origin)
    elif manifest.kind == "requirements" or (manifest.kind == "pyproject" and not declared):
        _in_requirements(changes, origin, source)
    elif "dependencies" in (declared or {}).get("dynamic", ()) or not declared:
        changes.say(
            f"Add {origin.location} to the dependencies, which pyproject.toml does not list."
        )
        return
    else:
        for_uv = manifest.kind == "uv" or "uv" in project.pyproject.get("tool", {})
        _in_pyproject(changes, origin, for_uv)
    if manifest.path.suffix == ".lock":
        _lock(changes, manifest)


def _in_requirements(changes: Changes, origin: Origin, source: str) -> None:
    """A function's own list is left alone, since SAM builds it in its own way."""
    path, own = changes.root / "requirements.txt", f"{source}/requirements.txt"
    text = read_text(path) if path.exists() else ""
    line = f"./{origin.location}" if origin.wheel else f"joblane @ {origin.location}"
    if origin.wheel and "--hash" in text:
        line += f" --hash=sha256:{hashlib.sha256(origin.wheel).hexdigest()}"
    included = source != "." and (changes.root / own).exists() and own not in text
    changes.add_lines(path.name, [*[f"-r {own}"] * included, line], drop=_is_joblane)


def _in_pyproject(changes: Changes, origin: Origin, for_uv: bool) -> None:
    with changes.pyproject(f"it depends on Joblane at {origin.location}") as document:
        place = f" @ {origin.location}"
        if origin.wheel and "{root:uri}" in str(document["project"]):
            place = f" @ {{root:uri}}/{origin.location}"
        elif origin.wheel:
            # A project's metadata has no form of relative path that both uv and pip accept.
            place = "" if for_uv else f" @ file:{origin.location}"
        _point(document, place)
        sources = document.get("tool", {}).get("uv", {}).get("sources", {})
        sources.pop("joblane", None)
        if for_uv and origin.wheel:
            table(document, "tool", "uv", "sources")["joblane"] = _inline(path=origin.location)
        if for_uv and "joblane[cli]" not in tomlkit.dumps(document):
            table(document, "dependency-groups").setdefault("dev", []).append(
                f"joblane[cli]{place}"
            )


def _in_poetry(changes: Changes, origin: Origin) -> None:
    with changes.pyproject(f"it depends on Joblane at {origin.location}") as document:
        if "dependencies" in document.get("project", {}):
            _point(document, "")
        own = table(document, "tool", "poetry")
        groups = [each.get("dependencies", {}) for each in own.get("group", {}).values()]
        main = table(own, "dependencies")
        for entries in (main, *(each for each in groups if "joblane" in each)):
            old = entries.get("joblane")
            extras = {"extras": old["extras"]} if isinstance(old, dict) and "extras" in old else {}
            entries["joblane"] = _inline(**_poetry_source(origin), **extras)
        if not re.search(r"joblane.*\bcli\b", tomlkit.dumps(document)):
            developing = table(own, "group", "dev", "dependencies")
            developing["joblane"] = _inline(**_poetry_source(origin), extras=["cli"])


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
    optional = document["project"].get("optional-dependencies", {})
    for listing in (main, *optional.values(), *document.get("dependency-groups", {}).values()):
        for index, entry in enumerate(listing):
            if isinstance(entry, str) and names_joblane(entry):
                listing[index] = f"joblane{'[cli]' * ('[cli]' in entry)}{place}"


def _lock(changes: Changes, manifest: Manifest) -> None:
    try:
        if manifest.kind == "uv":
            uv("lock", "--upgrade-package=joblane", cwd=changes.root)
        else:
            for command in (["lock"], ["update", "--lock", "joblane"]):
                poetry(*command, cwd=changes.root, python=sys.executable)
        changes.say(f"Changed {manifest.path.name}: it pins Joblane and what Joblane needs")
    except BuildError as error:
        changes.say(f"{manifest.path.name} is out of date; run {manifest.kind} lock.\n{error}")


def _is_joblane(line: str) -> bool:
    return names_joblane(line.partition(" #")[0])


def _inline(**values: Any) -> Any:
    made = tomlkit.inline_table()
    made.update(values)
    return made
