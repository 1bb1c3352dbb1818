"""The `joblane` command and its list of subcommands."""

from __future__ import annotations

from typing import Any

import click

from joblane.cli import build, check, dead, dev, drain, init, jobs, status, synth, worker
from joblane.cli.terminal import clean
from joblane.errors import JoblaneError


class _Joblane(click.Group):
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


for command in (
    *(init.init, jobs.jobs, jobs.invoke, jobs.event, jobs.enqueue, dev.dev, synth.synth),
    *(build.build, status.status, check.check, drain.drain, dead.dead),
    *(worker.worker, worker.health),
):
    joblane.add_command(command)
