"""`joblane init`."""

from __future__ import annotations

from pathlib import Path

import click

from joblane.cli.terminal import clean


@click.command()
@click.argument(
    "folder", metavar="DIR", default=".", type=click.Path(file_okay=False, path_type=Path)
)
@click.option("--from", "given", metavar="URL", help="Joblane's wheel, folder or git URL.")
@click.option("--app", metavar="MODULE:ATTR", help="An existing router, in place of the sample.")
def init(folder: Path, given: str | None, app: str | None) -> None:
    """Start a project in DIR, or add what is missing to one."""
    from joblane.infra import scaffold
    from joblane.infra.project import Project, read_toml
    from joblane.infra.synth import synthesise

    origin = Path(given).resolve().as_uri() if given and Path(given).exists() else given
    origin = origin or scaffold.origin()
    root = folder.resolve()
    plan, pyproject = scaffold.Scaffold(root.name), root / "pyproject.toml"
    plan.app = app or plan.app
    source = "." if app or (root / plan.package).is_dir() else "src"
    _write(root, {pyproject.name: plan.pyproject(origin), **plan.settings()})
    found = read_toml(pyproject)
    tools = found.get("tool", {})
    if "joblane" not in tools:
        if not (app or (root / source / plan.package / "jobs.py").exists()):
            _write(root, plan.application(source) | plan.tests())
        with pyproject.open("a", encoding="utf-8") as file:
            file.writelines(
                f"\n{text}" for name, text in plan.tables(source).items() if name not in tools
            )
    project = Project(None if "joblane" in tools else plan.app, start=root)
    _write(root, {str(file.path.relative_to(root)): file.text for file in synthesise(project)})
    requirements = root / "requirements.txt"
    needs = (
        requirements.read_bytes() if requirements.exists() else str(found.get("project")).encode()
    )
    if b"joblane @" not in needs and b"joblane[" not in needs:
        click.echo(clean(f'Add "joblane @ {origin}" to the dependencies, for sam build.'))
    click.echo(clean(f"Next, in {folder}: pytest, joblane dev, then sam build && sam deploy"))


def _write(root: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        path = root / name
        if path.exists():
            click.echo(f"Kept  {name}")
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8", newline="\n")
        click.echo(f"Wrote {name}")
