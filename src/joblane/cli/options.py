"""Options that several commands share."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from joblane.core.system import System
from joblane.deploy.project import Project
from joblane.model import digits
from joblane.units import DAY, HOUR, MINUTE

Command = Callable[..., Any]

_MAX_DATA = 8 * 2**20
_BYTES = {"k": 2**10, "m": 2**20, "g": 2**30}
_MOST_MEGABYTES = 10**6
_UNITS = {"ms": 0.001, "": 1, "s": 1, "m": MINUTE, "h": HOUR, "d": DAY}


def with_project(command: Command) -> Command:
    """Add `--app`, and pass the project as the first argument."""

    @click.option("--app", metavar="MODULE:ATTR", help="The router. [default: from pyproject.toml]")
    @functools.wraps(command)
    def run(app: str | None, **arguments: Any) -> Any:
        outer = click.get_current_context().find_root().params.get("app")
        return command(Project(app or outer), **arguments)

    return run


def use(project: Project, **collaborators: Any) -> System:
    """Give the router other collaborators until the command ends."""
    return click.get_current_context().with_resource(project.router.using(**collaborators))


def parse_duration(text: object) -> float:
    """Read seconds, or a number with one of the units ms, s, m, h and d."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *(ms|[smhd]?)", str(text).strip().lower())
    if not match:
        raise ValueError(f"{text!r} is not a duration such as 90, 30s, 5m, 2h or 7d")
    return float(match[1]) * _UNITS[match[2]]


def parse_memory(text: object) -> float:
    """Read megabytes, or a number with a unit such as MB, GiB or Gi, and return bytes."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([kmg])i?b?)?", str(text).strip().lower())
    if not match:
        raise ValueError(f"{text!r} is not an amount of memory such as 512, 512MB or 2GB")
    if not match[2] and float(match[1]) > _MOST_MEGABYTES:
        raise ValueError(f"{text} would be megabytes; write it with a unit, such as 512MB")
    return float(match[1]) * _BYTES[match[2] or "m"]


def _read_data(text: str) -> Any:
    source: str | bytes = text
    try:
        if text == "-":
            source = sys.stdin.buffer.read(_MAX_DATA + 1)
        elif text.startswith("@"):
            with Path(text[1:]).open("rb") as file:
                source = file.read(_MAX_DATA + 1)
        if len(source) > _MAX_DATA:
            raise ValueError("it is over 8 MiB")
        return digits.parse(source)
    except (OSError, ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON, @FILE or -: {error}") from None


def _read_header(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError("write a header as NAME=VALUE")
    return name, value


as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
data = click.option(
    "--data", type=_read_data, metavar="JSON", help="The job's data: JSON, @FILE, or - for stdin."
)
headers = click.option(
    "--header", "headers", type=_read_header, multiple=True, metavar="NAME=VALUE", help="A header."
)
