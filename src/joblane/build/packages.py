"""Installing a project's dependencies for Lambda's platform."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import Distribution
from pathlib import Path
from urllib.parse import unquote, urlsplit

from joblane.build.manifest import Manifest
from joblane.build.runtime import LambdaRuntime
from joblane.build.tools import BuildError, poetry, uv
from joblane.deploy.project import Project

#: Installs with uv's shared options, given the packages that must be wheels and those to leave.
Installer = Callable[[list[str], list[str], list[str]], None]


class Packages:
    """An environment in `scratch` that holds what the function needs, and no more.

    With `for_here`, the packages suit this machine in place of Lambda, and must not ship.
    """

    def __init__(
        self, project: Project, runtime: LambdaRuntime, scratch: Path, for_here: bool = False
    ) -> None:
        self._project, self._runtime, self.scratch = project, runtime, scratch
        self._for_here = for_here
        self._environment = scratch / ("here" if for_here else "environment")
        self.python = runtime.make_environment(self._environment)
        self.folder = self._environment / "lib" / runtime.name / "site-packages"
        for own in self.folder.glob("_virtualenv.*"):
            own.unlink()
        self._unwanted: list[str] = []
        #: The dependencies that are folders on this machine, and the files that each installed.
        self.local: dict[Path, list[str]] = {}

    def install(self, main: Manifest, lists: Sequence[Manifest]) -> None:
        """Install the project's dependencies and a function's own `lists`, which change no pin."""
        for manifest in (main, *lists):
            manifest.refuse_bare_name(self._project)
        # Unless the project says where Joblane is, another package's need of it goes unmet.
        placed = any(each.joblane_lines(self._project) for each in (main, *lists))
        self._unwanted = [] if placed else ["joblane"]
        if main.kind in ("uv", "poetry"):
            self._install([main])
            self._install(lists)
        else:
            self._install([main, *lists])

    def _install(self, manifests: Sequence[Manifest]) -> None:
        if not manifests:
            return
        before = {each.name for each in self._installed()}
        try:
            install = self._installer(manifests)
            install(self._aimed_at(self._runtime.nearest_glibcs[1]), [], [])
        except BuildError as error:
            files = " and ".join(os.path.relpath(each.path) for each in manifests)
            raise BuildError(
                f"The packages of {files} cannot be installed for {self._runtime.name} on "
                f"{self._runtime.architecture}.\n{error}"
            ) from None
        if not self._for_here:
            self._correct(install, [each for each in self._installed() if each.name not in before])

    def _correct(self, install: Installer, added: Sequence[Distribution]) -> None:
        """Install again what Lambda could not load, and what uv may have cached out of date."""
        oldest = self._runtime.nearest_glibcs[0]
        needs = {each.name: self._runtime.glibc_needed(each) for each in added}
        unfit = [name for name, glibc in needs.items() if glibc > self._runtime.glibc]
        local = {each.name: folder for each in added if (folder := _local_folder(each))}
        if not (unfit or local):
            return
        again = [f"--reinstall-package={name}" for name in (*unfit, *local)]
        between = [name for name, glibc in needs.items() if oldest < glibc <= self._runtime.glibc]
        problem = (
            f"No wheel of {' or '.join(unfit)} fits {self._runtime.name} on Lambda "
            f"({self._runtime.architecture}, glibc 2.{self._runtime.glibc}), and what is compiled "
            "here would not load there. Choose a version that has a manylinux wheel."
        )
        try:
            install([*self._aimed_at(oldest), *again], unfit, between)
        except BuildError as error:
            raise BuildError(f"{problem}\n{error}" if unfit else str(error)) from None
        for each in self._installed():
            if each.name in local:
                self.local[local[each.name]] = [file.as_posix() for file in each.files or ()]

    def _installer(self, manifests: Sequence[Manifest]) -> Installer:
        if manifests[0].kind == "uv":
            return self._sync
        if manifests[0].kind == "poetry":
            # Poetry has chosen each file by its hash, so any of its indexes may supply it.
            exact = ["--no-deps", "--index-strategy=unsafe-first-match"]
            return partial(self._pip, [f"--requirement={self._export(manifests[0])}", *exact])
        kept = [f"{each.name}=={each.version}" for each in self._installed()]
        pins = [self._listing("installed", kept), *self._project.root.glob("constraints.txt")]
        options = [f"--requirement={self._requirements(each)}" for each in manifests]
        return partial(self._pip, [*options, *(f"--constraint={each}" for each in pins)])

    def _requirements(self, manifest: Manifest) -> Path:
        pyproject = self._project.pyproject
        declared = pyproject.get("project", {})
        needs_uv = "uv" in pyproject.get("tool", {}) or manifest.joblane_source(self._project)
        if manifest.kind == "requirements" or needs_uv or declared.get("dynamic"):
            return manifest.path
        # uv takes pip's relative `file:` URLs from a list, but not from a pyproject.toml.
        return self._listing("dependencies", declared.get("dependencies", []))

    def _sync(self, options: list[str], wheels: list[str], left: list[str]) -> None:
        uv(
            *("sync", "--locked", "--no-default-groups", "--no-install-project", "--inexact"),
            *options,
            *(f"--no-build-package={name}" for name in wheels),
            *(f"--no-install-package={name}" for name in left),
            cwd=self._project.root,
            env={"UV_PROJECT_ENVIRONMENT": str(self._environment)},
        )

    def _pip(self, what: list[str], options: list[str], wheels: list[str], left: list[str]) -> None:
        uv(
            *("pip", "install", *what, *options),
            *(f"--only-binary={name}" for name in wheels),
            f"--excludes={self._listing('left', [*left, *self._unwanted])}",
            cwd=self._project.root,
        )

    def _export(self, manifest: Manifest) -> Path:
        exported, root = self.scratch / "poetry.txt", self._project.root
        try:
            options = ("--only=main", "--with-credentials", f"--output={exported}")
            poetry("export", *options, cwd=root, python=self.python)
        finally:
            if manifest.path.name != "poetry.lock":
                (root / "poetry.lock").unlink(
                    missing_ok=True
                )  # Poetry made one in order to export.
        return exported

    def _aimed_at(self, glibc: int) -> list[str]:
        # Copies, since a link would let a change to the artefact reach uv's cache.
        options = [f"--python={self.python}", "--link-mode=copy", "--no-editable"]
        platform = f"--python-platform={self._runtime.for_uv(glibc)}"
        return options if self._for_here else [*options, platform]

    def _listing(self, name: str, lines: Sequence[str]) -> Path:
        path = self.scratch / f"{name}.txt"
        path.write_text("\n".join(lines), "utf-8")
        return path

    def _installed(self) -> list[Distribution]:
        return [Distribution.at(each) for each in sorted(self.folder.glob("*.dist-info"))]


def _local_folder(package: Distribution) -> Path | None:
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    return Path(unquote(urlsplit(origin["url"]).path)) if "dir_info" in origin else None
