"""`joblane build`."""

from __future__ import annotations

from pathlib import Path

import click

from joblane.build.artefact import Build
from joblane.build.runtime import LambdaRuntime
from joblane.build.tools import BuildError
from joblane.cli.terminal import clean
from joblane.deploy.bundle import check_runtime
from joblane.deploy.project import Project


@click.command()
@click.argument("output", type=click.Path(file_okay=False, path_type=Path))
@click.option("--runtime", required=True, help="Such as python3.13.")
@click.option("--architecture", type=click.Choice(["x86_64", "arm64"]), default="x86_64")
@click.option(
    "--code",
    "folders",
    required=True,
    multiple=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder to ship. The last is the app's.",
)
@click.option("--handler", "handlers", required=True, multiple=True, help="As Lambda names it.")
def build(
    output: Path,
    runtime: str,
    architecture: str,
    folders: tuple[Path, ...],
    handlers: tuple[str, ...],
) -> None:
    """Build a function's code in the empty folder OUTPUT. `sam build` runs this."""
    check_runtime(runtime)
    try:
        target = LambdaRuntime(runtime, architecture)
        notes = Build(Project(), target, folders, handlers, output).run()
    except BuildError as error:
        raise click.ClickException(clean(error, lines=True)) from None
    for note in notes:
        click.echo(clean(note))
