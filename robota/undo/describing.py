"""Showing the difference between two saved states of a file."""

import stat
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from robota.execution.changes.contents import Contents, State
from robota.system import diffs
from robota.system.encoding import encoding_of
from robota.system.paths import shorten
from robota.system.text import clean

_MAX_DIFF_CHARACTERS = 2_000_000  # of one preview, over all its files
_MAX_COMPARED_BYTES = 32_000_000
_MAX_CHANGED_LINES = 10_000
_MAX_COMPARED_PAIRS = 2_500  # to find files that were both renamed and edited
_TOO_LARGE = "too large to show, alone or with the other diffs\n"


@dataclass(frozen=True, slots=True)
class ChangedFile:
    path: Path
    status: Literal["added", "modified", "deleted", "renamed"]
    added: int
    removed: int
    diff: str
    old_path: Path | None = None  # of a renamed file

    @property
    def shown(self) -> str:
        """The diff, or why lines that changed have none."""
        return self.diff or (_TOO_LARGE if self.added or self.removed else "")


@dataclass(slots=True)
class Describer:
    contents: Contents
    root: Path
    may_read: Callable[[Path], bool]
    room: int = _MAX_DIFF_CHARACTERS

    def describe_all(self, net: dict[Path, tuple[State, State]]) -> list[ChangedFile]:
        """Each path has its state before and after."""
        renames = self._renames(net)
        old_paths, files = set(renames.values()), []
        for path, (before, after) in net.items():
            if old := renames.get(path):
                file = self._describe(path, net[old][0], after, readable=self.may_read(old))
                files.append(replace(file, status="renamed", old_path=old))
            elif path not in old_paths:
                files.append(self._describe(path, before, after))
        return files

    def diff(self, path: Path, before: State, after: State) -> str:
        return self._describe(path, before, after).shown if self.room > 0 else _TOO_LARGE

    def _renames(self, net: dict[Path, tuple[State, State]]) -> dict[Path, Path]:
        """New paths to old ones: first those with the same content, then those that share most lines."""
        added = {path: after for path, (before, after) in net.items() if not before.content}
        gone: dict[tuple[str | None, bool], dict[str, Path]] = {}
        for path, (before, after) in net.items():
            if not after.content:
                same = gone.setdefault((before.content, before.is_link), {})
                same[str(path) if path.name in same else path.name] = path
        renames = {}
        for path, state in added.items():
            if twins := gone.get((state.content, state.is_link)):
                renames[path] = twins.pop(path.name) if path.name in twins else twins.popitem()[1]
        old = [path for same in gone.values() for path in same.values()]
        new = [path for path in added if path not in renames]
        if 0 < len(old) * len(new) <= _MAX_COMPARED_PAIRS:
            candidates = {path: self._lines(net[path][0]) for path in old}
            for path in new:
                lines = self._lines(added[path])
                shares = (
                    (len(lines & it) / max(len(lines), len(it), 1), at) for at, it in candidates.items()
                )
                share, source = max(shares, default=(0, path))
                if share > 0.5:
                    renames[path] = source
                    del candidates[source]
        return renames

    def _lines(self, state: State) -> set[int]:
        return set(map(hash, (self.contents.get(state.content or "") or b"").splitlines()))

    def _describe(self, path: Path, before: State, after: State, *, readable: bool = True) -> ChangedFile:
        readable = readable and self.may_read(path)
        old, new = (self._text(before), self._text(after)) if readable else (None, None)
        added, removed, diff = 0, 0, ""
        if old is not None and new is not None:
            added, removed, diff = self._diff(shorten(path, self.root), old, new)
            if old == new and before.content and after.content and before.content != after.content:
                diff = "only the encoding changes\n"
            if before.mode and after.mode and before.mode != after.mode:
                diff = f"mode {stat.filemode(before.mode)} becomes {stat.filemode(after.mode)}\n{diff}"
        if not before.content:
            return ChangedFile(path, "added", added, removed, diff)
        return ChangedFile(path, "modified" if after.content else "deleted", added, removed, diff)

    def _text(self, state: State) -> str | None:
        data = self.contents.get(state.content) if state.content else b""
        if data is None or len(data) > _MAX_COMPARED_BYTES or not (encoding := encoding_of(data)):
            return None
        text = data.removeprefix(encoding.mark).decode(encoding.codec, "backslashreplace")
        return f"link to {text}\n" if state.is_link else text

    def _diff(self, name: str, old: str, new: str) -> tuple[int, int, str]:
        if "\r\n" in old and "\r\n" in new:  # otherwise the diff must show that the endings changed
            old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
        old_lines, new_lines = (Counter(text.splitlines(keepends=True)) for text in (old, new))
        added, removed = (new_lines - old_lines).total(), (old_lines - new_lines).total()
        if self.room <= 0 or added + removed > _MAX_CHANGED_LINES:
            return added, removed, ""
        diff = clean(diffs.diff(name.replace("\n", "␊"), old, new))
        marks = Counter(line[:1] for line in diff.split("\n")[2:])
        if len(diff) > self.room:
            self.room -= 1  # or the last few characters of room would never be used up
            return marks["+"], marks["-"], ""
        self.room -= len(diff)
        return marks["+"], marks["-"], diff
