"""What `joblane init` does, step by step."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from joblane.build.ignored import Ignored
from joblane.build.manifest import Manifest
from joblane.deploy import bundle, documents
from joblane.deploy.draft import Draft
from joblane.deploy.project import Project, read_toml
from joblane.deploy.synth import is_generated, remember_command, synthesise
from joblane.errors import ConfigurationError, DeclarationError
from joblane.scaffold import dependency, files
from joblane.scaffold.changes import Changes, table
from joblane.scaffold.layout import Layout, find_layout, package_name
from joblane.scaffold.origin import find_origin

_MOVED = "infra/app.yaml"
_TEMPLATES = ("template.yaml", "template.yml", "template.json")


def start(root: Path, given: str | None, app: str | None, say: Callable[[str], None]) -> None:
    """Add what a project lacks. `given` is where Joblane comes from, and `app` a router."""
    changes, pyproject = Changes(root, say), root / "pyproject.toml"
    found = read_toml(pyproject) if pyproject.exists() else {}
    declared = found.get("tool", {}).get("poetry", {}) | found.get("project", {})
    name = package_name(declared.get("name") or root.name)
    path, template = _own_template(root)
    layout = find_layout(root, found, name, template, app and app.partition(":")[0])
    origin = find_origin(given)
    is_new = not (found or app or template or (root / "requirements.txt").exists())
    if is_new and layout.module == f"{name}.jobs":
        changes.create(pyproject.name, files.pyproject(name.replace("_", "-"), origin))
    if "joblane" not in found.get("tool", {}):
        _add_application(changes, layout, app)
    project = Project(None if "joblane" in found.get("tool", {}) else app, start=root)
    manifest = Manifest.of(project, root / layout.source)
    needed = given or not dependency.is_portable(project, manifest)
    if origin.wheel and (needed or is_new):
        changes.create(origin.location, origin.wheel)
    if needed and not (is_new and "project" in project.pyproject):
        dependency.depend(changes, project, manifest, origin, layout.source)
        for old in (root / bundle.FOLDER).glob("joblane-*.whl"):
            if old != root / origin.location:
                old.unlink()
                say(f"Removed {bundle.FOLDER}/{old.name}")
    if not any(root.glob("samconfig.*")):
        changes.create("samconfig.toml", files.SAMCONFIG.format(stack=name.replace("_", "-")))
    _add_ignored(changes)
    _add_template(changes, project, path, template)
    if changes.undone:
        raise ConfigurationError("\n".join(changes.undone))


def _own_template(root: Path) -> tuple[Path | None, Draft | None]:
    """Return the template that the user wrote, if any, and what it holds if that is readable."""
    path = next((root / name for name in _TEMPLATES if (root / name).exists()), None)
    if not path or is_generated(path):
        return None, None
    try:
        document = documents.read(path)
    except DeclarationError:
        return path, None
    return path, Draft(document) if isinstance(document.get("Resources"), dict) else None


def _add_application(changes: Changes, layout: Layout, app: str | None) -> None:
    root, sample = changes.root, not (app or (changes.root / layout.file).exists())
    if sample:
        if "." in layout.module and not (folder := (root / layout.file).parent).exists():
            changes.create((folder / "__init__.py").relative_to(root).as_posix(), "")
        changes.create(layout.file, files.JOBS)
        changes.create("tests/test_jobs.py", files.TESTS.format(module=layout.module))
    with changes.pyproject("it names the router, under [tool.joblane]") as document:
        own = table(document, "tool", "joblane")
        own["app"], own["runtime"] = app or f"{layout.module}:router", layout.runtime
        if layout.in_sam:
            own["source"] = layout.source
    configured = any((root / name).exists() for name in ("pytest.ini", "tox.ini", "setup.cfg"))
    with changes.pyproject("it tells pytest where the code is") as document:
        if not (configured or "pytest" in document["tool"]):
            table(document, "tool", "pytest", "ini_options")["pythonpath"] = [layout.source]


def _add_ignored(changes: Changes) -> None:
    root = changes.root
    if not (root / ".gitignore").exists():
        changes.create(".gitignore", files.GITIGNORE)
    lines = [".joblane/", *[".aws-sam/"] * (root / ".aws-sam/build" not in Ignored(root))]
    if any(wheel in Ignored(root) for wheel in (root / bundle.FOLDER).glob("*.whl")):
        lines.append(f"!{bundle.FOLDER}/*.whl")
    changes.add_lines(".gitignore", lines)


def _add_template(
    changes: Changes, project: Project, own: Path | None, template: Draft | None
) -> None:
    moved = changes.root / _MOVED
    if own and not template:
        changes.say(f"Kept    {own.name}, which is not a template, so none was generated.")
        return
    if own:
        if moved.exists():
            raise ConfigurationError(f"Move {own.name} into infra/ yourself, as {_MOVED} is taken.")
        moved.parent.mkdir(exist_ok=True)
        own.rename(moved)
    elif not any(moved.parent.glob("*.y*ml")):
        changes.create("infra/extra.yaml", files.OVERLAY)
    try:
        generated, notes = synthesise(project)
    except BaseException:
        if own:
            moved.rename(own)
            changes.say(f"Kept    {own.name}. Mend what follows, and run joblane init again.")
        raise
    if own:
        changes.say(f"Moved   {own.name} to {_MOVED}, unchanged. Edit it there from now on.")
    for file in generated:
        name = file.path.relative_to(changes.root).as_posix()
        changes.create(name, file.text, replace=not file.hand_edited)
    remember_command(project)
    for note in notes:
        changes.say(note)
    if own:
        changes.say(f"Mark each function that enqueues jobs, in {_MOVED}, and run joblane synth:")
        changes.say("    Metadata: {Joblane: producer}")
