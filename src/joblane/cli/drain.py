"""`joblane drain`."""

from __future__ import annotations

import click

from joblane.admin.drain import Drain
from joblane.admin.stack import LiveStack
from joblane.backends.aws import AwsBackend
from joblane.cli import options
from joblane.cli.target import default_to_samconfig, with_target
from joblane.cli.terminal import PARTIAL, clean, print_json
from joblane.deploy.project import Project
from joblane.errors import suggest


@click.command()
@click.argument("name")
@click.option("--to", metavar="QUEUE", help="The queue for messages that name no known job.")
@options.as_json
@with_target
def drain(project: Project, name: str, to: str | None, as_json: bool) -> None:
    """Empty the queue NAME, which has left the stack, into the stack's queues.

    `joblane check` lists such queues. Exits 3 if something is left.
    """
    default_to_samconfig(project)
    system = project.router.system
    if not (isinstance(backend := system.backend, AwsBackend) and backend.settings.stack):
        raise click.UsageError("Only a stack retains queues; name one with --stack.")
    stack, otherwise = (
        LiveStack(backend, system.registry),
        system.registry.queue(to) if to else None,
    )
    retained = {each.name: each for each in stack.retained()}
    if not (source := retained.get(name.rpartition("/")[2])):
        hint = suggest(name, retained)
        raise click.ClickException(clean(f"No queue named {name!r} has left the stack. {hint}"))
    done = Drain(system, backend, source, otherwise).run(stack)
    if as_json:
        print_json(done._asdict())
    else:
        click.echo(f"Moved messages: {done.moved:,}. Moved long delays: {done.delays:,}.")
    if done.left:
        why = "They are hidden for now, or name no known job. Try again later, or with --to."
        click.echo(f"Partial: {done.left:,} left. {why}", err=True)
        raise SystemExit(PARTIAL)
