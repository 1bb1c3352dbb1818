"""Changing a project's files, and saying what was done."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tomlkit

from joblane.build.manifest import read_text


class Changes:
    def __init__(self, root: Path, say: Callable[[str], None]) -> None:
        self.root, self.say = root, say
        self._made: set[str] = set()
        #: What the user must do before the project can be built.
        self.undone: list[str] = []

    def create(self, name: str, content: str | bytes, replace: bool = False) -> None:
        path, data = self.root / name, content.encode() if isinstance(content, str) else content
        existed = path.exists()
        if existed and (not replace or path.read_bytes() == data):
            self.say(f"Kept    {name}")
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        self._made.add(name)
        self.say(f"{'Rewrote' if existed else 'Wrote  '} {name}")

    def add_lines(
        self, name: str, lines: list[str], drop: Callable[[str], bool] | None = None
    ) -> None:
        """Add the lines that a file lacks, in its own line endings."""
        path = self.root / name
        if not path.exists():
            self.create(name, "".join(f"{line}\n" for line in lines))
            return
        text = read_text(path)
        kept = [line for line in text.splitlines() if line in lines or not (drop and drop(line))]
        if added := [line for line in lines if line not in map(str.strip, kept)]:
            ending = "\r\n" if "\r\n" in text else "\n"
            path.write_bytes("".join(line + ending for line in (*kept, *added)).encode())
            dropped = len(kept) < len(text.splitlines())
            self.say(f"Changed {name}: added {', '.join(added)}{' in place of Joblane' * dropped}")

    @contextlib.contextmanager
    def pyproject(self, what: str) -> Iterator[Any]:
        """Yield `pyproject.toml` to be edited. Its comments and layout are kept."""
        path = self.root / "pyproject.toml"
        if not path.exists():
            self.create(path.name, "")
        before = read_text(path)
        document = tomlkit.parse(before)
        yield document
        if (after := tomlkit.dumps(document)) != before:
            path.write_bytes(after.encode())
            if path.name not in self._made:
                self.say(f"Changed pyproject.toml: {what}")


def table(document: Any, *keys: str) -> Any:
    """Return a table of a TOML document, making it if need be."""
    for depth, key in enumerate(keys, 1):
        if key not in document:
            document[key] = tomlkit.table(is_super_table=depth < len(keys))
        document = document[key]
    return document
