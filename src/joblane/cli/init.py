"""`joblane init`."""

from __future__ import annotations

from pathlib import Path

import click

from joblane.cli.terminal import clean
from joblane.scaffold.start import start


@click.command()
@click.argument(
    "folder", metavar="DIR", default=".", type=click.Path(file_okay=False, path_type=Path)
)
@click.option("--from", "given", metavar="URL", help="Joblane's wheel, folder or git URL.")
@click.option("--app", metavar="MODULE:ATTR", help="An existing router, in place of the sample.")
def init(folder: Path, given: str | None, app: str | None) -> None:
    """Start a project in DIR, or add Joblane to one."""

    def say(text: str) -> None:
        click.echo(clean(text, lines=True))

    folder.mkdir(parents=True, exist_ok=True)
    start(folder.resolve(), given, app, say)
    say(f"Next, in {folder}: pytest, joblane dev, then sam build && sam deploy")
