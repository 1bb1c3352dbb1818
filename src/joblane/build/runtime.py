"""The Python, processor and C library that a function runs on."""

from __future__ import annotations

import platform
import re
import sys
from importlib.metadata import Distribution
from pathlib import Path
from typing import NamedTuple

from joblane.build.tools import BuildError, uv

_MACHINES = {"x86_64": "x86_64", "arm64": "aarch64"}
_OLD_TAGS = {"manylinux1": 5, "manylinux2010": 12, "manylinux2014": 17}


class LambdaRuntime(NamedTuple):
    """`name` is as in a template, such as python3.13. A glibc is its minor version."""

    name: str
    architecture: str

    @property
    def version(self) -> str:
        return self.name.removeprefix("python")

    @property
    def glibc(self) -> int:
        # Amazon Linux 2 has 2.26, and Amazon Linux 2023 has 2.34.
        return 26 if self.version == "3.11" else 34

    @property
    def nearest_glibcs(self) -> tuple[int, int]:
        """The oldest and newest that uv can aim for around this runtime's own."""
        return (17, 28) if self.glibc == 26 else (self.glibc, self.glibc)

    @property
    def runs_here(self) -> bool:
        """Whether this machine can load the runtime's compiled packages."""
        library, version = platform.libc_ver()
        return (
            library == "glibc"
            and platform.machine() == _MACHINES[self.architecture]
            and int(version.split(".")[1]) >= self.glibc
        )

    def for_uv(self, glibc: int) -> str:
        return f"{_MACHINES[self.architecture]}-manylinux_2_{glibc}"

    def glibc_needed(self, package: Distribution) -> float:
        """Return 0 for pure Python, and infinity for what was compiled for another system."""
        needs = [float("inf")]
        for tag in re.findall(r"^Tag: .*-(\S+)", package.read_text("WHEEL") or "", re.M):
            for each in tag.split("."):
                system = each.removesuffix(f"_{_MACHINES[self.architecture]}")
                if match := re.fullmatch(r"manylinux_2_(\d+)", system):
                    needs.append(int(match[1]))
                elif system == "any" or system in _OLD_TAGS:
                    needs.append(_OLD_TAGS.get(system, 0))
        return min(needs)

    def make_environment(self, folder: Path) -> Path:
        """Make an empty environment on the runtime's version of Python, and return its Python."""
        ours = "{}.{}".format(*sys.version_info) == self.version
        wanted = sys.executable if ours else self.version
        try:
            arguments = ("venv", "--no-project", "--python", wanted, folder)
            uv(*arguments, cwd=folder.parent, env={"PYENV_VERSION": self.version})
        except BuildError as error:
            raise BuildError(f"The build needs {self.name} on PATH.\n{error}") from None
        return folder / "bin/python"
