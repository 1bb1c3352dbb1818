"""Assembling the folder that Lambda runs, once for all the functions that share it."""

from __future__ import annotations

import fcntl
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from joblane.build import sharing
from joblane.build.imports import Imports
from joblane.build.manifest import Manifest
from joblane.build.packages import Packages
from joblane.build.runtime import LambdaRuntime
from joblane.build.source import IGNORED, Source
from joblane.build.tools import BuildError
from joblane.deploy import bundle
from joblane.deploy.project import Project
from joblane.errors import listing

#: Lambda's limit for a function and its layers, unzipped.
MAX_BYTES = 250 * 2**20
#: Says that a folder is a build, and so may be replaced.
_MARK = ".built-by-joblane"
_OUR_CODE = Path(__file__).parents[1]
_OTHER_JOBLANE = (
    "The Joblane that ships is not the one that is installed here. To ship this one, run "
    "joblane init --from with its wheel, folder or URL."
)


class Build:
    """The last of `folders` is the app's source folder, and any before it a function's own."""

    def __init__(
        self,
        project: Project,
        runtime: LambdaRuntime,
        folders: Sequence[Path],
        handlers: Sequence[str],
        output: Path,
    ) -> None:
        self._project, self._runtime, self._handlers = project, runtime, handlers
        self._folders, self._output = [each.resolve() for each in folders], output.resolve()
        self._arguments = bundle.arguments(*runtime, [*map(str, folders)], handlers)
        patterns = (project.settings.get(name, []) for name in ("include", "exclude"))
        self._source = Source(project.root, next(patterns), next(patterns), self._output)
        own = (folder / "requirements.txt" for folder in self._folders[:-1])
        self._manifests = [
            Manifest.of(project, self._folders[-1]),
            *(Manifest("requirements", path) for path in own if path.exists()),
        ]

    def run(self) -> list[str]:
        """Fill the output folder, and return what the user should know."""
        in_sam = self._output.exists() and self._output.parent.match(".aws-sam/build")
        if in_sam or (self._output / _MARK).exists():
            shutil.rmtree(self._output)  # `sam build NAME` leaves the last build there.
        self._output.mkdir(parents=True, exist_ok=True)
        if any(self._output.iterdir()):
            raise BuildError(f"{self._output} is not empty.")
        name = sharing.record_name(self._arguments)
        with self._project.state_file(name).open("a+") as record:
            fcntl.flock(record, fcntl.LOCK_EX)  # `sam build --parallel` starts all at once.
            record.seek(0)
            if said := sharing.share(record.read(), str(self._output)):
                return [said]
            files = self._source.collect(self._folders)
            with tempfile.TemporaryDirectory(dir=self._output) as scratch:
                notes = self._assemble(Packages(self._project, self._runtime, Path(scratch)), files)
            record.truncate(0)
            record.write(sharing.describe(str(self._output), self._inputs()))
        shortcut = shlex.join([sys.executable, "-I", "-S", sharing.__file__])
        self._project.state_file(bundle.SHARE).write_text(f'exec {shortcut} "$@"\n')
        return notes

    def _assemble(self, packages: Packages, files: dict[str, Path]) -> list[str]:
        folder, listed = packages.folder, self._manifests[0].path.name
        _check_size(files)
        packages.install(self._manifests[0], self._manifests[1:])
        own = dict(files)
        for library, installed in packages.local.items():
            own = self._source.sift(library, installed, folder) | own
        self._source.check_patterns()
        _copy(files, folder)
        self._describe_project(folder)
        if not (folder / "joblane/__init__.py").exists():
            raise BuildError(f"Joblane is not a dependency in {listed}. Run joblane init.")
        # Lambda's folder is read-only and its timestamps are not kept, so without this bytecode
        # every cold start would compile its imports again.
        options = ("-q", "-j0", "--invalidation-mode=unchecked-hash", "-s", folder, "-p/var/task")
        python = (packages.python, "-I", "-S", "-B")
        subprocess.run([*python, "-m", "compileall", *options, folder], capture_output=True)
        (folder / _MARK).touch()
        shipped = sharing.names_in(str(folder))
        size = _check_size({name: folder / name for name in shipped})
        provided = self._project.settings.get("provided", [])
        imports = Imports(packages.python, folder, self._source, provided)
        imports.check(self._handlers, own, self._loadable(packages))
        # Only what was there before the application was loaded, and could write.
        sharing.link(str(folder), shipped, str(self._output))
        ignored = [
            os.path.relpath(path)
            for path, reason in self._source.left_out.items()
            if reason == IGNORED and path.parent not in self._source.left_out
        ]
        left = f"Left out, as git ignores them: {listing(ignored)}."
        built = f"Built {size / 2**20:.0f} MiB for {self._runtime.name}, from {listed}."
        other = [_OTHER_JOBLANE] * (_code_of(folder / "joblane") != _code_of(_OUR_CODE))
        return [built, *[left] * bool(ignored), *other, *imports.notes]

    def _loadable(self, packages: Packages) -> Path | None:
        """Return a folder with the function's packages in a form that this machine can load."""
        if self._runtime.runs_here:
            return packages.folder
        twin = Packages(self._project, self._runtime, packages.scratch, for_here=True)
        try:
            twin.install(self._manifests[0], self._manifests[1:])
        except BuildError:
            return None
        return twin.folder

    def _describe_project(self, folder: Path) -> None:
        """Let the code ask `importlib.metadata` for its own version, as it can when installed."""
        pyproject = self._project.pyproject
        declared = pyproject.get("tool", {}).get("poetry", {}) | pyproject.get("project", {})
        name, version = declared.get("name"), declared.get("version")
        if name and version:
            info = folder / (re.sub(r"[^\w+]+", "_", name).lower() + f"-{version}.dist-info")
            info.mkdir(exist_ok=True)
            text = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
            (info / "METADATA").write_text(text, "utf-8")

    def _inputs(self) -> list[str]:
        root = self._project.root
        settings = (root / name for name in ("pyproject.toml", "constraints.txt", ".gitignore"))
        lists = (path for each in self._manifests for path in each.files(root))
        return [*map(str, (*self._source.seen, *settings, *lists))]


def _copy(files: dict[str, Path], folder: Path) -> None:
    for name, path in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / name)
        # Lambda runs as another user, who must be able to read it.
        (folder / name).chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)


def _code_of(package: Path) -> list[bytes]:
    return [path.read_bytes() for path in sorted(package.rglob("*.py"))]


def _check_size(files: dict[str, Path]) -> int:
    sizes: Counter[str] = Counter()
    for name, path in files.items():
        sizes[name.partition("/")[0]] += path.stat().st_size
    if sizes.total() > MAX_BYTES:
        largest = ", ".join(f"{name} ({n / 2**20:.0f} MiB)" for name, n in sizes.most_common(5))
        raise BuildError(
            f"The build is {sizes.total() / 2**20:.0f} MiB, over Lambda's limit of 250 MiB. The "
            f"largest parts are {largest}. Drop dependencies, or name files in [tool.joblane] "
            "exclude."
        )
    return sizes.total()
