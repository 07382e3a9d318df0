"""Taking a SQLite database back although its log has since been folded into it, as any reader may do."""

import os
import sqlite3
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from robota.execution.changes.contents import EMPTY, Contents, State, id_in_place
from robota.system.atomic import Content, write_atomically
from robota.undo import companions
from robota.undo.checkpoint import Checkpoint

_WRITTEN = "the database was also written since, or between the agent's changes"

Version = tuple[str | None, str | None]  # the content ids of a database and of its log
Look = Callable[[Path], tuple[State, Content | None]]


def bridged(checkpoints: Sequence[Checkpoint], contents: Contents, look: Look) -> list[Checkpoint]:
    """Where a database's files have moved on, its checkpoints become one step from how they are now."""
    groups: dict[str, list[Checkpoint]] = {}
    for checkpoint in checkpoints:
        groups.setdefault(companions.main_file(checkpoint.path), []).append(checkpoint)
    bridges = {}
    for main, history in groups.items():
        has_log = os.path.lexists(f"{main}-wal") or any(it.path == f"{main}-wal" for it in history)
        if has_log and (bridge := _Database(main, history, contents).bridge(look)):
            bridges[main] = bridge
    kept = (it for it in checkpoints if companions.main_file(it.path) not in bridges)
    return [*kept, *(it for bridge in bridges.values() for it in bridge)]


class _Database:
    def __init__(self, main: str, history: Sequence[Checkpoint], contents: Contents) -> None:
        self._paths, self._contents = (main, f"{main}-wal"), contents
        self._history = [it for it in history if not companions.is_scratch(it.path)]
        self._on_disk: dict[str | None, Content | None] = {}

    def bridge(self, look: Look) -> list[Checkpoint]:
        """Empty where the checkpoints do as they are, or where a version is missing."""
        if not self._history or not all(it.by_command and it.path in self._paths for it in self._history):
            return []
        try:
            looks = [look(Path(path)) for path in self._paths]
        except OSError:
            return []
        self._on_disk = {state.content: data for state, data in looks}
        now = _version(looks[0][0].content, looks[1][0].content)
        befores, afters = zip(*self._changes(), strict=True)
        gaps = [pair for pair in zip(afters, [*befores[1:], now], strict=True) if pair[0] != pair[1]]
        target = befores[0]
        if not (gaps and target[0] and now[0]) or target == now or not self._has(target):
            return []
        doubt = "" if all(self._holds_same(*pair) for pair in gaps) else _WRITTEN
        return self._steps([state for state, _ in looks], target, doubt)

    def _changes(self) -> list[tuple[Version, Version]]:
        """Before and after each command. The checkpoints of one command agree on the version before."""
        changes: list[tuple[Version, Version]] = []
        for it in self._history:
            was = (it.before if it.path == at else it.company.get(Path(at).name) for at in self._paths)
            before = _version(*was)
            if not changes or changes[-1][0] != before:
                changes.append((before, before))
            main, log = changes[-1][1]
            changes[-1] = (
                before,
                _version(*((it.after, log) if it.path == self._paths[0] else (main, it.after))),
            )
        return changes

    def _steps(self, now: Sequence[State], target: Version, doubt: str) -> list[Checkpoint]:
        first, names = self._history[0], [Path(path).name for path in self._paths]
        doubt = doubt or next((it.doubt for it in self._history if it.doubt), "")
        company = {name: content for name, content in zip(names, target, strict=True) if content}
        return [
            replace(
                first,
                path=path,
                before=before,
                after=state.content,
                before_mode=(state.mode or now[0].mode) if before else None,
                after_mode=state.mode,
                doubt=doubt,
                company=company,
            )
            for path, state, before in zip(self._paths, now, target, strict=True)
            if before != state.content
        ]

    def _source(self, content: str) -> Content | None:
        return self._on_disk.get(content) or self._contents.source(content)

    def _has(self, version: Version) -> bool:
        return all(it != companions.UNKNOWN and self._source(it) is not None for it in version if it)

    def _holds_same(self, one: Version, other: Version) -> bool:
        try:
            return self._has(one) and self._has(other) and self._folded(one) == self._folded(other)
        except (sqlite3.Error, OSError):
            return False

    def _folded(self, version: Version) -> str | None:
        """The content id that the database has once its log is folded in. SQLite does that on a copy."""
        if not all(version):
            return version[0]
        with tempfile.TemporaryDirectory(dir=self._contents.directory) as folder:
            copy = Path(folder, "copy")
            for path, content in zip((copy, Path(f"{copy}-wal")), version, strict=True):
                write_atomically(path, self._source(content or "") or b"", sync=False)
            with closing(sqlite3.connect(copy)) as connection:
                connection.execute("pragma wal_checkpoint(truncate)")
            return id_in_place(str(copy), copy.lstat())


def _version(main: str | None, log: str | None) -> Version:
    return main, None if log == EMPTY else log
