"""Finding out what something changed, by looking at the project just before and just after."""

import json
import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from robota.execution.changes import copies
from robota.execution.changes.changeset import ChangeSet, Delta, GitMove, net
from robota.execution.changes.copies import NotCoveredError
from robota.execution.changes.git_state import GitState
from robota.execution.changes.limits import MAX_DATA_BYTES, MAX_TOTAL_BYTES
from robota.execution.changes.repositories import is_ignored
from robota.execution.changes.tree import Tree
from robota.execution.scope import Scope, Scopes
from robota.system import git
from robota.system.paths import data_dir, real

LIFE_SIGN_SECONDS = 1
_MOST_SUPERSEDED_BYTES = 1_000_000_000
_DYING_NS = 4 * 10**9  # from a killed robota's last sign of life until its commands have surely ended


@dataclass(frozen=True, slots=True)
class Mark:
    """The start of a watch. With the copy, it is all that is needed to see later what changed."""

    root: str
    size: int  # of the copy
    time: int  # by the clock that stamps files
    system_time: int
    git: int | None = None  # where the copy holds git's state
    partial: str = ""  # why the copy holds only what the rules guard


class _Backoff:
    """The cause of a failure may pass, so it is tried again: at once, and then ever more rarely."""

    def __init__(self) -> None:
        self.cause, self._failures, self._retry_at = "", 0, 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._retry_at

    def fail(self, cause: str, began: float) -> None:
        self._retry_at = began + 8 ** min(self._failures, 4) * (time.monotonic() - began)
        self.cause, self._failures = cause, self._failures + 1

    def succeed(self) -> None:
        self.cause, self._failures = "", 0


class Watcher:
    """Every method blocks, and one runs at a time."""

    def __init__(self, copy: Path, root: Path, cwd: Path, apart: Sequence[Path] = ()) -> None:
        """`copy` is the file that holds the contents while the session is open. `apart` is left out."""
        self._apart = (copy.parent, data_dir(), *apart)
        self._copy, self._root, self._cwd = copy, real(root), real(cwd)
        self._tree: Tree | None = None
        self._whole, self._guarded = _Backoff(), _Backoff()
        self._git: dict[str, GitState] = {}  # at the mark, by folder
        self._git_place: int | None = None
        self._files: list[Delta] = []  # since the mark
        self._folders: list[Delta] = []
        self._carried: tuple[Delta, ...] = ()
        self._ended: int | None = None  # if the mark is a killed robota's, when its commands had ended
        self._unchecked: Mark | None = None  # of the last watch, if no scan followed it
        self.takes_large = True  # whether further large files are copied
        self.interrupted = threading.Event()  # any thread may set it, to end `prepare`

    def close(self) -> None:
        if self._tree:
            self._tree.close()
            self.free_copy()
        self._tree = self._unchecked = self._git_place = None
        self._carried = ()

    def free_copy(self) -> None:
        with suppress(OSError):
            copies.remove(self._copy)
            self._copy.parent.rmdir()  # empty if hooks ran in a session that never got a message

    def show_life(self) -> None:
        """The copy's date tells a resume when robota was killed."""
        with suppress(OSError):
            os.utime(self._copy)

    @property
    def failure(self) -> str:
        """Why nothing at all is watched."""
        return self._guarded.cause

    @property
    def unkept(self) -> list[Path]:
        """What could not be brought back if it were changed now: all of the project, if that has no copy."""
        if not self._tree or self._tree.only_guarded:
            return [Path(self._watched_root())]
        return [Path(self._tree.root + path) for path in sorted(self._tree.unkept)]

    def prepare(self, scope: Scope) -> None:
        """Copy the project ahead of the first watch. Large files wait, since none may ever come.

        So does a folder without git, which may be a whole home.
        """
        if not (self._tree or self._whole.cause) and git.working_tree(self._root):
            try:
                current = self._tree = self._new_tree(only_guarded=False)
                current.takes_large, current.interrupted = False, self.interrupted
                current.guard(scope)
                current.look(None)
            except (NotCoveredError, OSError):  # the first watch tries again, and says why
                self.close()
            else:
                current.interrupted = threading.Event()

    def start(self, scope: Scope, *, thorough: bool, look: bool = True, no_room: str = "") -> Mark | None:
        """`look=False` goes on from where `finish` has just left off.

        Where the project cannot be copied, or undo has `no_room` for changes, what `scope` guards still is.
        """
        if self._tree and self._is_spent(self._tree, look=look, no_room=bool(no_room)):
            self.close()
        if no_room:
            self._whole.cause = no_room
        for backoff in (self._whole, self._guarded):
            only_guarded, began = backoff is self._guarded, time.monotonic()
            is_possible = backoff.is_due and bool(scope.rules if only_guarded else not no_room)
            if self._tree.only_guarded == only_guarded if self._tree else is_possible:
                try:
                    mark = self._mark(scope, thorough=thorough, look=look, only_guarded=only_guarded)
                except (NotCoveredError, OSError) as error:
                    self.close()
                    backoff.fail(str(error), began)
                else:
                    backoff.succeed()
                    return mark
        return None

    def _is_spent(self, current: Tree, *, look: bool, no_room: bool) -> bool:
        if (
            current.shortfall
            or current.copies.size > MAX_TOTAL_BYTES + MAX_DATA_BYTES + _MOST_SUPERSEDED_BYTES
        ):
            return True
        return look and not no_room and self._whole.is_due if current.only_guarded else no_room

    def _mark(self, scope: Scope, *, thorough: bool, look: bool, only_guarded: bool) -> Mark:
        current = self._tree = self._tree or self._new_tree(only_guarded=only_guarded)
        thorough |= self.takes_large and not current.takes_large and bool(current.unkept)
        current.takes_large = self.takes_large
        if current.guard(scope) or look:
            current.read_git()
            current.look(None, thorough=thorough)
        if not self._carried:
            current.copies.free_superseded()
        self._files, self._folders, self._carried = list(self._carried), [], ()
        self._ended = None
        if (states := current.git.states()) != self._git or self._git_place is None:
            self._git, self._git_place = states, current.copies.attach(json.dumps(states).encode())
        partial = self._whole.cause if only_guarded else ""
        return Mark(current.root, *current.copies.mark(), time.time_ns(), self._git_place, partial)

    def finish(self, mark: Mark | None, *, thorough: bool = False) -> ChangeSet:
        """All that has changed since the mark. Call it again to take in what came since. Raises OSError."""
        if not (mark and (current := self._tree)):
            return ChangeSet(unwatched=self._whole.cause or self.failure)
        try:
            current.read_git()
            files, folders = current.look(mark.time, thorough=thorough or current.scan_is_cheap())
            self._files = net(self._files, files, current.copies)
            self._folders = net(self._folders, folders, current.copies)
        except (NotCoveredError, OSError) as error:
            self.close()
            raise OSError(str(error)) from error
        self._unchecked = None if current.scanned else mark
        return ChangeSet(
            current.root,
            mark.system_time,
            tuple(self._files),
            tuple(self._folders),
            self._moves(current),
            tuple(current.links),
            current.shortfall,
            mark.partial,
            self._ended,
            current.copies.read,
            current.copies.source,
            current.entry,
            current.entries,
        )

    def _moves(self, current: Tree) -> tuple[GitMove, ...]:
        now = current.git.states()
        return tuple(
            GitMove(
                current.root + folder, self._git.get(folder), now.get(folder), current.git.failure(folder)
            )
            for folder in {**self._git, **now}
        )

    def carry_over(self, deltas: tuple[Delta, ...]) -> None:
        """The next watch reports these again, since something that still runs keeps changing them."""
        self._carried = deltas

    @property
    def is_behind(self) -> bool:
        return self._unchecked is not None

    def scan_is_cheap(self) -> bool:
        return self._tree is not None and self._tree.scan_is_cheap()

    def catch_up(self) -> ChangeSet:
        """What the journal missed since the last scan. Call it between watches. Raises OSError."""
        last, scope = self._unchecked, self._tree.scope if self._tree else Scopes()
        self.start(scope, thorough=False)  # takes in what is reported by now, which is the user's
        return self.finish(last, thorough=True)

    def recover(self, mark: Mark | None, scope: Scope) -> bool:
        """Go on from a mark after which robota was killed. False if its copy is not here."""
        try:
            status = self._copy.stat()
            if not mark or mark.root != self._watched_root() or status.st_size < mark.size:
                raise FileNotFoundError
            self._tree = self._new_tree(mark.size, only_guarded=bool(mark.partial))
            self._tree.guard(scope)
            if mark.git is not None:
                stored = json.loads(self._tree.copies.attachment(mark.git))
                self._git = {folder: GitState.from_json(fields) for folder, fields in stored.items()}
        except (NotCoveredError, OSError):
            self.close()
            self.free_copy()
            return False
        self._ended = status.st_mtime_ns + _DYING_NS
        return True

    def _new_tree(self, size: int = 0, *, only_guarded: bool) -> Tree:
        root = self._watched_root()
        own = (os.path.join(real(path), "").removeprefix(root) for path in self._apart)
        copy = copies.Copies(self._copy, size)
        copies.sweep(self._copy)
        try:
            return Tree(root, copy, own, only_guarded=only_guarded)
        except BaseException:
            copy.close()
            raise

    def _watched_root(self) -> str:
        """A folder that its repository ignores, as one of dotfiles does, is a project of its own."""
        apart = self._root in self._cwd.parents and is_ignored(self._cwd)
        return os.path.join(self._cwd if apart else self._root, "")
