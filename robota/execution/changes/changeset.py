"""The one value that says what something did to the project. Denials and undo both read it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from robota.execution.changes.copies import Copies, Entry
from robota.execution.changes.git_state import GitState
from robota.system.atomic import Content


class Delta(NamedTuple):
    """What became of one file or folder."""

    path: str  # from the root. A folder's ends in a slash
    old: Entry | None
    new: Entry | None
    backdated: bool = False  # the content is dated before the command, as that of a moved file is
    new_folders: int = 0
    folder_modes: tuple[int, ...] = ()  # of the folders that were removed with it, nearest first

    @property
    def ignored(self) -> bool:
        return any(entry and entry.ignored for entry in (self.old, self.new))


class GitMove(NamedTuple):
    """One repository, before and after. The two may be the same."""

    folder: str  # absolute, with a final slash. The paths in its index start here
    before: GitState | None  # None if it is new
    after: GitState | None  # None if it is gone
    failure: str = ""  # why git could not be asked, so that only the controls of `after` are up to date

    @property
    def parts(self) -> list[str]:
        if self.before and (self.failure or not self.after):
            return ["the repository"]
        return self.before.parts_unlike(self.after) if self.before and self.after else []


@dataclass(frozen=True, slots=True)
class ChangeSet:
    """Its contents can be read until the next watch starts."""

    root: str = ""  # with a final slash
    started: int = 0  # in nanoseconds, by the system's clock
    files: tuple[Delta, ...] = ()  # and the folders that were not entered
    folders: tuple[Delta, ...] = ()  # those that were made, removed or given another mode
    git: tuple[GitMove, ...] = ()
    links: tuple[str, ...] = ()  # the project's symbolic links, changed or not
    shortfall: str = ""  # why some new contents were not kept
    unwatched: str = ""  # why nothing was watched, or only what the rules guard
    ended: int | None = None  # if robota was killed, the time by which its commands had ended
    read: Callable[[Entry], bytes] = lambda entry: b""  # the content of an entry that is kept
    source: Callable[[Entry], Content] = lambda entry: b""  # likewise, but a large one stays in its file
    entry: Callable[[str], Entry | None] = lambda path: None  # as it is now
    everything: Callable[[], Iterator[tuple[str, Entry]]] = lambda: iter(())  # the project as it is now


def net(earlier: Iterable[Delta], later: Iterable[Delta], copies: Copies) -> list[Delta]:
    """One change after another, less what the later one took back."""
    merged = {delta.path: delta for delta in earlier}
    for delta in later:
        if not (first := merged.pop(delta.path, None)):
            merged[delta.path] = delta
        elif not _is_same(delta.path, first.old, delta.new, copies):
            merged[delta.path] = delta._replace(
                old=first.old,
                new_folders=first.new_folders or delta.new_folders,
                folder_modes=first.folder_modes or delta.folder_modes,
            )
    return list(merged.values())


def _is_same(path: str, old: Entry | None, new: Entry | None, copies: Copies) -> bool:
    if not (old and new and old.kept and new.kept):
        return old == new
    return old.mode == new.mode and (path.endswith("/") or copies.is_same(old, new))
