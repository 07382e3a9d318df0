"""What git knows of a project: which files it ignores, and where its own state stands.

Paths start at the project's root, and those of folders end in a slash.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from robota.system import git

_SECONDS = 20
_REFS = "a branch or a tag"
_OWN_FILES = ("HEAD", "logs/HEAD", "index", "reftable/tables.list")
_COMMON_FILES = ("packed-refs", "refs/stash", "logs/refs/stash", "reftable/tables.list", "info/exclude")


class Repositories:
    """The project's own repository, if it has one, and any that are nested in it."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._found: dict[
            str, _Repository | None
        ] = {}  # by folder. None where git fails, so nothing is ignored
        top = git.working_tree(Path(root))
        self._starts_above = top not in (None, Path(root)) and not is_ignored(Path(root))

    def note(self, folder: str, *, has_git: bool) -> None:
        if not has_git and (folder or not self._starts_above):
            self._found.pop(folder, None)
        elif folder not in self._found:
            self._found[folder] = None
            with suppress(OSError):
                self._found[folder] = _Repository(self._root, folder)

    def moves(self) -> list[str]:
        """What has moved in git's own state since the last call. It also marks the lists of files as old."""
        moves = []
        for folder, repository in list(self._found.items()):
            try:
                parts = repository.moved() if repository else []
            except OSError:
                parts = ["the repository"]
                del self._found[folder]
            moves += [f"{part} of {folder}" if folder else part for part in parts]
        return moves

    def refresh(self) -> None:
        for repository in filter(None, self._found.values()):
            repository.refresh()

    def lists(self, path: str, *, afresh: bool = False) -> bool | None:
        """Whether it is tracked or not ignored, or holds such a file. None where there is no git."""
        if not (repository := self._of(path)):
            return None
        if afresh and path not in repository.listed:
            repository.refresh()
        return path in repository.listed

    def ignored(self, folders: Iterable[str]) -> set[str]:
        """Those that a rule ignores as a whole."""
        unlisted: dict[_Repository, list[str]] = {}
        for folder in folders:
            if (repository := self._of(folder)) and not self.lists(folder, afresh=True):
                unlisted.setdefault(repository, []).append(folder)
        return {folder for repository, some in unlisted.items() for folder in repository.ignored(some)}

    def _of(self, path: str) -> "_Repository | None":
        while (path := parent_of(path)) and path not in self._found:
            pass
        return self._found.get(path)


class _Repository:
    def __init__(self, root: str, folder: str) -> None:
        """Raises OSError if git cannot work here."""
        self._folder, self._path = folder, Path(root + folder)
        self._top = git.working_tree(self._path) or self._path
        own, self._common = git.directories(self._top)
        self._files = [f"{own}/{it}" for it in _OWN_FILES] + [f"{self._common}/{it}" for it in _COMMON_FILES]
        self._stamps: list[object] = []
        self._state: dict[str, object] = {}
        self.listed: set[str] = set()  # all that is tracked or not ignored
        self._fresh = False
        self.moved()

    def moved(self) -> list[str]:
        """The parts of git's state that differ from the last call. Runs git only if one of its files does."""
        branch = f"{self._common}/refs/heads/{git.branch(self._top)}"
        refs = (at for kind in ("heads", "tags") for at, _, _ in os.walk(f"{self._common}/refs/{kind}"))
        stamps = list(map(_stamp, (*self._files, branch, *refs)))
        self._fresh = stamps != self._stamps
        if not self._fresh:
            return []
        old, self._stamps = self._state, stamps
        self._state = {
            "the index": self._list_files(),
            "HEAD": self._ask("rev-parse", "HEAD", "--symbolic-full-name", "HEAD"),
            "the stash": self._ask("rev-list", "--walk-reflogs", "refs/stash", "--"),
            _REFS: self._ask("rev-parse", "--branches", "--tags", "--symbolic", "--branches", "--tags"),
        }
        parts = [part for part, value in self._state.items() if old.get(part) != value]
        return [part for part in parts if part != _REFS or "HEAD" not in parts]  # a commit moves both

    def refresh(self) -> None:
        if not self._fresh:
            self._fresh = True
            with suppress(OSError):
                self._list_files()

    def _list_files(self) -> int:
        """Brings `listed` up to date, and returns a checksum of the index."""
        arguments = ("ls-files", "-z", "-t", "--stage", "--others", "--exclude-standard")
        rows = os.fsdecode(git.run(arguments, self._path, _SECONDS)).split("\0")[:-1]
        self.listed = listed = set()
        for row in rows:
            # A row is "? NAME" for an untracked file, and otherwise "TAG MODE ID STAGE<tab>NAME".
            name = self._folder + (row[2:] if row[0] == "?" else row.partition("\t")[2])
            name += "/" if row.startswith("160000 ", 2) and row[0] != "?" else ""  # a submodule
            while name and name not in listed:
                listed.add(name)
                name = parent_of(name)
        return sum(hash(row) for row in rows if row[0] != "?")

    def ignored(self, folders: Sequence[str]) -> set[str]:
        return {
            self._folder + it
            for it in _ignored(self._path, (it.removeprefix(self._folder) for it in folders))
        }

    def _ask(self, *arguments: str) -> bytes:
        with suppress(git.GitError):  # there is no commit yet, or no stash
            return git.run(arguments, self._path, _SECONDS)
        return b""


def parent_of(path: str) -> str:
    return path[: path.rfind("/", 0, -1) + 1]


def is_ignored(folder: Path) -> bool:
    return bool(_ignored(folder.parent, [folder.name]))


def _ignored(base: Path, folders: Iterable[str]) -> set[str]:
    asked = {os.fsencode(f"./{folder.rstrip('/')}"): folder for folder in folders}
    with suppress(OSError):  # git also fails when it ignores none of them
        arguments = ("check-ignore", "--no-index", "-z", "--stdin")
        found = git.run(arguments, base, _SECONDS, stdin=b"\0".join(asked) + b"\0").split(b"\0")
        return {asked[path] for path in found if path in asked}
    return set()


def _stamp(path: str) -> object:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns
