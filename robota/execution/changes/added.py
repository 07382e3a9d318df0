"""Watching the folders that were added to the workspace, so that undo covers them too."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from robota.execution.changes.changeset import ChangeSet
from robota.execution.changes.watcher import Mark, Watcher
from robota.execution.scope import Scopes
from robota.system.paths import real


class AddedFolders:
    """Every method blocks. Rules are not checked here: the sandbox holds them with its mounts."""

    def __init__(self, copy: Path, root: Path) -> None:
        """`copy` and `root` are the project's."""
        self._copy, self._root = copy, real(root)
        self._watchers: dict[Path, Watcher] = {}
        self._marks: dict[Path, Mark | None] = {}  # of the watch that is under way

    def start(
        self, folders: Sequence[Path], *, thorough: bool, no_room: str, takes_large: bool
    ) -> list[Mark]:
        existing = {real(folder) for folder in folders if os.path.isdir(folder)}
        self._marks = {}
        for folder in sorted(existing):
            if not folder.is_relative_to(self._root) and existing.isdisjoint(set(folder.parents)):
                watcher = self._watcher(folder)
                watcher.takes_large = takes_large
                self._marks[folder] = watcher.start(Scopes(), thorough=thorough, no_room=no_room)
        return list(filter(None, self._marks.values()))

    @property
    def unkept(self) -> list[Path]:
        return [path for folder in self._marks for path in self._watchers[folder].unkept]

    @property
    def is_watching(self) -> bool:
        return bool(self._marks)

    def finish(self) -> list[ChangeSet]:
        marks, self._marks = self._marks, {}
        return [self._changes(folder, mark) for folder, mark in marks.items()]

    def _changes(self, folder: Path, mark: Mark | None) -> ChangeSet:
        try:
            changes = self._watchers[folder].finish(mark)
        except OSError as error:
            return ChangeSet(unwatched=f"in {folder}, {error}")
        if mark and not changes.unwatched:
            return changes
        return ChangeSet(unwatched=f"in {folder}, {changes.unwatched or 'the copy is gone'}")

    def recover(self, marks: Sequence[Mark]) -> None:
        """Go on from those of a robota that was killed. `finish` tells of any whose copy is gone."""
        for mark in marks:
            folder = Path(mark.root)
            self._marks[folder] = mark if self._watcher(folder).recover(mark, Scopes()) else None

    def show_life(self) -> None:
        for watcher in list(self._watchers.values()):
            watcher.show_life()

    def close(self) -> None:
        for watcher in self._watchers.values():
            watcher.close()

    def _watcher(self, folder: Path) -> Watcher:
        if folder not in self._watchers:
            copy = self._copy.with_name(f"{self._copy.name}-{hashlib.sha256(bytes(folder)).hexdigest()[:8]}")
            self._watchers[folder] = Watcher(copy, folder, folder, apart=[self._root])
        return self._watchers[folder]
