"""`joblane synth`."""

from __future__ import annotations

import difflib

import click

from joblane.cli import options
from joblane.cli.terminal import clean
from joblane.deploy.project import Project
from joblane.deploy.synth import remember_command, synthesise


@click.command()
@click.option("--check", is_flag=True, help="Write nothing, and exit 1 if a file is out of date.")
@click.option("--force", is_flag=True, help="Overwrite files that were edited by hand.")
@options.with_project
def synth(project: Project, check: bool, force: bool) -> None:
    """Write template.yaml from the router and infra/*.yaml."""
    files, notes = synthesise(project)
    for note in notes:
        click.echo(clean(note), err=True)
    if not check:
        remember_command(project)
    stale = {
        file.path.relative_to(project.root).as_posix(): file
        for file in files
        if file.on_disk != file.text
    }
    if not stale:
        click.echo("template.yaml is up to date.")
    elif check:
        for name, file in stale.items():
            old, new = (file.on_disk or "").splitlines(), file.text.splitlines()
            for line in difflib.unified_diff(old, new, name, "synth", lineterm="", n=1):
                click.echo(clean(line))
        raise click.ClickException(f"Out of date: {', '.join(stale)}. Run joblane synth.")
    elif edited := [name for name, file in stale.items() if file.hand_edited and not force]:
        raise click.ClickException(
            f"Written or edited by hand: {', '.join(edited)}. Move the changes to infra/*.yaml "
            "(--check shows them), then run joblane synth --force."
        )
    else:
        for name, file in stale.items():
            file.write()
            click.echo(f"Wrote {name}.")
