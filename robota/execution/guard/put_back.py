"""Putting guarded paths back as they were. Whichever version has to give way is kept."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from robota.core.errors import RobotaError
from robota.execution.changes import writers
from robota.execution.changes.git_state import BRANCHES, STASH
from robota.execution.changes.plumbing import Repository
from robota.execution.guard.breaches import GitRepair, Inspection, OldState
from robota.system.atomic import Content, replace_name, write_atomically
from robota.system.git import GitError

DISPLACED_REFS = "refs/robota/displaced"
_REASON = "robota: put back what a rule guards"
_NO_COPY = "robota has no copy of it, as it was too large, unreadable or one too many"


@dataclass(slots=True)
class Repairs:
    """Mends what inspections find. Its methods block."""

    root: Path
    displaced: Path  # a folder that does not exist yet, for the versions that give way
    failures: dict[str, str] = field(default_factory=dict)  # why not, by path
    kept_refs: list[str] = field(default_factory=list)  # these hold the commits that gave way

    def put_back(self, found: Inspection) -> None:
        for folder in sorted(found.folders):  # the command may have taken our own right to enter it
            if folder.mode is not None:
                with self._noting_failure(f"{folder.path}/"):
                    self._make_folder(Path(folder.path))
                    os.chmod(folder.path, stat.S_IMODE(folder.mode) | stat.S_IRWXU)
        with writers.announcing([Path(each.path) for each in found.files]):
            # Removals first, since a new file may stand where an old folder was.
            for each in sorted(found.files, key=lambda each: each.mode is not None):
                with suppress(OSError, RobotaError) if each.is_litter else self._noting_failure(each.path):
                    self._restore(each)
        for folder in sorted(found.folders, reverse=True):
            with suppress(OSError):  # it holds something that stays, or its failure is noted already
                if folder.mode is None:
                    os.rmdir(folder.path)
                else:
                    os.chmod(folder.path, stat.S_IMODE(folder.mode))
        for repair in found.git:
            self._repair_git(repair)

    def keep_old_versions(self, found: Inspection) -> None:
        """For changes that stay: then it is the earlier versions that give way."""
        guarded = {breach.path for breach in found.breaches}
        for each in found.files:
            if each.path in guarded and each.mode is not None:
                with self._noting_failure(each.path):
                    replace_name(self._place_for(Path(each.path)), _content(each), each.mode)

    @contextmanager
    def _noting_failure(self, *paths: str) -> Iterator[None]:
        try:
            yield
        except (OSError, RobotaError) as error:
            cause = error.strerror.lower() if isinstance(error, OSError) and error.strerror else str(error)
            self.failures |= dict.fromkeys(paths, cause)
        else:
            for path in paths:
                self.failures.pop(path, None)

    def _restore(self, old: OldState) -> None:
        path = Path(old.path)
        if old.mode is None:
            if os.path.lexists(path) and os.path.realpath(path.parent) == str(path.parent):
                if old.is_litter:
                    path.unlink()
                else:
                    self._move_aside(path)
            return
        data = _content(old)
        self._make_folder(path.parent)
        status = path.lstat() if os.path.lexists(path) else None
        # Writing in place keeps the owner, but would also change the file behind a new link.
        is_plain = status and stat.S_ISREG(status.st_mode) and (status.st_nlink == 1 or old.hard_linked)
        if is_plain and stat.S_ISREG(old.mode) and os.access(path, os.R_OK):
            if not old.is_litter:
                shutil.copy2(path, self._place_for(path))
            write_atomically(path, data, mode=stat.S_IMODE(old.mode))
            return
        if status:
            self._move_aside(path)
        replace_name(path, data, old.mode)

    def _make_folder(self, folder: Path) -> None:
        """A file or a link that has taken its place, or that of one above it, gives way."""
        for each in (*reversed(folder.parents), folder):
            if (
                self.root in each.parents
                and (each.is_symlink() or not each.is_dir())
                and os.path.lexists(each)
            ):
                self._move_aside(each)
        folder.mkdir(parents=True, exist_ok=True)

    def _move_aside(self, path: Path) -> None:
        if path.is_symlink() or path.is_file() or path.is_dir():
            shutil.move(path, self._place_for(path))
        else:
            path.unlink()  # a pipe or a socket holds nothing

    def _place_for(self, path: Path) -> Path:
        """Under its own name, unless an earlier version has that already."""
        self.displaced.mkdir(mode=0o700, parents=True, exist_ok=True)
        name = path.relative_to(self.root if path.is_relative_to(self.root) else "/")
        place = self.displaced.joinpath(*("dot-git" if part == ".git" else part for part in name.parts))
        for parent in reversed(place.parents):
            if self.displaced in parent.parents and (parent.is_symlink() or parent.is_file()):
                parent.rename(_unused(parent))
        place.parent.mkdir(parents=True, exist_ok=True)
        return _unused(place)

    def _repair_git(self, repair: GitRepair) -> None:
        repository, history = repair.repository, repair.history
        with self._noting_failure(*history.committed, *history.conflicted):
            for name, (now, then) in history.refs.items():
                self._keep(repair, now)
                repository.run("update-ref", "--no-deref", "-m", _REASON, name, then, now)
            for name, tag in history.tags.items():
                repository.run("update-ref", name, tag)
            if history.returns_to:
                _give_up_operation(repository, history.returns_to)
            elif history.conflicted:
                raise RobotaError("it is in a conflict of a merge or a rebase that began earlier. Abort that")
        if repair.index:
            with self._noting_failure(*(repair.index.keys() - self.failures.keys())):
                repository.stage(repair.index)
        if history.stashes:
            with self._noting_failure(*(history.stashed - self.failures.keys())):
                self._replace_stashes(repair)
        self.failures |= dict.fromkeys(
            history.pushed, "its commit was pushed, so the branch was left as it is"
        )

    def _replace_stashes(self, repair: GitRepair) -> None:
        """The stash is a reflog, which only changes at its top."""
        repository, copies = repair.repository, repair.history.stashes
        if repository.run("rev-list", "--walk-reflogs", STASH, "--").split() != repair.stash:
            raise RobotaError("the stash changed meanwhile")
        newest = repair.stash[: max(map(repair.stash.index, copies)) + 1]
        for entry in newest:
            if entry in copies:
                self._keep(repair, entry)
            repository.run("stash", "drop", "--quiet")
        for entry in reversed(newest):
            subject = repository.commit(entry).message.partition("\n")[0]
            repository.run("stash", "store", "--message", subject, copies.get(entry, entry))

    def _keep(self, repair: GitRepair, commit: str) -> None:
        if commit and (name := f"{DISPLACED_REFS}/{commit[:12]}") not in self.kept_refs:
            repair.repository.run("update-ref", name, commit)
            self.kept_refs.append(name)


def _give_up_operation(repository: Repository, head: str) -> None:
    """`--abort` would write files, through the repository's filters. Those come back from robota's copy."""
    for command in ("rebase", "am", "cherry-pick", "merge"):
        with suppress(GitError):  # it is not the one in progress
            repository.run(command, "--quit")
    repository.run("update-ref", "-d", "REBASE_HEAD")
    if head.startswith(BRANCHES):
        repository.run("symbolic-ref", "-m", _REASON, "HEAD", head)
    else:
        repository.run("update-ref", "--no-deref", "-m", _REASON, "HEAD", head)


def _content(old: OldState) -> Content:
    if not old.read:
        raise RobotaError(_NO_COPY)
    return old.read()


def _unused(path: Path) -> Path:
    number, free = 1, path
    while os.path.lexists(free):
        number += 1
        free = path.with_name(f"{path.name}.{number}")
    return free
