"""Installing a project's dependencies for Lambda's platform."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import Distribution
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from joblane.build.manifest import BARE_NAME, Manifest
from joblane.build.runtime import LambdaRuntime
from joblane.build.tools import BuildError, poetry, uv
from joblane.infra.project import Project

#: Installs with uv's shared options, given the packages that must be wheels and those to leave.
Installer = Callable[[list[str], list[str], list[str]], None]


class Packages:
    """An environment in `scratch` that holds what the function needs, and no more."""

    def __init__(self, project: Project, runtime: LambdaRuntime, scratch: Path) -> None:
        self._project, self._runtime, self._scratch = project, runtime, scratch
        self._environment = scratch / "environment"
        self.python = runtime.make_environment(self._environment)
        self.folder = self._environment / "lib" / runtime.name / "site-packages"
        for own in self.folder.glob("_virtualenv.*"):
            own.unlink()
        #: The dependencies that are folders on this machine.
        self.local: list[Path] = []

    def install(self, manifest: Manifest) -> None:
        """Install what a manifest pins, and change nothing that is installed already."""
        manifest.refuse_bare_name(self._project)
        before = {each.name for each in self._installed()}
        try:
            install = self._installer(manifest)
            install(self._aimed_at(self._runtime.nearest_glibcs[1]), [], [])
        except BuildError as error:
            raise BuildError(
                f"What {manifest.path.name} asks for cannot be installed for "
                f"{self._runtime.name} on {self._runtime.architecture}.\n{error}"
            ) from None
        added = [each for each in self._installed() if each.name not in before]
        from_index = any(each.name == "joblane" and not _origin(each) for each in added)
        if from_index and not manifest.joblane_source(self._project):
            raise BuildError(BARE_NAME.format(f"Something in {manifest.path.name}"))
        self._correct(install, added)

    def _correct(self, install: Installer, added: Sequence[Distribution]) -> None:
        """Install again what Lambda could not load, and what uv may have cached out of date."""
        oldest = self._runtime.nearest_glibcs[0]
        needs = {each.name: self._runtime.glibc_needed(each) for each in added}
        unfit = [name for name, glibc in needs.items() if glibc > self._runtime.glibc]
        local = {each.name: folder for each in added if (folder := _local_folder(each))}
        if not (unfit or local):
            return
        self.local += local.values()
        again = [f"--reinstall-package={name}" for name in (*unfit, *local)]
        between = [name for name, glibc in needs.items() if oldest < glibc <= self._runtime.glibc]
        problem = (
            f"No wheel of {', '.join(unfit)} fits {self._runtime.name} on Lambda "
            f"({self._runtime.architecture}, glibc 2.{self._runtime.glibc}), and what is compiled "
            "here would not load there. Choose a version that has a manylinux wheel."
        )
        try:
            install([*self._aimed_at(oldest), *again], unfit, between)
        except BuildError as error:
            raise BuildError(f"{problem}\n{error}" if unfit else str(error)) from None

    def _installer(self, manifest: Manifest) -> Installer:
        root, pyproject = self._project.root, self._project.pyproject
        if manifest.kind == "uv":
            return self._sync
        if manifest.kind == "poetry":
            # Poetry has chosen each file by its hash, so any of its indexes may supply it.
            exact = ["--no-deps", "--index-strategy=unsafe-first-match"]
            return partial(self._pip, [f"--requirement={self._export(manifest)}", *exact])
        listing, declared = manifest.path, pyproject.get("project", {})
        needs_uv = "uv" in pyproject.get("tool", {}) or manifest.joblane_source(self._project)
        if manifest.kind == "pyproject" and not (needs_uv or declared.get("dynamic")):
            # uv takes pip's relative `file:` URLs from a list, but not from a pyproject.toml.
            listing = self._listing("dependencies", declared.get("dependencies", []))
        kept = [f"{each.name}=={each.version}" for each in self._installed()]
        constraints = [self._listing("installed", kept), *root.glob("constraints.txt")]
        options = [f"--requirement={listing}", *(f"--constraint={each}" for each in constraints)]
        return partial(self._pip, options)

    def _sync(self, options: list[str], wheels: list[str], left: list[str]) -> None:
        uv(
            *("sync", "--locked", "--no-default-groups", "--no-install-project", "--inexact"),
            *options,
            *(f"--no-build-package={name}" for name in wheels),
            *(f"--no-install-package={name}" for name in left),
            cwd=self._project.root,
            UV_PROJECT_ENVIRONMENT=str(self._environment),
        )

    def _pip(self, what: list[str], options: list[str], wheels: list[str], left: list[str]) -> None:
        uv(
            *("pip", "install", *what, *options),
            *(f"--only-binary={name}" for name in wheels),
            f"--excludes={self._listing('left', left)}",
            cwd=self._project.root,
        )

    def _export(self, manifest: Manifest) -> Path:
        exported, root = self._scratch / "poetry.txt", self._project.root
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
        return [*options, f"--python-platform={self._runtime.for_uv(glibc)}"]

    def _listing(self, name: str, lines: Sequence[str]) -> Path:
        path = self._scratch / f"{name}.txt"
        path.write_text("\n".join(lines), "utf-8")
        return path

    def _installed(self) -> list[Distribution]:
        return [Distribution.at(each) for each in sorted(self.folder.glob("*.dist-info"))]


def _origin(package: Distribution) -> dict[str, str]:
    """Return the URL or path that a package came from, which is empty for an index."""
    origin: dict[str, str] = json.loads(package.read_text("direct_url.json") or "{}")
    return origin


def _local_folder(package: Distribution) -> Path | None:
    origin = _origin(package)
    return Path(url2pathname(urlsplit(origin["url"]).path)) if "dir_info" in origin else None
