"""Running uv, and Poetry through it."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from uv import find_uv_bin

from joblane.errors import JoblaneError

# These would change what is installed, or where.
_IGNORED = ("VIRTUAL_ENV", "UV_FROZEN", "UV_COMPILE_BYTECODE", "UV_SYSTEM_PYTHON", "UV_PYTHON")
_POETRY = ("--from", "poetry>=2.1,<3", "--with", "poetry-plugin-export>=1.9,<2", "poetry")


class BuildError(JoblaneError):
    """The project cannot be made into code that Lambda would run."""


def uv(
    *arguments: str | Path, cwd: Path, quiet: bool = True, env: dict[str, str] | None = None
) -> str:
    """Run uv, and return what it printed, which is nothing of its own if it is `quiet`."""
    environment = {name: value for name, value in os.environ.items() if name not in _IGNORED}
    done = subprocess.run(
        [find_uv_bin(), *["--quiet"] * quiet, *arguments],
        cwd=cwd,
        env=environment | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise BuildError(done.stderr.strip() or done.stdout.strip())
    return done.stdout.strip()


def poetry(*arguments: str | Path, cwd: Path, python: str | Path) -> str:
    """Run Poetry from uv's cache, so that the builder needs none of its own."""
    command = ("tool", "run", "--python", python, *_POETRY, "--no-interaction", *arguments)
    return uv(*command, cwd=cwd, env={"POETRY_VIRTUALENVS_CREATE": "false"})
