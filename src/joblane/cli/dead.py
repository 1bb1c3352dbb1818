"""`joblane dead`. Exit code 3 means that some letters could not be reached."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import signal
import sys
import time
from collections import deque
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import IO, Any

import click

from joblane.admin.dead import DeadLetters, Letter, Selection, causes, import_letters
from joblane.cli import options
from joblane.cli.target import default_to_samconfig, with_target
from joblane.cli.terminal import PARTIAL, clean, print_json, print_table, progress_bar
from joblane.deploy.project import Project
from joblane.errors import JoblaneError

_MAX_CAUSES = 100


@click.group()
def dead() -> None:
    """See, send back and delete dead letters."""


def _read_since(text: str) -> float:
    with contextlib.suppress(ValueError):
        return time.time() - options.parse_duration(text)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("give an age such as 2h, or a time such as 2026-05-01T03:00Z") from None
    if moment.tzinfo is None:
        raise ValueError(f"add Z or an offset, as in {moment.isoformat()}Z")
    return moment.timestamp()


def _selecting(command: options.Command) -> options.Command:
    """Add the options that choose letters, and pass `DeadLetters` as the first argument."""

    @click.argument("ids", nargs=-1, metavar="[ID]...")
    @click.option("--job", "jobs", multiple=True, help="Letters of this job.")
    @click.option("--error", help="Letters whose error contains this text.")
    @click.option("--since", type=_read_since, metavar="AGE|TIME", help="Such as 2h.")
    @click.option("--queue", "queues", multiple=True, help="Letters of this queue.")
    @click.option("--rotate", is_flag=True, help="Reach all of a FIFO group by re-sending letters.")
    @with_target
    @functools.wraps(command)
    def run(project: Project, queues: tuple[str, ...], rotate: bool, **arguments: Any) -> None:
        selection = Selection(*map(arguments.pop, Selection._fields))
        if arguments.pop("everything", True) is False and not (any(selection) or queues):
            raise click.UsageError("Choose letters by id, --job, --error or --since, or --all.")
        default_to_samconfig(project)
        system = project.router.system
        chosen = [*map(system.registry.queue, queues or system.registry.queues)]
        # So that hidden letters are made visible again.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with progress_bar("dead letters") as advance:
            letters = DeadLetters(system, chosen, selection, rotate, advance)
            with contextlib.closing(letters):
                command(letters, **arguments)
        for queue, count in letters.unseen.items():
            why = "Something else is reading them; try again shortly."
            if queue.fifo and not rotate:
                why = "FIFO shows ten letters of a group at a time; --rotate reaches the rest."
            click.echo(
                f"Partial: {count:,} letters of queue {queue.name} were not seen. {why}", err=True
            )
        if letters.unseen:
            raise SystemExit(PARTIAL)
        if letters.unmatched and command.__name__ != "show":
            ids = ", ".join(sorted(letters.unmatched)[:10])
            raise click.ClickException(clean(f"No dead letter matches {ids}."))

    return run


def _changing(command: options.Command) -> options.Command:
    for option in (
        click.option("--all", "everything", is_flag=True, default=False, help="Every letter."),
        click.option("--dry-run", is_flag=True, help="Say what would be done."),
        click.option("--rate", type=click.FloatRange(0, min_open=True), help="Letters a second."),
        click.option("--yes", "-y", is_flag=True, help="Do not ask."),
        options.as_json,
    ):
        command = option(command)
    return command


@dead.command("list")
@options.as_json
@_selecting
def list_(letters: DeadLetters, as_json: bool) -> None:
    """Group dead letters by job and error. With --json, list each one."""
    with contextlib.closing(letters.look()) as found:
        if not as_json:
            _print_causes(found)
            return
        sys.stdout.write("[")
        for index, letter in enumerate(found):
            sys.stdout.write(f"{',' * bool(index)}\n  {json.dumps(letter.summary())}")
        click.echo("\n]")


@dead.command()
@options.as_json
@_selecting
def show(letters: DeadLetters, as_json: bool) -> None:
    """Show a dead letter's data and traceback."""
    with contextlib.closing(letters.look()) as found:
        letter = next(found, None)
        if click.get_current_context().params["rotate"]:
            deque(found, 0)  # Only a whole rotation keeps the order.
    if letter is None:
        if not letters.unseen:
            raise click.ClickException("No dead letter matches.")
    elif as_json:
        print_json(letter.exported())
    else:
        for name, value in letter.summary().items():
            click.echo(clean(f"{name:11}{'-' if value is None else value}"))
        body = json.dumps(letter.exported()["body"], indent=2, ensure_ascii=False)
        click.echo(clean(f"\n{body}\n\n{letter.traceback}", lines=True))


@dead.command()
@_changing
@_selecting
def redrive(letters: DeadLetters, **choices: Any) -> None:
    """Send dead letters back to their queues, with fresh attempts."""
    _change(letters, "redrive", "Redrove", **choices)


@dead.command()
@_changing
@_selecting
def delete(letters: DeadLetters, **choices: Any) -> None:
    """Delete dead letters for good."""
    _change(letters, "delete", "Deleted", **choices)


@dead.command()
@click.option(
    "--output", "-o", type=click.Path(dir_okay=False), help="A new file. [default: stdout]"
)
@_selecting
def export(letters: DeadLetters, output: str | None) -> None:
    """Write dead letters as JSON Lines. They stay where they are."""
    with contextlib.ExitStack() as stack:
        file: IO[str] = sys.stdout
        if output:
            private = functools.partial(os.open, mode=0o600)
            try:
                file = stack.enter_context(open(output, "x", opener=private))
            except OSError as error:
                raise click.FileError(output, error.strerror) from None
        for letter in stack.enter_context(contextlib.closing(letters.look())):
            file.write(json.dumps(letter.exported()) + "\n")


@dead.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--dry-run", is_flag=True, help="Only check the file.")
@options.as_json
@with_target
def import_(project: Project, file: IO[bytes], dry_run: bool, as_json: bool) -> None:
    """Enqueue the jobs in an exported FILE, if every line is valid. The letters stay."""
    default_to_samconfig(project)
    count = import_letters(project.router.system, file, dry_run)
    _say(as_json, "Would enqueue" if dry_run else "Enqueued", count, dry_run)


def _change(
    letters: DeadLetters, verb: str, past: str, dry_run: bool, rate: Any, yes: bool, as_json: bool
) -> None:
    if dry_run or not yes:
        with contextlib.closing(letters.look()) as found:
            count = sum(1 for _ in found) if as_json else _print_causes(found)
        if dry_run or not (count or letters.unseen):
            _say(as_json, f"Would {verb}" if dry_run else past, count, dry_run)
            return
        amount = f"{'at least ' * bool(letters.unseen)}{count:,}"
        click.confirm(f"{verb.title()} {amount} letters? (--yes skips this)", abort=True, err=True)
    try:
        getattr(letters, verb)(rate)
    except JoblaneError as error:
        raise JoblaneError(f"{past} {letters.moved:,} letters, then stopped. {error}") from None
    _say(as_json, past, letters.moved, dry_run)


def _say(as_json: bool, verb: str, count: int, dry_run: bool) -> None:
    text = f"{verb} {count:,} letter{'s' * (count != 1)}."
    click.echo(json.dumps({"count": count, "dry_run": dry_run}) if as_json else text)


def _print_causes(found: Iterator[Letter]) -> int:
    grouped = causes(found)
    rows = [
        (job, n, f"{first[:19]}Z", f"{last[:19]}Z", error)
        for job, n, first, last, error in islice(grouped, _MAX_CAUSES)
    ]
    rest = sum(row[1] for row in grouped)
    if rows:
        print_table(("Job", "Count", "First", "Last", "Error"), rows)
    if rest or not rows:
        click.echo(f"And {rest:,} letters with rarer causes." if rest else "No dead letters found.")
    return int(rest + sum(row[1] for row in rows))
