"""What git knows of a project: which files it ignores, and where its own state stands.

Paths start at the project's root, and those of folders end in a slash.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from robota.execution.changes.git_state import (
    OPERATION_FILES,
    SECONDS,
    GitState,
    control_paths,
    read_controls,
    read_state,
)
from robota.system import git

_OWN_FILES = ("HEAD", "logs/HEAD", "index", "reftable/tables.list", *OPERATION_FILES)
_COMMON_FILES = ("packed-refs", "refs/stash", "logs/refs/stash", "reftable/tables.list", "info/exclude")


class Repositories:
    """The project's own repository, if it has one, and any that are nested in it."""

    def __init__(self, root: str) -> None:
        self._root = root
        # By folder. None where git fails, so that nothing is ignored.
        self._found: dict[str, _Repository | None] = {}
        top = git.working_tree(Path(root))
        self._starts_above = top not in (None, Path(root)) and not is_ignored(Path(root))

    def note(self, folder: str, *, has_git: bool) -> None:
        if not has_git and (folder or not self._starts_above):
            self._found.pop(folder, None)
        elif not self._found.get(folder):
            self._found[folder] = None
            with suppress(OSError):
                self._found[folder] = _Repository(self._root, folder)

    def read(self) -> bool:
        """Whether git's state has moved since the last call. It also marks the lists of files as old."""
        moved = False
        for folder, repository in list(self._found.items()):
            if repository and not repository.exists:
                del self._found[folder]
            moved |= bool(repository and repository.read())
        return moved

    def states(self) -> dict[str, GitState]:
        return {folder: repository.state for folder, repository in self._found.items() if repository}

    def failure(self, folder: str) -> str:
        return repository.failure if (repository := self._found.get(folder)) else ""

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
        self._controls = control_paths(self._top)
        self._stamps: list[object] = []
        self.state, self.failure = GitState.empty(), ""
        self.listed: set[str] = set()  # all that is tracked or not ignored
        self._fresh = False
        if not self.exists:
            raise FileNotFoundError
        self.read()
        if self.failure:
            raise OSError(self.failure)

    @property
    def exists(self) -> bool:
        return os.path.lexists(self._files[0]) and os.path.lexists(self._top / ".git")

    def read(self) -> bool:
        """Whether its state differs from the last call. Runs git only if one of its files does."""
        branch = f"{self._common}/refs/heads/{git.branch(self._top)}"
        refs = (at for kind in ("heads", "tags") for at, _, _ in os.walk(f"{self._common}/refs/{kind}"))
        stamps = list(map(_stamp, (*self._files, branch, *refs)))
        old = state = self.state
        self._fresh = stamps != self._stamps
        if self._fresh:
            try:
                state, self._stamps, self.failure = read_state(self._top, self._list_files()), stamps, ""
            except OSError as error:
                self.failure = str(error)
        self.state = state._replace(controls=read_controls(self._controls))
        return self.state != old

    def refresh(self) -> None:
        if not self._fresh:
            self._fresh = True
            with suppress(OSError):
                self._list_files()

    def _list_files(self) -> str:
        """Brings `listed` up to date, and returns the rows of the index."""
        arguments = ("ls-files", "-z", "-t", "--stage", "--others", "--exclude-standard")
        rows = os.fsdecode(git.run(arguments, self._path, SECONDS)).split("\0")[:-1]
        self.listed = listed = set()
        for row in rows:
            # A row is "? NAME" for an untracked file, and otherwise "TAG MODE ID STAGE<tab>NAME".
            name = self._folder + (row[2:] if row[0] == "?" else row.partition("\t")[2])
            name += "/" if row.startswith("160000 ", 2) and row[0] != "?" else ""  # a submodule
            while name and name not in listed:
                listed.add(name)
                name = parent_of(name)
        return "\0".join(row[2:] for row in rows if row[0] != "?")

    def ignored(self, folders: Sequence[str]) -> set[str]:
        return {
            self._folder + it
            for it in _ignored(self._path, (it.removeprefix(self._folder) for it in folders))
        }


def parent_of(path: str) -> str:
    return path[: path.rfind("/", 0, -1) + 1]


def is_ignored(folder: Path) -> bool:
    return bool(_ignored(folder.parent, [folder.name]))


def _ignored(base: Path, folders: Iterable[str]) -> set[str]:
    asked = {os.fsencode(f"./{folder.rstrip('/')}"): folder for folder in folders}
    with suppress(OSError):  # git also fails when it ignores none of them
        arguments = ("check-ignore", "--no-index", "-z", "--stdin")
        found = git.run(arguments, base, SECONDS, stdin=b"\0".join(asked) + b"\0").split(b"\0")
        return {asked[path] for path in found if path in asked}
    return set()


def _stamp(path: str) -> object:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns
