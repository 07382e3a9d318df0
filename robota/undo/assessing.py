"""Sorting what changed into what can be undone, what is in doubt, and what cannot be undone."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from robota.execution.changes import copies, limits, writers
from robota.execution.changes.changeset import ChangeSet, Delta
from robota.execution.changes.contents import Contents, content_id
from robota.undo.checkpoint import Checkpoint, Findings, may_hold
from robota.undo.origins import Origins

_MOVED_IN = "it is dated before the command, so it may have been moved here and exist nowhere else"
_IGNORED = "ignored folders and large ignored files are not covered"
_BUILD_FOLDERS = {"dist", "build", "out", "target", "coverage", "htmlcov", "_build", "obj"}


@dataclass(slots=True)
class Assessment:
    changes: ChangeSet
    contents: Contents
    origins: Origins
    notice: Callable[[str], None]

    def findings(self) -> Findings:
        """It saves the contents that the checkpoints name."""
        saved: list[tuple[Delta, Checkpoint]] = []
        missed: list[Delta] = []
        root, shortfall = self.changes.root, self.changes.shortfall
        # What was removed comes first, in case the disk fills.
        for change in sorted(self.changes.files, key=lambda change: change.new is not None):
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
        losses += self.origins.take_lost(root)
        lost = _some(losses)
        removed = lost or _some(change.path for change in missed if not change.new)  # even a cache
        copied = any(self.origins.was_copied(os.path.join(root, it), just_now=True) for it in losses)
        checkpoints = self._without_known_writes(self._with_doubts(saved, removed, copied=copied))
        gaps = (*self._gaps(missed, shortfall), *self._git_gaps())
        return Findings(tuple(sorted(checkpoints, key=lambda it: it.path)), gaps, lost)

    def _git_gaps(self) -> Iterable[str]:
        moves = [
            f"{part} of {folder}" if folder else part
            for move in self.changes.git
            for folder in [move.folder.removeprefix(self.changes.root)]
            for part in move.parts
        ]
        if moves:
            yield (
                f"git's state moved ({', '.join(moves)}) and will not move back. Work that came from a stash "
                "or a branch leaves the files, and /redo brings it back."
            )

    def _is_loss(self, change: Delta, rebuilt: set[str]) -> bool:
        """Whether content may be gone. A build or a growing log loses none, unless someone backed it up."""
        old, new = change.old, change.new
        if not old or (old.place == copies.CACHE and not change.path.endswith(".git/")):
            return False
        shrank = not new or new.size < old.size or change.path.endswith("/")
        backed_up = self.origins.was_copied(self.changes.root + change.path)
        return backed_up or (shrank and _build_folder(change.path) not in rebuilt)

    def _save(self, change: Delta) -> Checkpoint:
        old, new = change.old, change.new
        return Checkpoint(
            self.changes.root + change.path,
            self.contents.put(self.changes.read(old)) if old else None,
            self.contents.put(self.changes.read(new)) if new else None,
            by_command=True,
            before_mode=old.mode if old else None,
            after_mode=new.mode if new else None,
            new_directories=change.new_folders,
            hard_linked=old is not None and old.links > 1,
            directory_modes=change.folder_modes,
        )

    def _with_doubts(
        self, saved: list[tuple[Delta, Checkpoint]], lost: str, *, copied: bool
    ) -> Iterable[Checkpoint]:
        """`copied` says that the command read what is `lost`, so that any file may have received it."""
        known = {content_id(b""), *(checkpoint.before for _, checkpoint in saved)}
        if sizes := {
            it.new.size for it, point in saved if it.new and it.backdated and point.after not in known
        }:
            # `cp -p` backdates too, but its original is still there.
            changed = {change.path for change, _ in saved}
            known |= {
                content_id(self.changes.read(entry))
                for path, entry in self.changes.everything()
                if entry.size in sizes and entry.size and entry.kept and path not in changed
            }
        for change, checkpoint in saved:
            if change.new and checkpoint.after not in known:
                if change.backdated and not self.origins.only_copies:
                    checkpoint = replace(checkpoint, doubt=_MOVED_IN)
                # An archive has no diff for the user to judge by.
                elif copied or (lost and b"\0" in self.changes.read(change.new)):
                    checkpoint = replace(checkpoint, doubt=may_hold(lost))
            yield checkpoint

    def _without_known_writes(self, checkpoints: Iterable[Checkpoint]) -> Iterable[Checkpoint]:
        """Leaves out what a robota wrote meanwhile. If it was this one, that has its own checkpoint."""
        start, me = self.changes.started, str(self.contents.directory)
        known = writers.writes_during(start)
        for checkpoint in checkpoints:
            writes = known.get(checkpoint.path, ())
            content = writers.after_writes(checkpoint.before, writes, start)
            if content == checkpoint.after != checkpoint.before:
                continue
            # One that was announced just before the command may have been made during it.
            shared = any(
                it.writer != me and (it.time >= start or (it.before, it.after) == (content, checkpoint.after))
                for it in writes
            )
            yield replace(checkpoint, doubt="another robota wrote to it too") if shared else checkpoint

    def _gaps(self, missed: list[Delta], shortfall: str) -> tuple[str, ...]:
        ignored = [it for it in missed if it.ignored]
        others = _some({it.path for it in missed} - {it.path for it in ignored})
        gaps = []
        if others:
            gaps.append(
                f"Undo covers only a part of what a command changed, and not {others}: {shortfall}."
                if shortfall
                else f"The change to {others} cannot be undone: "
                f"a file is over {limits.MAX_FILE_BYTES // 10**6} MB, or unreadable."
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
