"""What git ignores."""

from __future__ import annotations

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

from pathspec import GitIgnoreSpec


class Ignored:
    """Git's rules for the files under `root`. Outside a repository, its `.gitignore` files."""

    def __init__(self, root: Path) -> None:
        self._root = root
        #: The repository's root, or else the project's.
        self.top = root
        self._tracked: set[Path] = set()
        self._personal: list[Path] = []
        self._rules = cache(self._read_rules)
        top = self._git("rev-parse", "--show-toplevel")
        # A project that its surroundings ignore is no part of their repository.
        if top and not self._git("check-ignore", str(root)):
            self.top = Path(top)
            files = [self.top / name for name in self._git("-C", top, "ls-files", "-z").split("\0")]
            self._tracked = {*files, *(folder for file in files for folder in file.parents)}
            usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
            self._personal = [
                root / self._git("rev-parse", "--git-path", "info/exclude"),
                Path(self._git("config", "--path", "core.excludesFile") or usual),
            ]

    def __contains__(self, path: Path) -> bool:
        if path in self._tracked:
            return False
        ending = "/" if path.is_dir() else ""
        for folder, rules in self._rules(path.parent):
            verdict = rules.check_file(path.relative_to(folder).as_posix() + ending).include
            if verdict is not None:
                return verdict
        return False

    def _read_rules(self, folder: Path) -> list[tuple[Path, GitIgnoreSpec]]:
        """Return the rules that reach a folder, strongest first."""
        files = [folder / ".gitignore", *(self._personal if folder == self.top else ())]
        texts = [each.read_text("utf-8-sig", "replace") for each in files if each.is_file()]
        own = [(folder, GitIgnoreSpec.from_lines(text.splitlines())) for text in texts]
        return own + (self._rules(folder.parent) if self.top in folder.parents else [])

    def _git(self, *arguments: str) -> str:
        if not shutil.which("git"):
            return ""
        done = subprocess.run(["git", *arguments], cwd=self._root, capture_output=True)
        return os.fsdecode(done.stdout).strip()
