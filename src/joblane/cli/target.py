"""Which system a command acts on."""

from __future__ import annotations

import functools
import os
import sys
from typing import TYPE_CHECKING, Any

import click

from joblane.cli.options import Command, with_project
from joblane.cli.terminal import clean
from joblane.declarations.errors import ConfigurationError

if TYPE_CHECKING:
    from joblane.infra.project import Project


def with_target(command: Command) -> Command:
    """Add `--stack`, `--profile` and `--region`, and pass the project pointed at them."""

    @click.option("--stack", help="A deployed stack.")
    @click.option("--profile", help="An AWS profile.")
    @click.option("--region", help="An AWS region.")
    @with_project
    @functools.wraps(command)
    def run(project: Project, stack: Any, profile: Any, region: Any, **arguments: Any) -> Any:
        from joblane.backends.aws import AwsBackend

        if stack or ((profile or region) and not os.environ.get("JOBLANE_LOCAL")):
            backend = AwsBackend(stack, profile, region)
            project.router.runtime.connect = lambda: backend
        return command(project, **arguments)

    return run


def default_to_samconfig(project: Project) -> None:
    """Without `--stack` or a variable, commands that operate use what `sam deploy` uses."""
    from joblane.backends import is_named
    from joblane.backends.aws import AwsBackend
    from joblane.infra.project import read_toml

    flags, path = click.get_current_context().params, project.root / "samconfig.toml"
    if is_named() and not flags["stack"]:
        return
    default = read_toml(path).get("default", {}) if path.exists() else {}
    saved = {
        key: value
        for section in ("global", "deploy")
        for key, value in default.get(section, {}).get("parameters", {}).items()
    }
    if not (stack := flags["stack"] or saved.get("stack_name")):
        raise ConfigurationError(
            "Name a stack with --stack, JOBLANE_STACK or samconfig.toml, or set JOBLANE_LOCAL."
        )
    profile, region = (flags[name] or saved.get(name) for name in ("profile", "region"))
    backend = AwsBackend(stack, profile, region)
    project.router.runtime.connect = lambda: backend
    if not flags["stack"] and sys.stderr.isatty():
        click.echo(
            clean(f"Using stack {stack} from samconfig.toml; JOBLANE_LOCAL is not set."), err=True
        )
