"""Which of a project's files says what to install."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from joblane.build.tools import BuildError, uv
from joblane.deploy.project import Project, read_toml

_BARE_NAME = (
    "{} asks for Joblane by its bare name. It is on no package index, so whatever answered to that "
    "name would be deployed. Run joblane init, or depend on a wheel or a git URL."
)
_BARE = re.compile(r"\s*joblane\s*(\[[^\]]*\])?\s*([<>=!~;(#\\-].*)?", re.I)
_OTHER_NAME = re.compile(r"\s*joblane[-_.]\w", re.I)
_INCLUDED = re.compile(r"\s*(?:-[rc]\s*|--(?:requirement|constraint)[\s=]+)(\S+)")


class Manifest(NamedTuple):
    """`path` is a lock file, a requirements file or `pyproject.toml`."""

    kind: Literal["uv", "poetry", "requirements", "pyproject"]
    path: Path

    @classmethod
    def of(cls, project: Project, source: Path) -> Manifest:
        root, pyproject = project.root, project.root / "pyproject.toml"
        uv_lock, poetry_lock = workspace(root) / "uv.lock", root / "poetry.lock"
        if uv_lock.exists() and poetry_lock.exists():
            raise BuildError("Both uv.lock and poetry.lock pin versions; delete the unused one.")
        if uv_lock.exists():
            return cls("uv", uv_lock)
        if poetry_lock.exists():
            return cls("poetry", poetry_lock)
        declared = "dependencies" in project.pyproject.get("project", {})
        for folder in (root,) if declared or poetry_table(project.pyproject) else (root, source):
            if (folder / "requirements.txt").exists():
                return cls("requirements", folder / "requirements.txt")
        return cls("poetry" if poetry_table(project.pyproject) else "pyproject", pyproject)

    def files(self, root: Path) -> list[Path]:
        """Return every file that bears on what is installed."""
        if self.kind == "requirements":
            return [*_with_included(self.path, set())]
        return [self.path, root / "pyproject.toml", self.path.with_name("pyproject.toml")]

    def joblane_source(self, project: Project) -> Any:
        """Return where uv's or Poetry's own table says that Joblane comes from, if it does."""
        if self.kind == "poetry":
            entry = _entry(poetry_table(project.pyproject))
            placed = isinstance(entry, dict) and {"path", "git", "url", "source"} & set(entry)
            return entry if placed else None
        if self.kind == "requirements":
            return None
        outer = workspace(project.root) / "pyproject.toml"
        tables = (project.pyproject, read_toml(outer) if outer.exists() else {})
        sources = (each.get("tool", {}).get("uv", {}).get("sources", {}) for each in tables)
        return next(filter(None, map(_entry, sources)), None)

    def joblane_lines(self, project: Project) -> list[str]:
        """Return the requirements that speak of Joblane."""
        if self.kind == "requirements":
            texts = map(read_text, self.files(project.root))
            lines = [line.partition(" #")[0] for text in texts for line in text.splitlines()]
        else:
            lines = project.pyproject.get("project", {}).get("dependencies", [])
            lines = [*lines, *(poetry_table(project.pyproject) if self.kind == "poetry" else ())]
        return [line for line in lines if names_joblane(line)]

    def refuse_bare_name(self, project: Project) -> None:
        lines = self.joblane_lines(project)
        if self.joblane_source(project):
            return
        if lines and all(map(is_bare, lines)):
            name = self.path.name if self.kind == "requirements" else "pyproject.toml"
            raise BuildError(_BARE_NAME.format(name))
        for package in (
            read_toml(self.path).get("package", ()) if self.path.suffix == ".lock" else ()
        ):
            # uv records an index as a registry, and Poetry as no source at all.
            if package["name"] == "joblane" and "registry" in package.get("source", ["registry"]):
                raise BuildError(_BARE_NAME.format(f"A package in {self.path.name}"))


def workspace(root: Path) -> Path:
    """Return the root of the uv workspace that a project is in, or else its own."""
    if (root / "pyproject.toml").exists() and not (root / "uv.lock").exists():
        outer = (parent / "pyproject.toml" for parent in root.parents)
        if any(each.is_file() and b"workspace" in each.read_bytes() for each in outer):
            return Path(uv("workspace", "dir", cwd=root, quiet=False))
    return root


def poetry_table(pyproject: dict[str, Any]) -> dict[str, Any]:
    table: dict[str, Any] = pyproject.get("tool", {}).get("poetry", {}).get("dependencies", {})
    return table


def names_joblane(line: str) -> bool:
    """Whether a requirement is Joblane, by its name or by the last part of its path or URL."""
    named = re.match(r"\s*joblane\s*(\[[^\]]*\])?\s*@", line, re.I)
    located = re.search(r"(/|egg=|^\s*)joblane(-\d[^/]*|\.git\S*|/?(\[.*\])?\s*)$", line, re.I)
    return bool(named or is_bare(line) or (located and not line.lstrip().startswith("#")))


def is_bare(line: str) -> bool:
    return bool(_BARE.fullmatch(line)) and not _OTHER_NAME.match(line)


def read_text(path: Path) -> str:
    """Read a requirements file, which PowerShell's `pip freeze >` writes as UTF-16."""
    raw = path.read_bytes()
    return raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")


def _entry(table: dict[str, Any]) -> Any:
    return next((value for name, value in table.items() if name.lower() == "joblane"), None)


def _with_included(path: Path, seen: set[Path]) -> Iterator[Path]:
    if path.is_file() and path.resolve() not in seen:
        seen.add(path.resolve())
        yield path
        for line in read_text(path).splitlines():
            if match := _INCLUDED.match(line):
                yield from _with_included(path.parent / match[1], seen)
