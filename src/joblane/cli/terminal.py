"""Printing for people. Text from messages passes through `clean`, and so stays text."""

from __future__ import annotations

import contextlib
import json
import logging
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import click
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress
from rich.table import Table
from rich.text import Text

from joblane.core.telemetry import Telemetry

#: The exit code of a command that could not reach everything.
PARTIAL = 3

# Control characters, and the marks that reorder text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_COLOURS = {"finished": "green", "retrying": "yellow", "dead": "red", "failed": "red"}


def clean(text: object, lines: bool = False) -> str:
    def escape(match: re.Match[str]) -> str:
        return match[0] if lines and match[0] == "\n" else ascii(match[0])[1:-1]

    return _UNSAFE.sub(escape, str(text))


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Any:
    made = Table(box=None, pad_edge=False, header_style="bold")
    for column in columns:
        made.add_column(column, overflow="fold")
    for row in rows:
        made.add_row(*(Text(clean("" if cell is None else cell)) for cell in row))
    return made


def console(stderr: bool = False) -> Any:
    # In a pipe nothing is wrapped, so that grep finds whole values.
    stream = sys.stderr if stderr else sys.stdout
    return Console(stderr=stderr, width=None if stream.isatty() else 4000)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    screen = console()
    with screen.capture() as captured:
        screen.print(table(columns, rows))
    click.echo(re.sub(r" +\n", "\n", captured.get()), nl=False)


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function that shows `done` of `total` on a terminal. A total of 0 hides the bar."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    columns = label, BarColumn(), MofNCompleteColumn()
    bar = Progress(*columns, console=console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task(label)

    def show(done: int, total: int) -> None:
        bar.update(task, completed=done, total=total)
        bar.start() if total else bar.stop()

    try:
        yield show
    finally:
        bar.stop()


def span(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size or seconds == size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


class _Lines(logging.Handler):
    def __init__(self, tracebacks: bool, stderr: bool) -> None:
        super().__init__()
        self._tracebacks = tracebacks
        self._stderr = stderr

    def emit(self, record: logging.LogRecord) -> None:
        fields = {name: value for name, value in vars(record).items() if name not in _STANDARD}
        outcome, trace = fields.pop("outcome", None), fields.pop("exception", None)
        if record.exc_info:
            trace = logging.Formatter().formatException(record.exc_info)
        parts = [fields.pop("job", ""), fields.pop("job_id", "")]
        if "attempt" in fields:
            parts.append(f"attempt {fields.pop('attempt')}")
        if not outcome:
            parts.append(record.getMessage())
        if "duration_ms" in fields:
            parts.append(f"{fields.pop('duration_ms'):g} ms")
        if "exception_name" in fields:
            parts.append(f"{fields.pop('exception_name')}: {fields.pop('error', '')}")
        if outcome and "delay" in fields:
            parts.append(f"again in {span(fields.pop('delay'))}")
        parts += [f"{name}={value}" for name, value in fields.items()]
        label = click.style(f"{outcome or record.levelname.lower():9}", _COLOURS.get(outcome or ""))
        line = f"{time.strftime('%X')} {label} {clean('  '.join(filter(None, parts)))}"
        if trace and (self._tracebacks or not outcome):
            line += f"\n{clean(trace, lines=True)}"
        click.echo(line, err=self._stderr)


def text_telemetry(tracebacks: bool, stderr: bool = False) -> Telemetry:
    """Return telemetry that prints a readable line for each job."""
    logger = logging.Logger("joblane", logging.INFO)
    logger.addHandler(_Lines(tracebacks, stderr))
    return Telemetry(logger, line_per_job=True)
