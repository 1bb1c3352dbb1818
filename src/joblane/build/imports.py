"""Proving that the handlers' imports resolve in the artefact."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from joblane.build import probe
from joblane.build.source import EXCLUDED, IGNORED, Source
from joblane.build.tools import BuildError

_IN_LAMBDA = ("awslambdaric", "snapshot_restore_py")
_PATIENCE = 120
_MAX_SHOWN = 20


class Imports:
    """`provided` names the modules that are not the build's to supply, such as a layer's."""

    def __init__(
        self, python: Path, artefact: Path, source: Source, provided: Sequence[str]
    ) -> None:
        self._python, self._artefact, self._source = python, artefact, source
        self._provided = (*provided, *_IN_LAMBDA)
        self.notes: list[str] = []

    def check(
        self, handlers: Sequence[str], files: Mapping[str, Path], packages: Path | None
    ) -> None:
        """Read the project's `files`, and import the handlers with `packages` that load here."""
        ran = self._probe("load", handlers=handlers, packages=str(packages)) if packages else None
        loaded, failures = (set(ran["loaded"]), ran["failures"]) if ran else (set(), [])
        modules = [handler.rpartition(".")[0] for handler in handlers]
        own = [name for name in files if name.endswith(".py") and not name.startswith("joblane/")]
        guess = bool(failures or not ran)
        read = self._probe("scan", own=own, roots=[*modules, *loaded], follow_strings=guess)
        if read is None:
            raise BuildError("The project's files could not be read for their imports.")
        absent = [
            {"by": "Lambda", "module": module, "required": True}
            for module in modules
            if not _has(self._artefact, _module_files(module))
        ]
        missing = [each for each in (*absent, *read["missing"]) if each["module"] not in loaded]
        problems = [*read["broken"], *self._misled(read["uses"], files), *self._unresolved(missing)]
        if problems := problems or [*self._failed(failures, files, packages)]:
            shown = "\n".join(problems[:_MAX_SHOWN])
            raise BuildError(f"The function would fail on Lambda.\n{shown}")
        if not ran:
            self.notes.append("The handler cannot be loaded here, so its imports were only read.")

    def _misled(self, uses: dict[str, list[str]], files: Mapping[str, Path]) -> Iterator[str]:
        """Find the app's imports that would get a file of the function's own folder instead."""
        hidden, own_folder = self._source.hidden, self._source.folders[0]
        for name, used in uses.items():
            for other in hidden.keys() & used if not files[name].is_relative_to(own_folder) else ():
                if hidden[other].read_bytes() != files[other].read_bytes():
                    wanted, found = map(os.path.relpath, (hidden[other], files[other]))
                    yield f"{name} imports {wanted}, and {found} takes its place. Rename one."

    def _unresolved(self, missing: list[dict[str, Any]]) -> Iterator[str]:
        told: set[object] = set()
        for each in missing:
            module = each["module"]
            file, reason = self._left_out(_module_files(module))
            if (file or module) in told or self._is_provided(module):
                continue
            # Even behind a `try`, a file that is left out makes the code differ from the tested.
            unnoticed = reason == IGNORED or (file and reason != EXCLUDED and each.get("reached"))
            if each["required"] or unnoticed:
                told.add(file or module)
                yield f"{each['by']} imports {_explain(module, file, reason)}"

    def _failed(
        self, failures: list[dict[str, Any]], files: Mapping[str, Path], packages: Path | None
    ) -> Iterator[str]:
        for each in failures:
            module, opened = each["module"] or "", str(each["file"] or "")
            wanted = [os.path.relpath(self._artefact / opened, self._artefact)] if opened else []
            file, reason = self._left_out(wanted or _module_files(module))
            excused = self._is_provided(module) or self._only_for_lambda(module, files, packages)
            if file:
                yield f"{each['handler']} needs {_explain(module, file, reason)}"
            elif each["text"] and not excused:
                yield f"{each['handler']} cannot be imported: {each['text']}"
            else:
                self.notes.append(
                    f"Loading {each['handler']} here raised {each['kind']}, perhaps for want of a "
                    "setting, so its imports were only read. joblane check tries it on Lambda."
                )

    def _left_out(self, names: list[str]) -> tuple[str | None, str | None]:
        for path in (folder / name for folder in self._source.folders for name in names):
            reason = self._source.why_left_out(path)
            if reason and (
                os.path.isfile(path) or (os.path.isdir(path) and any(path.rglob("*.py")))
            ):
                return os.path.relpath(path), reason
        return None, None

    def _only_for_lambda(
        self, module: str, files: Mapping[str, Path], packages: Path | None
    ) -> bool:
        """Whether a module is of a package that ships, and that this platform does without."""
        top = module.partition(".")[0]
        own = any(name.partition("/")[0] in (top, f"{top}.py") for name in files)
        names = _module_files(top)
        return _has(self._artefact, names) and not (own or _has(packages, names))

    def _is_provided(self, module: str) -> bool:
        return any(f"{module}.".startswith(f"{name}.") for name in self._provided)

    def _probe(self, step: str, **arguments: Any) -> Any:
        """Return None if the probe ended without an answer."""
        answer, script = self._python.with_name(f"{step}.json"), probe.__file__
        with contextlib.suppress(subprocess.TimeoutExpired):
            subprocess.run(
                # Isolated, so that nothing on this machine stands in for what is missing.
                [self._python, "-I", "-S", "-B", script, step, self._artefact, answer],
                input=json.dumps(arguments).encode(),
                cwd=self._artefact,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=_PATIENCE,
            )
        return json.loads(answer.read_text()) if answer.exists() else None


def _has(folder: Path | None, names: list[str]) -> bool:
    return bool(folder and any((folder / name).exists() for name in names))


def _module_files(module: str) -> list[str]:
    stem = module.replace(".", "/")
    return [f"{stem}.py", f"{stem}/__init__.py", stem] if module else []


def _explain(module: str, file: str | None, reason: str | None) -> str:
    if not file:
        return (
            f"{module}, which is not in the build. Add it to the dependencies, outside the dev "
            "groups. If a layer has it, or that line never runs on Lambda, name it in "
            "[tool.joblane] provided."
        )
    way_out = "Name it in [tool.joblane] include, or in exclude if the code does without it."
    return f"{file}, which is left out because {reason}. {way_out * (reason != EXCLUDED)}".strip()
