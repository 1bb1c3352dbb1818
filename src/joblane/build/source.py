"""Which of the project's own files ship."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from pathspec import GitIgnoreSpec

from joblane.build.ignored import Ignored
from joblane.build.manifest import workspace
from joblane.build.tools import BuildError

IGNORED, EXCLUDED = "git ignores it", "[tool.joblane] exclude names it"
_TEST, _SECRET, _OUTSIDE = "it is a test", "it is a .env file", "it is outside the source folder"

_TOOLS = GitIgnoreSpec.from_lines(
    [
        *(".git", ".hg/", ".aws-sam/", ".joblane/", ".tox/", ".nox/", ".hypothesis/", ".*_cache/"),
        *("node_modules/", "__pycache__/", "*.pyc", "*.egg-info/", ".DS_Store", "joblane-*.whl"),
    ]
)
_TESTS = GitIgnoreSpec.from_lines(
    ["tests/", "/test/", "tests.py", "test_*.py", "*_test.py", "conftest.py"]
)
# samconfig holds the stack's parameters, which may be secrets too.
_SECRETS = GitIgnoreSpec.from_lines([".env", ".env.*", "*.env", ".envrc", "/samconfig.*"])


class Source:
    """Patterns are as in `.gitignore`, from the project's root or from the source folder."""

    def __init__(
        self, root: Path, include: Sequence[str], exclude: Sequence[str], output: Path
    ) -> None:
        self._root, self._output = root, output
        self._ignored = Ignored(workspace(root))
        self._include = {each: GitIgnoreSpec.from_lines([each]) for each in include}
        self._exclude = GitIgnoreSpec.from_lines(exclude)
        self._unused = set(include)
        #: The folders from which the project's own code is imported.
        self.folders: list[Path] = []
        #: The files whose names a function's own folder has taken.
        self.hidden: dict[str, Path] = {}
        #: The files that ship, and the folders that were looked in.
        self.seen: list[Path] = []
        #: The files and folders that do not ship, and why.
        self.left_out: dict[Path, str] = {}

    def collect(self, folders: Sequence[Path]) -> dict[str, Path]:
        """Return each file by its name in the artefact. An earlier folder's wins."""
        files: dict[str, Path] = {}
        self.folders += folders
        for folder in reversed(folders):
            found = self.files(folder)
            self.hidden |= {name: files[name] for name in found.keys() & files.keys()}
            files |= found
        if self._unused:
            every, self._include = self._include, {k: self._include[k] for k in self._unused}
            files = dict(self._walk(self._root, self._root, _OUTSIDE)) | files
            self._include = every
        return files

    def sift(self, library: Path, installed: Sequence[str], folder: Path) -> dict[str, Path]:
        """Remove the secrets that a local library's wheel brought. Return its other files."""
        self.files(library)
        self.folders += [library, library / "src"]
        kept = {}
        for name in installed:
            for path in filter(Path.is_file, (library / name, library / "src" / name)):
                if self.why_left_out(path) in (IGNORED, _SECRET):
                    (folder / name).unlink(missing_ok=True)
                else:
                    kept[name] = path
        return kept

    def check_patterns(self) -> None:
        for pattern in sorted(self._unused):
            raise BuildError(f"[tool.joblane] include has {pattern!r}, which matches no file.")

    def files(self, folder: Path) -> dict[str, Path]:
        if not folder.is_dir():
            raise BuildError(f"The folder {folder} does not exist. Run joblane synth.")
        return dict(self._walk(folder, folder, None))

    def why_left_out(self, path: Path) -> str | None:
        return next(filter(None, map(self.left_out.get, (path, *path.parents))), None)

    def _walk(self, top: Path, folder: Path, inherited: str | None) -> Iterator[tuple[str, Path]]:
        self.seen.append(folder)
        for path in sorted(folder.iterdir()):
            ending = "/" if path.is_dir() else ""
            bases = [base for base in (top, self._root) if path.is_relative_to(base)]
            names = [path.relative_to(base).as_posix() + ending for base in bases]
            if _TOOLS.match_file(names[0]) or (ending and self._is_not_source(path)):
                continue
            reason = self._reason(path, names, inherited)
            if reason and reason != _OUTSIDE:
                self.left_out[path] = reason
            if not ending:
                if not reason and path.is_file():
                    self.seen.append(path)
                    yield names[0], path
            elif not reason or (self._include and reason != EXCLUDED):
                yield from self._walk(top, path, reason)

    def _reason(self, path: Path, names: list[str], inherited: str | None) -> str | None:
        secret = path.is_file() and _SECRETS.match_file(names[0])
        matching = [
            pattern
            for pattern, spec in (self._include.items() if path.is_file() else ())
            # Naming a folder does not bring the secrets in it.
            if any(map(spec.match_file, names))
            and (not secret or _SECRETS.match_file(pattern.rpartition("/")[2]))
        ]
        self._unused.difference_update(matching)
        if any(map(self._exclude.match_file, names)):
            return EXCLUDED
        if matching:
            return None
        if inherited or secret:
            return inherited or _SECRET
        if _TESTS.match_file(names[0]):
            return _TEST
        return IGNORED if path in self._ignored else None

    def _is_not_source(self, folder: Path) -> bool:
        real = folder.resolve()
        return (
            real in (self._output, self._output.parent)
            or (folder / "pyvenv.cfg").exists()
            or (folder / "conda-meta").exists()
            or (folder.is_symlink() and any(real == each.resolve() for each in folder.parents))
        )
