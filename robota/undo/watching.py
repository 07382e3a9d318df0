"""Finding out what a command changed, by looking at the project just before and just after."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from robota.execution.changes import copies, tree, writers
from robota.execution.changes.contents import Contents, content_id
from robota.execution.changes.copies import NotCoveredError
from robota.execution.changes.repositories import is_ignored
from robota.execution.changes.tree import Change, Tree
from robota.shell.lines import Line
from robota.system.paths import COPY_NAME, data_dir, real
from robota.undo.checkpoint import Checkpoint, Findings, may_hold
from robota.undo.origins import Origins

MAX_STORED_BYTES = 1_000_000_000
_ANNOUNCED_EARLY_NS = 500_000_000  # another robota announces a write a moment before it makes it
_MOVED_IN = "it is dated before the command, so it may have been moved here and exist nowhere else"
_IGNORED = "ignored folders and large ignored files are not covered"
_KILLED = "robota ended during a command"
_FOUND_LATE = "it was written unnoticed, as through a memory map, and perhaps not by a command"
_BUILD_FOLDERS = {"dist", "build", "out", "target", "coverage", "htmlcov", "_build", "obj"}


@dataclass(frozen=True, slots=True)
class Mark:
    """The start of a command. With the copy, it is all that is needed to see later what changed."""

    root: str
    size: int  # of the copy
    time: int  # by the clock that stamps files
    system_time: int


class Watcher:
    def __init__(self, contents: Contents, root: Path, cwd: Path, notice: Callable[[str], None]) -> None:
        self._contents, self._root, self._cwd, self._notice = contents, real(root), real(cwd), notice
        self._copy = contents.directory.with_name(COPY_NAME)
        self._tree: Tree | None = None
        self._origins = Origins()
        self._unchecked: Mark | None = None  # of the last command, if no scan followed it
        self._failure, self._failures, self._retry_at = "", 0, 0.0

    def close(self) -> None:
        if self._tree:
            self._tree.close()
            self.free_copy()
        self._tree = self._unchecked = None

    def free_copy(self) -> None:
        with suppress(OSError):
            self._copy.unlink()

    def start(self, lines: Sequence[Line | None], *, thorough: bool, look: bool = True) -> Mark | None:
        """Call this just before a command. `look=False` goes on from where `finish` has just left off."""
        self._origins.begin(lines)
        if (began := time.monotonic()) < self._retry_at:
            return None
        try:
            if self._contents.size() > MAX_STORED_BYTES:
                raise NotCoveredError(f"this session has over {MAX_STORED_BYTES // 10**6} MB of undo data")
            if self._tree and (self._tree.shortfall or self._tree.copies.size > 2 * tree.MAX_TOTAL_BYTES):
                self.close()
            if look or not self._tree:
                self._tree = self._tree or self._new_tree()
                self._tree.git_moves()
                self._tree.look(None, thorough=thorough)
            mark = Mark(self._tree.root, *self._tree.copies.mark(), time.time_ns())
        except (NotCoveredError, OSError) as error:
            self.close()
            self._failure = f"Undo covers Write and Edit here, but not what commands change: {error}."
            # The cause may pass, so it is tried again: at once, and then ever more rarely.
            self._retry_at = began + 8 ** min(self._failures, 4) * (time.monotonic() - began)
            self._failures += 1
            self._notice(self._failure)
            return None
        self._failures = 0
        return mark

    def finish(self, mark: Mark | None, *, thorough: bool = False) -> Findings:
        if not (mark and self._tree):
            return Findings(gaps=(self._failure,), lost="files that undo could not watch")
        try:
            moves = self._tree.git_moves()
            changes = self._tree.look(mark.time, thorough=thorough or self._tree.scan_is_cheap())
            self._unchecked = None if self._tree.scanned else mark
            found = _Assessment(self._tree, self._contents, self._origins, mark, self._notice).of(changes)
        except (NotCoveredError, OSError) as error:
            self.close()
            self._notice(gap := f"What a command changed cannot be undone: {error}.")
            return Findings(gaps=(gap,), lost="files that undo could not watch")
        if not moves:
            return found
        moved = (
            f"git's state moved ({', '.join(moves)}) and will not move back. Work that came from a stash or "
            "a branch leaves the files, and /redo brings it back."
        )
        return replace(found, gaps=(*found.gaps, moved))

    @property
    def is_behind(self) -> bool:
        return self._unchecked is not None

    def scan_is_cheap(self) -> bool:
        return self._tree is not None and self._tree.scan_is_cheap()

    def catch_up(self) -> Findings:
        """What the journal missed since the last scan. Call it between commands."""
        last = self._unchecked
        self.start([None], thorough=False)  # takes in what is reported by now, which is the user's
        found = self.finish(last, thorough=True)
        missed = tuple(replace(checkpoint, doubt=_FOUND_LATE) for checkpoint in found.checkpoints)
        return Findings(missed, lost=found.lost if self._tree else "")

    def recover(self, mark: Mark | None) -> Findings:
        """What has changed since a command began, during which robota was killed."""
        try:
            if not mark or mark.root != self._watched_root() or self._copy.stat().st_size < mark.size:
                raise FileNotFoundError
            self._tree = self._new_tree(mark.size)
        except (NotCoveredError, OSError):
            self.free_copy()
            gap = f"{_KILLED}, and what that changed cannot be undone here."
            return Findings(gaps=(gap,), lost="files that undo could not watch")
        found = self.finish(mark)
        gap = f"{_KILLED}. All changes until the resume are put down to it. git's state may have moved."
        return replace(found, gaps=(gap, *found.gaps))

    def _new_tree(self, size: int = 0) -> Tree:
        root = self._watched_root()
        own = (os.path.join(real(path), "").removeprefix(root) for path in (self._copy.parent, data_dir()))
        copy = copies.Copies(self._copy, size)
        copies.sweep(self._copy)
        try:
            return Tree(root, copy, own)
        except BaseException:
            copy.close()
            raise

    def _watched_root(self) -> str:
        """A folder that its repository ignores, as one of dotfiles does, is a project of its own."""
        apart = self._root in self._cwd.parents and is_ignored(self._cwd)
        return os.path.join(self._cwd if apart else self._root, "")


@dataclass(slots=True)
class _Assessment:
    """Sorts one command's changes into those that can be undone, those in doubt, and those that cannot."""

    tree: Tree
    contents: Contents
    origins: Origins
    mark: Mark
    notice: Callable[[str], None]

    def of(self, changes: list[Change]) -> Findings:
        saved: list[tuple[Change, Checkpoint]] = []
        missed: list[Change] = []
        shortfall = self.tree.shortfall
        # What was removed comes first, in case the disk fills.
        for change in sorted(changes, key=lambda change: change.new is not None):
            try:
                if all(entry.kept for entry in (change.old, change.new) if entry):
                    saved.append((change, self._save(change)))
                    continue
            except OSError as error:
                shortfall = error.strerror or str(error)
            missed.append(change)
        if any(change.new for change, _ in saved):
            self.origins.keep()
        rebuilt = {_build_folder(it.path) for it in missed if it.new} - {""}
        losses = [it.path for it in missed if self._is_loss(it, rebuilt)]
        losses += self.origins.take_lost(self.tree.root)
        lost = _some(losses)
        removed = lost or _some(change.path for change in missed if not change.new)  # even a cache
        copied = any(
            self.origins.was_copied(os.path.join(self.tree.root, it), just_now=True) for it in losses
        )
        checkpoints = self._without_known_writes(self._with_doubts(saved, removed, copied=copied))
        return Findings(
            tuple(sorted(checkpoints, key=lambda it: it.path)), self._gaps(missed, shortfall), lost
        )

    def _is_loss(self, change: Change, rebuilt: set[str]) -> bool:
        """Whether content may be gone. A build or a growing log loses none, unless someone backed it up."""
        old, new = change.old, change.new
        if not old or (old.place == copies.CACHE and not change.path.endswith(".git/")):
            return False
        shrank = not new or new.size < old.size or change.path.endswith("/")
        backed_up = self.origins.was_copied(self.tree.root + change.path)
        return backed_up or (shrank and _build_folder(change.path) not in rebuilt)

    def _save(self, change: Change) -> Checkpoint:
        old, new = change.old, change.new
        return Checkpoint(
            self.tree.root + change.path,
            self.contents.put(self.tree.copies.read(old)) if old else None,
            self.contents.put(self.tree.copies.read(new)) if new else None,
            by_command=True,
            before_mode=old.mode if old else None,
            after_mode=new.mode if new else None,
            new_directories=change.new_folders,
            hard_linked=old is not None and old.links > 1,
            directory_modes=change.folder_modes,
        )

    def _with_doubts(
        self, saved: list[tuple[Change, Checkpoint]], lost: str, *, copied: bool
    ) -> Iterable[Checkpoint]:
        """`copied` says that the command read what is `lost`, so that any file may have received it."""
        known = {content_id(b""), *(checkpoint.before for _, checkpoint in saved)}
        if sizes := {
            it.new.size for it, point in saved if it.new and it.backdated and point.after not in known
        }:
            # `cp -p` backdates too, but its original is still there.
            changed = {change.path for change, _ in saved}
            known |= {
                content_id(self.tree.copies.read(entry))
                for path, entry in self.tree.entries()
                if entry.size in sizes and entry.size and entry.kept and path not in changed
            }
        for change, checkpoint in saved:
            if change.new and checkpoint.after not in known:
                if change.backdated and not self.origins.only_copies:
                    checkpoint = replace(checkpoint, doubt=_MOVED_IN)
                # An archive has no diff for the user to judge by.
                elif copied or (lost and b"\0" in self.tree.copies.read(change.new)):
                    checkpoint = replace(checkpoint, doubt=may_hold(lost))
            yield checkpoint

    def _without_known_writes(self, checkpoints: Iterable[Checkpoint]) -> Iterable[Checkpoint]:
        """Leaves out what a robota wrote meanwhile. If it was this one, that has its own checkpoint."""
        start, me = self.mark.system_time, str(self.contents.directory)
        known = writers.writes_since(start - _ANNOUNCED_EARLY_NS)
        for checkpoint in checkpoints:
            writes, content = known.get(checkpoint.path, ()), checkpoint.before
            for write in writes:
                content = write.after if write.before == content and write.time >= start else content
            if content == checkpoint.after != checkpoint.before:
                continue
            # One that was announced just before the command may have been made during it.
            shared = any(
                it.writer != me and (it.time >= start or (it.before, it.after) == (content, checkpoint.after))
                for it in writes
            )
            yield replace(checkpoint, doubt="another robota wrote to it too") if shared else checkpoint

    def _gaps(self, missed: list[Change], shortfall: str) -> tuple[str, ...]:
        ignored = [it for it in missed if any(entry and entry.ignored for entry in (it.old, it.new))]
        others = _some({it.path for it in missed} - {it.path for it in ignored})
        gaps = []
        if others:
            gaps.append(
                f"Undo covers only a part of what a command changed, and not {others}: {shortfall}."
                if shortfall
                else f"The change to {others} cannot be undone: "
                f"a file is over {tree.MAX_FILE_BYTES // 10**6} MB, or unreadable."
            )
            self.notice(gaps[0])
        for what, gone in (("removal of", True), ("change to", False)):
            if names := _some(it.path for it in ignored if (it.new is None) == gone):
                gaps.append(f"The {what} {names} cannot be undone: {_IGNORED}.")
        return tuple(gaps)


def _build_folder(path: str) -> str:
    """The folder for a build's output that holds this path, if any."""
    names = path.split("/")[:-1]
    return next(("/".join(names[: at + 1]) for at, name in enumerate(names) if name in _BUILD_FOLDERS), "")


def _some(paths: Iterable[str]) -> str:
    names: Sequence[str] = sorted(paths, key=lambda path: (path.count("/", 0, -1), path))
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")
