"""Finding a user's project and importing its router."""

from __future__ import annotations

import importlib
import os
import sys
import tomllib
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from joblane.deploy import documents
from joblane.errors import ConfigurationError, suggest
from joblane.router import Router

#: What `[tool.joblane]` takes.
_SETTINGS = {
    **dict.fromkeys(("app", "source", "runtime", "kms_key"), str),
    **dict.fromkeys(("include", "exclude", "provided"), list),
}


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise ConfigurationError(f"{path.name} cannot be read as UTF-8 TOML: {error}.") from None


class Project:
    """The nearest folder with a `pyproject.toml`, or else the current one."""

    def __init__(self, app: str | None = None, start: Path | None = None) -> None:
        self._start = here = start or Path.cwd()
        folders = (each for each in (here, *here.parents) if (each / "pyproject.toml").is_file())
        found = next(folders, None)
        self.root = found or here
        self.pyproject = read_toml(found / "pyproject.toml") if found else {}
        self.settings: dict[str, Any] = self.pyproject.get("tool", {}).get("joblane", {})
        for key, value in self.settings.items():
            _check_setting(key, value)
        self._app = app or os.environ.get("JOBLANE_APP") or self.settings.get("app")

    @property
    def app(self) -> str:
        if not self._app:
            raise ConfigurationError(
                "Name the router with --app module:attr, JOBLANE_APP, "
                "or app under [tool.joblane] in pyproject.toml."
            )
        return str(self._app)

    @cached_property
    def module(self) -> ModuleType:
        name = self.app.partition(":")[0]
        named = self.root / self.settings.get("source", self._start)
        folders = dict.fromkeys((named, self._start, self.root, self.root / "src"))
        sys.path[:0] = [
            str(folder) for folder in folders if folder.is_dir() and str(folder) not in sys.path
        ]
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise ConfigurationError(
                    f"{name} needs the module {error.name!r}, which is not installed here. Run "
                    "joblane in the project's own environment."
                ) from error
            raise ConfigurationError(
                f"No module {name!r} is installed or in the project. The app is module:attr, "
                "such as shop.jobs:router."
            ) from None

    @cached_property
    def router(self) -> Router:
        attribute = self.app.partition(":")[2] or "router"
        router = getattr(self.module, attribute, None)
        if not isinstance(router, Router):
            routers = [name for name, each in vars(self.module).items() if isinstance(each, Router)]
            raise ConfigurationError(f"{self.app} is not a Router. {suggest(attribute, routers)}")
        return router

    @property
    def handler(self) -> str:
        """The handler as Lambda names it."""
        members = vars(self.module)
        wanted = self.router.handler
        names = [
            name for name, each in members.items() if type(each) is type(wanted) and each == wanted
        ]
        if not names and not callable(members.get("handler")):
            raise ConfigurationError(
                f"Lambda needs an entry point: add `handler = router.handler` "
                f"to {self.module.__name__}."
            )
        return f"{self.module.__name__}.{names[0] if names else 'handler'}"

    @property
    def source(self) -> str:
        """The folder, relative to the root, from which the app is imported."""
        if "source" in self.settings:
            return Path(self.settings["source"]).as_posix()
        file = Path(self.module.__file__ or "").resolve()
        depth = self.module.__name__.count(".") + (file.name == "__init__.py")
        folder = file.parents[depth]
        if folder.is_relative_to(self.root.resolve()) and folder.name != "site-packages":
            return folder.relative_to(self.root.resolve()).as_posix()
        return "src" if (self.root / "src").is_dir() else "."

    @property
    def samconfig(self) -> dict[str, Any]:
        """SAM's saved settings, by environment."""
        for ending, read in (
            ("toml", read_toml),
            ("yaml", documents.read),
            ("yml", documents.read),
        ):
            if (path := self.root / f"samconfig.{ending}").exists():
                return {name: each for name, each in read(path).items() if isinstance(each, dict)}
        return {}

    def state_file(self, name: str) -> Path:
        """Return a path in `.joblane/`, which belongs to this machine and stays out of git."""
        folder = self.root / ".joblane"
        folder.mkdir(exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
        return folder / name


def _check_setting(key: str, value: object) -> None:
    if key not in _SETTINGS:
        raise ConfigurationError(
            f"[tool.joblane] has no setting {key!r}. {suggest(key, _SETTINGS)}"
        )
    parts = value if isinstance(value, list) else [value]
    if not (isinstance(value, _SETTINGS[key]) and all(isinstance(p, str) and p for p in parts)):
        wanted = "a string" if _SETTINGS[key] is str else 'a list of strings, such as ["name"]'
        raise ConfigurationError(f"[tool.joblane] {key} takes {wanted}, not {value!r}.")
