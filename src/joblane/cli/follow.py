"""`joblane enqueue --follow`: a job's events as lines, and its progress as bars."""

from __future__ import annotations

import json
from typing import Any

import click
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn

from joblane.cli.terminal import clean, console
from joblane.core.system import System
from joblane.features.channels import Channel, Update
from joblane.features.groups import Group


class Follower:
    def __init__(self, system: System, channel: Channel, as_json: bool) -> None:
        self._system = system
        self._channel = channel
        self._as_json = as_json
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(40),
            MofNCompleteColumn(),
        )
        self._bars = Progress(*columns, console=console(), disable=as_json)
        self._tasks: dict[str, TaskID] = {}
        self._awaited: set[str] = set()
        self._ended: set[str] = set()
        self._groups: list[Group] = []
        self._well = True

    def follow(self, id: str) -> bool:
        """Return, once the job and all that it leads to have ended, whether none died."""
        self._awaited.add(id)
        cursor = None
        with self._bars:
            while self._awaited - self._ended or self._groups:
                for update in self._channel.events(cursor, timeout=0.3):
                    cursor = update.cursor
                    self._take(update)
                self._groups = [group for group in self._groups if self._is_running(group)]
        return self._well

    def _take(self, update: Update) -> None:
        data: dict[str, Any] = update.data if isinstance(update.data, dict) else {}
        if update.kind in ("finished", "dead", "skipped"):
            self._ended.add(update.id)
            self._well &= update.kind != "dead"
        if update.kind in ("finished", "group") and data.get("next"):
            self._awaited.add(data["next"])
        if update.kind == "group":
            self._groups.append(Group(self._system, data["group"]))
        counts = data.get("done"), data.get("total")
        if self._as_json:
            click.echo(json.dumps(update._asdict(), default=str))
        elif update.kind == "progress" and all(type(count) is int for count in counts):
            self._draw(update.id, clean(update.job), data["done"], data["total"])
        else:
            details = json.dumps(update.data) if update.data else ""
            line = f"{update.time.astimezone():%X} {update.kind:9} {update.job}  {details}"
            self._bars.console.out(clean(line), highlight=False)

    def _is_running(self, group: Group) -> bool:
        size, done, dead = group.progress()
        self._draw(group.id, f"group, {dead} dead" if dead else "group", done + dead, size)
        self._well &= not dead
        return done + dead < size

    def _draw(self, key: str, label: str, done: int, total: int) -> None:
        if key not in self._tasks:
            self._tasks[key] = self._bars.add_task(label)
        self._bars.update(self._tasks[key], description=label, completed=done, total=total)
