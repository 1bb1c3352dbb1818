"""Where a project keeps its code, and so where its jobs belong."""

from __future__ import annotations

import keyword
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

from joblane.build.manifest import poetry_table
from joblane.deploy import bundle
from joblane.deploy.draft import Draft

OLDEST_PYTHON = 11
_TAKEN = {*sys.stdlib_module_names, *keyword.kwlist, "joblane", "test", "tests"}


class Layout(NamedTuple):
    """`module` is imported from the folder `source`. `in_sam` is for a SAM function's folder."""

    source: str
    module: str
    runtime: str
    in_sam: bool = False

    @property
    def file(self) -> str:
        return Path(self.source, *self.module.split(".")).with_suffix(".py").as_posix()


def package_name(text: str) -> str:
    words = re.findall(r"[a-z0-9]+", text.lower())
    if not words or words[0][0].isdigit() or "_".join(words) in _TAKEN:
        words = ["app", *words]
    return "_".join(words)


def find_layout(
    root: Path, pyproject: dict[str, Any], name: str, template: Draft | None, module: str | None
) -> Layout:
    """`module` is the user's own, if they have a router already."""
    runtime = _tested_runtime(root, pyproject)
    for function in _python_functions(root, template):
        source = Path(function["CodeUri"]).as_posix()
        own = function["Runtime"] if bundle.is_supported(function["Runtime"]) else runtime
        package = re.split(r"[./]", str(function.get("Handler")))[:-2]
        layout = Layout(source, module or ".".join([*package, "jobs"]), own, in_sam=True)
        if not module or (root / source / module.partition(".")[0]).is_dir():
            return layout if module else _unused(root, layout)
        if (root / layout.file).exists():
            return layout
    if module:
        in_src = any((root / "src").glob(f"{module.partition('.')[0]}*"))
        return Layout("src" if in_src else ".", module, runtime)
    for source in ("src", "."):
        found = [each.parent.name for each in (root / source).glob("*/__init__.py")]
        packages = [each for each in found if each not in _TAKEN]
        if (root / source / name).is_dir() or len(packages) == 1:
            package_found = name if (root / source / name).is_dir() else packages[0]
            return _unused(root, Layout(source, f"{package_found}.jobs", runtime))
        if packages or any((root / source).glob("*.py")):
            return _unused(root, Layout(source, "jobs", runtime))
    return Layout("src", f"{name}.jobs", runtime)


def minor_versions(pyproject: dict[str, Any]) -> tuple[int, int]:
    """Return the oldest and newest Python 3 that a project allows."""
    asked = pyproject.get("project", {}).get("requires-python")
    text = str(asked or poetry_table(pyproject).get("python", "")).replace(" ", "")
    oldest = re.search(r"(?<![<\d])(?<!<=)(?<!!=)3\.(\d+)", text)
    least = int(oldest[1]) if oldest else OLDEST_PYTHON
    if below := re.search(r"<(=?)3\.(\d+)", text):
        return least, int(below[2]) - (not below[1])
    return least, least if re.match(r"(~|==|)3\.\d|~=3\.\d+\.", text) else 99


def _tested_runtime(root: Path, pyproject: dict[str, Any]) -> str:
    """Return the Python that the project asks for, or else the nearest to the one that runs."""
    path = root / ".python-version"
    asked = re.search(r"3\.(\d+)", path.read_text("utf-8-sig")) if path.exists() else None
    least, most = minor_versions(pyproject)
    minor = min(int(asked[1]) if asked else sys.version_info.minor, most)
    return f"python3.{max(minor, least, OLDEST_PYTHON)}"


def _python_functions(root: Path, template: Draft | None) -> list[dict[str, Any]]:
    names = dict(template.each("Serverless::Function")) if template else {}
    return [
        function
        for function in (template.function(name) for name in names if template)
        if str(function.get("Runtime")).startswith("python")
        and isinstance(function.get("CodeUri"), str)
        and (root / function["CodeUri"]).is_dir()
    ]


def _unused(root: Path, layout: Layout) -> Layout:
    """Step aside for a `jobs` module that is about something else."""
    file = root / layout.file
    taken = file.with_suffix("").is_dir() or (file.exists() and b"joblane" not in file.read_bytes())
    other = layout.module.removesuffix("jobs") + "background_jobs"
    return layout._replace(module=other) if taken else layout
