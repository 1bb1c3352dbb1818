"""The `joblane` command and its list of subcommands."""

from __future__ import annotations

import importlib
from typing import Any

import click

from joblane.cli.terminal import clean
from joblane.errors import JoblaneError

#: Each subcommand's module, which is imported only when that is needed.
_MODULES = {
    **{
        name: name for name in ("build", "check", "dead", "dev", "drain", "init", "status", "synth")
    },
    **dict.fromkeys(("enqueue", "event", "invoke", "jobs"), "jobs"),
    **dict.fromkeys(("health", "worker"), "worker"),
}


class _Joblane(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_MODULES)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in _MODULES:
            return None
        command: click.Command = getattr(
            importlib.import_module(f"joblane.cli.{_MODULES[name]}"), name
        )
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except JoblaneError as error:
            raise click.ClickException(clean(str(error))) from None


@click.group(cls=_Joblane, context_settings={"help_option_names": ["-h", "--help"]})
@click.option("--app", metavar="MODULE:ATTR", help="The router.")
@click.version_option(package_name="joblane")
def joblane(app: str | None) -> None:
    """Background jobs on AWS Lambda."""
