"""The project as it was last seen, and what has changed since.

Paths start at the root, and those of folders end in a slash. A covered file's content is kept in the copy. Of
build folders, and of data past the limits, only some names are kept, which is enough to notice a removal.
What a rule guards is covered wherever it lies.
"""

import os
import stat
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from robota.execution.changes import folders
from robota.execution.changes.changeset import Delta
from robota.execution.changes.contents import read_in_place
from robota.execution.changes.copies import (
    CACHE,
    ENTERED,
    NAMES_ONLY,
    NOT_KEPT,
    Copies,
    Entry,
    NotCoveredError,
)
from robota.execution.changes.limits import (
    LARGE_FILE_BYTES,
    MAX_DATA_BYTES,
    MAX_DATA_FILES,
    MAX_FILES,
    MAX_IGNORED_NAMES,
    MAX_SEARCHED_NAMES,
    MAX_SECONDS,
    MAX_TOTAL_BYTES,
)
from robota.execution.changes.repositories import Repositories, parent_of
from robota.execution.scope import Scope, Scopes
from robota.system.journal import Journal

# The kernel's journal misses a few kinds of write, so a scan checks it whenever that takes no more than this
# share of the time since the last one.
SCAN_SHARE = 0.05


class Tree:
    def __init__(self, root: str, copies: Copies, own: Iterable[str], *, only_guarded: bool = False) -> None:
        """`own` are robota's folders, which are never looked at. `only_guarded` leaves other files out."""
        self.root, self.copies, self._own, self.only_guarded = root, copies, set(own), only_guarded
        self.scope: Scope = Scopes()
        self.links: set[str] = set()  # the symbolic ones
        self._scope_is_new = True  # to the scan, which may have to enter more folders for it
        self._for_rules: set[str] = set()  # ignored files that are kept because they are guarded
        self.shortfall = ""  # why the last look left something out
        self._folders: dict[str, dict[str, Entry]] = {"": {}}
        self._ignored_folders: set[str] = set()
        self._names_only: set[str] = set()  # those of them whose files are not kept
        self.unkept: set[str] = set()  # the files and folders that nothing could bring back or make again
        self.takes_large = True  # whether further large files are copied
        self.interrupted = threading.Event()  # ends a look before a command
        self._totals = Counter[str]()
        self._linked: set[str] = set()  # files that can be written under another name
        self.git = Repositories(root)
        self._journal: Journal | None = None
        self._rules_changed = False
        self._root_inode = 0
        self.scanned = False  # whether the last look saw every file, rather than those that were reported
        self._next_scan = 0.0
        for path, entry in copies.replay():
            self._remember(path, entry)
        with suppress(OSError):
            self._journal = Journal(root)

    def close(self) -> None:
        self.copies.close()
        if self._journal:
            self._journal.close()

    def entries(self) -> Iterator[tuple[str, Entry]]:
        return ((at + name, entry) for at, names in self._folders.items() for name, entry in names.items())

    def guard(self, scope: Scope) -> bool:
        """From the next look on, keep what this scope guards. True if that may be more than is kept now."""
        self._scope_is_new |= scope.rules != self.scope.rules
        self.scope = scope
        return self._scope_is_new

    def read_git(self) -> None:
        """Call this before each look."""
        self._rules_changed |= self.git.read()

    def look(self, since: int | None, *, thorough: bool = False) -> tuple[list[Delta], list[Delta]]:
        """The files and the folders that changed in a command that began at `since`.

        With None, it only catches up, or raises.
        """
        self._since, self._deadline, self.shortfall = since, time.monotonic() + MAX_SECONDS, ""
        self._changes: list[Delta] = []
        self._folder_changes: list[Delta] = []
        self._new_folders: set[str] = set()
        self._adopted: set[str] = set()  # folders that were there before, but are read for the first time
        self._room = folders.Room(
            MAX_DATA_BYTES - self._totals["data"], MAX_DATA_FILES - self._totals["data files"]
        )
        self._reserved: set[str] = set()  # the ignored folders that were found to fit into that
        touched, self.scanned = self._touched(), False
        if touched is not None and not (thorough or self._rules_changed or self._scope_is_new):
            linked = set(self._linked)
            new_folders = [path for path in touched | linked if self._visit_path(path)]
            if not new_folders and self._linked <= linked:  # else a new hard link may have changed its twin
                return self._changes, self._folder_changes
        if self._rules_changed:
            self._rules_changed = False
            self.git.refresh()
        level, began = [""], time.monotonic()
        while level:
            level = self._open([found for folder in level for found in self._scan(folder)])
        self._scope_is_new = False
        self.scanned, self._next_scan = True, time.monotonic() + (time.monotonic() - began) / SCAN_SHARE
        return self._changes, self._folder_changes

    def scan_is_cheap(self) -> bool:
        return time.monotonic() >= self._next_scan

    def _touched(self) -> set[str] | None:
        """None if everything has to be scanned."""
        inode, self._root_inode = self._root_inode, os.stat(self.root).st_ino
        if self._journal and self._journal.complete:
            touched = self._journal.take()
            # On a disk that ignores case, only a listing tells which of two spellings is there.
            if touched and len({path.casefold() for path in touched}) < len(touched):
                return None
            return touched if inode == self._root_inode else None
        if self._journal:
            self._journal.close()  # other programs need the watches
            self._journal = None
        return None

    def _visit_path(self, path: str) -> bool:
        """True if it takes a scan."""
        folder, name = _split(path)
        return folder not in self._folders or self._visit(folder, name) is not None

    def _scan(self, folder: str) -> list[tuple[str, Entry]]:
        """Visits the files of a folder, and returns the folders in it."""
        if self.only_guarded and self._since is None:
            self._check_time()  # hardly a file is read, so nothing else would
        if self._journal:
            self._journal.watch(folder)
        try:
            names = set(os.listdir(self.root + folder))
        except OSError:
            return []
        self.git.note(folder, has_git=".git" in names and folder not in self._ignored_folders)
        for name in self._folders[folder].keys() - names:
            self._drop(folder + name)
        found = ((name, self._visit(folder, name)) for name in sorted(names))
        return [(f"{folder}{name}/", it) for name, it in found if it and f"{folder}{name}/" not in self._own]

    def _visit(self, folder: str, name: str) -> Entry | None:
        """Brings a file up to date. A folder is returned instead."""
        path, old = folder + name, self._folders[folder].get(name)
        try:
            status = os.lstat(self.root + path)
        except OSError as error:
            if isinstance(error, FileNotFoundError | NotADirectoryError):
                self._drop(path)
            return None
        mode = status.st_mode
        stamp = hash((mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino))
        is_same = old and old.stamp == stamp and old.settled and not stat.S_ISDIR(mode)
        if old and is_same and (old.place >= 0 or (folder in self._names_only and not self._scope_is_new)):
            return None
        is_file = stat.S_ISREG(mode) or stat.S_ISLNK(mode)
        if old and (stat.S_ISDIR(old.mode) != stat.S_ISDIR(mode) or not (is_file or stat.S_ISDIR(mode))):
            self._drop(path)
            old = None
        if stat.S_ISDIR(mode):
            return Entry(mode, 0, 1, stamp, False, True, NOT_KEPT)
        if (
            is_file
            and name != ".git"
            and (old or not self.only_guarded or self.scope.guards(self.root + path))
        ):
            self._update(folder, name, old, status, stamp)
        return None

    def _update(self, folder: str, name: str, old: Entry | None, status: os.stat_result, stamp: int) -> None:
        path, ignored = folder + name, folder in self._ignored_folders
        ignored = ignored or (
            old.ignored if old and old.kept else self.git.lists(path, afresh=not old) is False
        )
        settled = time.time_ns() - status.st_ctime_ns > _clock_tick(status)
        new = Entry(status.st_mode, status.st_size, status.st_nlink, stamp, ignored, settled, NOT_KEPT)
        if is_wanted := self._is_wanted(folder, path, old, new):
            if self._journal:
                self._journal.watch(path)
            keep = self._keep_large if new.size > LARGE_FILE_BYTES else self._keep_small
            new = keep(path, old, new, status)
        if not (is_wanted and new.kept) and new != old:
            self._store(path, new)
        same = bool(old and old.kept and old.place == new.place)
        if old and old.kept and new.kept:
            changed = not same or old.mode != new.mode
        else:
            changed = not old or old.stamp != stamp
        self._rules_changed |= changed and name == ".gitignore" and (old, self._since) != (None, None)
        if changed and self._since is not None and not self._is_adopted(folder, old, status):
            earlier = min(self._since - (0 if status.st_mtime_ns % 10**9 else 2 * 10**9), status.st_ctime_ns)
            made = sum(path[: at + 1] in self._new_folders for at, it in enumerate(path) if it == "/")
            self._changes.append(Delta(path, old, new, not same and status.st_mtime_ns < earlier, made))

    def _is_wanted(self, folder: str, path: str, old: Entry | None, new: Entry) -> bool:
        is_large, was_kept = new.size > LARGE_FILE_BYTES, bool(old and old.kept)
        if was_kept and not is_large:
            return True
        if (new.ignored or is_large) and self.scope.guards(self.root + path, ignored=new.ignored):
            self._for_rules.add(path)
        elif folder in self._names_only and not was_kept:
            return False
        if not was_kept:
            self._check_time()
        if self.shortfall and not was_kept:
            return False
        return self._has_room_for(path, old if was_kept else None, new)

    def _has_room_for(self, path: str, replaced: Entry | None, new: Entry) -> bool:
        is_large, more = new.size > LARGE_FILE_BYTES, new.size - (replaced.size if replaced else 0)
        if path in self._for_rules or self.only_guarded:
            return self._totals["guarded"] + more <= MAX_DATA_BYTES
        if is_large and not self.takes_large:
            return False
        if new.ignored or is_large:
            has_place = replaced is not None or self._totals["data files"] < MAX_DATA_FILES
            return has_place and self._totals["data"] + more <= MAX_DATA_BYTES
        if self._totals["files"] >= MAX_FILES:
            self._fall_short(f"over {MAX_FILES:,} files are not ignored")
        elif self._totals["bytes"] + more > MAX_TOTAL_BYTES:
            self._fall_short(f"over {MAX_TOTAL_BYTES // 10**6:,} MB of files are not ignored")
        return not self.shortfall

    def _keep_small(self, path: str, old: Entry | None, new: Entry, status: os.stat_result) -> Entry:
        """The entry has the place of `old` if the content is the same, and none if it cannot be kept."""
        try:
            data = read_in_place(self.root + path, status)
        except OSError:
            return new
        if not (old and old.kept and old.size == new.size and self.copies.read(old) == data):
            return self._store(path, new, data)
        new = new._replace(place=old.place)
        return new if new == old else self._store(path, new)

    def _keep_large(self, path: str, old: Entry | None, new: Entry, status: os.stat_result) -> Entry:
        """Likewise. A lack of room costs only this file its cover."""
        began = time.monotonic()
        try:
            new = self.copies.add_large(path, new, self.root + path)
            is_same = old and old.kept and self.copies.is_same(old, new)
        except (NotCoveredError, OSError):
            return new._replace(place=NOT_KEPT)
        finally:
            self._deadline += time.monotonic() - began
        if old and is_same:
            self.copies.superseded.add(new.place)
            return self._store(path, new._replace(place=old.place))
        self._room.size -= 0 if parent_of(path) in self._reserved or old else new.size
        self._remember(path, new)
        return new

    def _is_adopted(self, folder: str, old: Entry | None, status: os.stat_result) -> bool:
        """Whether the file was there before, and is only seen for the first time."""
        newly_guarded = self.only_guarded and self._scope_is_new and not old
        return folder in self._adopted or (newly_guarded and status.st_ctime_ns < (self._since or 0))

    def _check_time(self) -> None:
        if self.interrupted.is_set():
            self._fall_short("the session is closing")
        if time.monotonic() > self._deadline:
            self._fall_short(f"looking through the project takes over {MAX_SECONDS:g} s")

    def _fall_short(self, reason: str) -> None:
        """Before a command this gives up. After one it goes on, so that every kept file is compared."""
        if self._since is None:
            raise NotCoveredError(reason)
        self.shortfall = reason

    def _open(self, found: list[tuple[str, Entry]]) -> list[str]:
        """Decides which of these folders are read. git is asked once for a whole level of the tree."""
        new = (it for it, _ in found if not self.entry(it) and _split(it)[1] not in folders.HISTORIES)
        ignored = self.git.ignored(it for it in new if parent_of(it) not in self._ignored_folders)
        self._totals["promised"] = 0  # the names of the level above have been counted by now
        for folder, entry in found:
            self._update_folder(folder, entry, is_ignored=folder in ignored)
        return [folder for folder, _ in found if folder in self._folders]

    def _update_folder(self, folder: str, new: Entry, *, is_ignored: bool) -> None:
        parent, old = parent_of(folder), self.entry(folder)
        listed = self.git.lists(folder)
        ignored = not listed and (old.ignored if old else is_ignored or parent in self._ignored_folders)
        place = self._place_of(folder, old, listed=bool(listed), ignored=ignored)
        ignored |= place == CACHE or (
            not listed and not (old and old.kept) and folders.is_cache(self.root + folder)
        )
        if place == NOT_KEPT and self._journal:
            self._journal.watch(folder)
        new = new._replace(ignored=ignored, place=place, stamp=new.stamp if place == NOT_KEPT else 0)
        if new != old:
            self._store(folder, new)
        if parent in self._adopted or (old and not old.kept and new.kept):
            self._adopted.add(folder)
        elif not old:
            self._new_folders.add(folder)
        if folder in self._adopted or self._since is None:
            return
        if place == NOT_KEPT and new != old:
            self._changes.append(Delta(folder, old, new))
        elif new.kept and (not old or old.mode != new.mode):
            self._folder_changes.append(Delta(folder, old, new))

    def _place_of(self, folder: str, old: Entry | None, *, listed: bool, ignored: bool) -> int:
        if old and old.kept:
            return old.place if ignored or not old.ignored else ENTERED
        if _split(folder)[1] in folders.HISTORIES:
            return CACHE
        path = self.root + folder[:-1]
        is_cache = not listed and folders.is_cache(self.root + folder)
        if not (is_cache or self.shortfall) and (
            not ignored or (not old and self._is_data_that_fits(folder))
        ):
            return ENTERED
        is_guarded = self.scope.guards(path, is_folder=True, ignored=ignored or is_cache)
        if is_guarded or self.scope.names_something_in(path):
            return NAMES_ONLY if ignored or is_cache else ENTERED
        if is_cache:
            return CACHE
        return NAMES_ONLY if not self.shortfall and self._is_small(folder, old) else NOT_KEPT

    def _is_data_that_fits(self, folder: str) -> bool:
        """Of an ignored folder. Another worktree is not this project's data: someone else works there."""
        parent, path = parent_of(folder), self.root + folder
        if self.only_guarded or parent in self._names_only or os.path.isfile(f"{path}.git"):
            return False
        if not _is_build(folder) and (parent in self._reserved or self._room.reserve(path)):
            self._reserved.add(folder)
        return folder in self._reserved

    def _is_small(self, folder: str, old: Entry | None) -> bool:
        """Whether the names in an ignored folder fit into what is left of their limit."""
        may_match = self.scope.may_match_in(self.root + folder[:-1])
        if old and not (may_match and self._scope_is_new):
            return False
        most = MAX_SEARCHED_NAMES if may_match else MAX_IGNORED_NAMES
        room = max(most - self._totals["names"] - self._totals["promised"], 0)
        with suppress(OSError), os.scandir(self.root + folder) as listing:
            if (count := sum(1 for _ in islice(listing, room))) < room:
                self._totals["promised"] += count
                return True
        return False

    def _drop(self, path: str, modes: tuple[int, ...] = ()) -> None:
        if not (old := self.entry(path)):
            return
        if stat.S_ISDIR(old.mode):
            path += "/"
            self.git.note(path, has_git=False)
            for name in list(self._folders.get(path, ())):
                self._drop(path + name, (stat.S_IMODE(old.mode), *modes))
        changes = self._folder_changes if path in self._folders else self._changes
        changes.append(Delta(path, old, None, folder_modes=modes))
        self.copies.add(path, None)
        self._remember(path, None)

    def _store(self, path: str, entry: Entry, data: bytes | None = None) -> Entry:
        try:
            entry = self.copies.add(path, entry, data) or entry
        except (NotCoveredError, OSError) as error:
            self._fall_short(str(error))
            self.copies.add(path, entry)
        self._remember(path, entry)
        return entry

    def _remember(self, path: str, entry: Entry | None) -> None:
        folder, name = _split(path)
        if old := self._folders[folder].pop(name, None):
            self._count(path, old, -1)
            self.links.discard(path)
            self._linked.discard(path)
            self._ignored_folders.discard(path)
            self._names_only.discard(path)
            self.unkept.discard(path)
            if old.kept and old.size > LARGE_FILE_BYTES:
                self.copies.superseded.add(old.place)
        if entry:
            self._folders[folder][name] = entry
            self._count(path, entry, 1)
            if entry.size > LARGE_FILE_BYTES:
                self.copies.superseded.discard(entry.place)
            if stat.S_ISLNK(entry.mode):
                self.links.add(path)
            if entry.links > 1 and entry.kept:
                self._linked.add(path)
            if folder not in self._names_only and self._is_unkept(path, entry):
                self.unkept.add(path)
        if entry and entry.kept and path[-1] == "/":
            self._folders.setdefault(path, {})
            self._ignored_folders.update([path] if entry.ignored else [])
            self._names_only.update([path] if entry.ignored and entry.place == NAMES_ONLY else [])
        else:
            self._folders.pop(path, None)

    def _is_unkept(self, path: str, entry: Entry) -> bool:
        if path[-1] != "/":
            return not entry.kept
        if entry.place == ENTERED or (entry.ignored and _is_build(path)):
            return False
        if (name := _split(path)[1]) in folders.HISTORIES:
            return name != ".git"  # which the sandbox guards in its own way
        return entry.place != CACHE and not folders.is_cache(self.root + path)

    def _count(self, path: str, entry: Entry, sign: int) -> None:
        is_folder = stat.S_ISDIR(entry.mode)
        if is_folder or not entry.kept:
            if entry.ignored:
                self._totals["names"] += sign * (not is_folder or entry.place != ENTERED)
            else:
                self._totals["files"] += sign * (not is_folder)
        elif path in self._for_rules or self.only_guarded:
            self._totals["guarded"] += sign * max(entry.size, folders.BLOCK_BYTES)
        elif entry.ignored or entry.size > LARGE_FILE_BYTES:
            self._totals["data"] += sign * max(entry.size, folders.BLOCK_BYTES)
            self._totals["data files"] += sign
        else:
            self._totals["files"] += sign
            self._totals["bytes"] += sign * entry.size

    def entry(self, path: str) -> Entry | None:
        folder, name = _split(path)
        return self._folders.get(folder, {}).get(name)


def _is_build(folder: str) -> bool:
    return folders.is_in_build(f"{_split(folder)[1]}/")


def _split(path: str) -> tuple[str, str]:
    folder = parent_of(path)
    return folder, path[len(folder) :].removesuffix("/")


def _clock_tick(status: os.stat_result) -> int:
    """In nanoseconds. A file system that keeps only whole seconds may keep only every second one."""
    return 50_000_000 if status.st_ctime_ns % 10**9 else 2 * 10**9
