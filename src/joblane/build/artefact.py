"""Assembling the folder that Lambda runs, once for all the functions that share it."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from joblane.build.imports import Imports
from joblane.build.manifest import Manifest
from joblane.build.packages import Packages
from joblane.build.runtime import LambdaRuntime
from joblane.build.source import IGNORED, Source
from joblane.build.tools import BuildError
from joblane.declarations.errors import listing
from joblane.declarations.message import digest
from joblane.infra.project import Project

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
        patterns = (project.settings.get(name, []) for name in ("include", "exclude"))
        self._source = Source(project.root, next(patterns), next(patterns), self._output)
        own = (folder / "requirements.txt" for folder in self._folders[:-1])
        self._manifests = [
            Manifest.of(project, self._folders[-1]),
            *(Manifest("requirements", path) for path in own if path.exists()),
        ]

    def run(self) -> list[str]:
        """Fill the output folder, and return what the user should know."""
        if (self._output / _MARK).exists() or self._output.parent.match(".aws-sam/build"):
            shutil.rmtree(self._output)  # `sam build NAME` leaves the last build there.
        self._output.mkdir(parents=True, exist_ok=True)
        if any(self._output.iterdir()):
            raise BuildError(f"{self._output} is not empty.")
        kind = digest(self._runtime, [*map(str, self._folders)], self._handlers)
        with self._project.state_file(f"build-{kind}.json").open("a+") as record:
            fcntl.flock(record, fcntl.LOCK_EX)  # `sam build --parallel` starts all at once.
            files = self._source.collect(self._folders)
            record.seek(0)
            if twin := self._find_twin(record.read(), files.values()):
                _link(twin, _names_in(twin), self._output)
                return [f"Shared the build of {twin.name}."]
            with tempfile.TemporaryDirectory(dir=self._output) as scratch:
                packages = Packages(self._project, self._runtime, Path(scratch))
                notes = self._assemble(packages, files)
            stamp = self._stamp(self._output, files.values(), packages.local)
            record.truncate(0)
            json.dump([str(self._output), [*map(str, packages.local)], stamp], record)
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
        shipped = _names_in(folder)
        size = _check_size({name: folder / name for name in shipped})
        provided = self._project.settings.get("provided", [])
        imports = Imports(packages.python, folder, self._source, provided)
        imports.check(self._handlers, own, self._runtime.runs_here)
        _link(folder, shipped, self._output)  # Not what the application wrote as it loaded.
        ignored = [
            os.path.relpath(path)
            for path, reason in self._source.left_out.items()
            if reason == IGNORED and path.parent not in self._source.left_out
        ]
        left = f"Left out, as git ignores them: {listing(ignored)}."
        built = f"Built {size / 2**20:.0f} MiB for {self._runtime.name}, from {listed}."
        other = [_OTHER_JOBLANE] * (_code_of(folder / "joblane") != _code_of(_OUR_CODE))
        return [built, *[left] * bool(ignored), *other, *imports.notes]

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

    def _find_twin(self, record: str, files: Iterable[Path]) -> Path | None:
        """Return the artefact that this `sam build` has made from the same inputs, if any.

        SAM empties its build folder first, so each run installs afresh.
        """
        with contextlib.suppress(ValueError, OSError, BuildError):
            last, local, stamp = json.loads(record)
            twin = Path(last)
            beside = twin.parent == self._output.parent and twin != self._output
            if beside and stamp == self._stamp(twin, files, map(Path, local)):
                return twin
        return None

    def _stamp(self, artefact: Path, files: Iterable[Path], local: Iterable[Path]) -> str:
        root = self._project.root
        inputs = [artefact, *files, root / "pyproject.toml", root / "constraints.txt"]
        inputs += [path for each in self._manifests for path in each.files(root)]
        inputs += [path for each in local for path in self._source.files(each).values()]
        return digest([(str(path), path.stat().st_ctime_ns) for path in inputs if path.exists()])


def _copy(files: dict[str, Path], folder: Path) -> None:
    for name, path in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / name)
        # Lambda runs as another user, who must be able to read it.
        (folder / name).chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)


def _code_of(package: Path) -> list[bytes]:
    return [path.read_bytes() for path in sorted(package.rglob("*.py"))]


def _names_in(folder: Path) -> list[str]:
    start = len(str(folder)) + 1
    return [f"{parent}/{name}"[start:] for parent, _, names in os.walk(folder) for name in names]


def _link(folder: Path, names: list[str], output: Path) -> None:
    for parent in {os.path.dirname(name) for name in names}:
        os.makedirs(f"{output}/{parent}", exist_ok=True)
    for name in names:
        try:
            os.link(f"{folder}/{name}", f"{output}/{name}")
        except OSError:  # Some shared folders have no links.
            shutil.copy(f"{folder}/{name}", f"{output}/{name}")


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
