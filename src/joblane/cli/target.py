"""Which system a command acts on."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any

import click

from joblane.backends import is_named
from joblane.backends.aws import AwsBackend
from joblane.cli.options import Command, use, with_project
from joblane.cli.terminal import clean
from joblane.deploy.project import Project
from joblane.errors import ConfigurationError, suggest

_FLAGS = {"stack": "stack_name", "profile": "profile", "region": "region"}


def with_target(command: Command) -> Command:
    """Add the options that name a stack, and pass the project pointed at it."""

    @click.option("--stack", help="A deployed stack.")
    @click.option("--config-env", metavar="NAME", help="An environment of samconfig.toml.")
    @click.option("--profile", help="An AWS profile.")
    @click.option("--region", help="An AWS region.")
    @with_project
    @functools.wraps(command)
    def run(project: Project, config_env: str | None, **arguments: Any) -> Any:
        stack, profile, region = map(arguments.pop, _FLAGS)
        if config_env:
            _use_samconfig(project, config_env)
        elif stack or ((profile or region) and not os.environ.get("JOBLANE_LOCAL")):
            _connect(project, stack, profile, region)
        return command(project, **arguments)

    return run


def default_to_samconfig(project: Project) -> None:
    """Without `--stack` or a variable, commands that operate use what `sam deploy` uses."""
    flags = click.get_current_context().params
    if flags["config_env"] or (is_named() and not flags["stack"]):
        return
    stack = _use_samconfig(project, None)
    if not flags["stack"] and sys.stderr.isatty():
        click.echo(
            clean(f"Using stack {stack} from samconfig.toml; JOBLANE_LOCAL is not set."), err=True
        )


def _use_samconfig(project: Project, name: str | None) -> str:
    """Connect as `sam deploy` would in the named environment, and return the stack's name."""
    environments = project.samconfig
    if name and name not in environments:
        hint = suggest(name, environments)
        raise ConfigurationError(f"samconfig has no environment {name!r}. {hint}")
    saved = {
        key: value
        for section in ("global", "deploy")
        for key, value in environments.get(name or "default", {})
        .get(section, {})
        .get("parameters", {})
        .items()
    }
    flags = click.get_current_context().params
    stack, profile, region = (flags[flag] or saved.get(key) for flag, key in _FLAGS.items())
    if not stack:
        raise ConfigurationError(
            f"samconfig's environment {name!r} has no stack_name. Add one, or pass --stack."
            if name
            else "Name a stack with --stack, JOBLANE_STACK or samconfig.toml, or set JOBLANE_LOCAL."
        )
    _connect(project, stack, profile, region)
    return str(stack)


def _connect(project: Project, stack: str | None, profile: str | None, region: str | None) -> None:
    backend = AwsBackend(stack, profile, region)
    use(project, connect=lambda: backend)
