"""Carrying out a plan, in an order that keeps every content on disk for as long as possible."""

import os
import stat
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from itertools import groupby
from pathlib import Path

from robota.execution.changes.contents import Contents, State, missing_parents
from robota.system.atomic import Content, remove_drafts, replace_name, write_atomically
from robota.system.locks import try_lock
from robota.undo import companions, git_restoring
from robota.undo.checkpoint import Checkpoint
from robota.undo.planning import (
    LOST,
    LeftAloneError,
    Restore,
    Skipped,
    Sources,
    Step,
    belongs_with,
    fold,
    is_listed,
    look,
    reason,
)

LOCK_SECONDS = 10.0  # to wait for other robotas, over all the files of one undo
_PAUSE_SECONDS = 0.005


def intended(step: Step) -> Checkpoint:
    """The change that the step will make."""
    current, target, links = step.current, step.target, 1
    if current.content:
        with suppress(OSError):
            links = step.path.lstat().st_nlink
    return Checkpoint(
        str(step.path),
        current.content,
        target.content,
        step.by_command,
        current.mode,
        target.mode,
        0 if current.content else _new_parents(step.path),
        links > 1,
        named=not step.may_be_yours,
        company=companions.company_on_disk(str(step.path)),
    )


def _new_parents(path: Path) -> int:
    if os.path.lexists(path):  # under another spelling, perhaps of a folder, which is about to go
        return sum(not is_listed(parent) for parent in path.parents)
    return missing_parents(path)


def apply(restore: Restore, contents: Contents, root: Path, unsaved: Sequence[Skipped] = ()) -> list[Skipped]:
    """Returns the steps that failed. `unsaved` are moves of git that could not be reversed, and so fail."""
    failed = [*unsaved, *_move_repositories(restore.steps, {item.path for item in unsaved})]
    stuck = {item.path for item in failed}
    with_git = {path for step in restore.steps if step.git and step.path in stuck for path in step.git.files}
    steps = [step for step in restore.steps if not step.git]
    causes = _unready(steps) | {it.group: "git's state did not move" for it in steps if it.path in with_git}
    stranded, patience = Sources(()), LOCK_SECONDS
    for stage in _in_order(steps):
        for step in stage:
            try:
                if cause := causes.get(step.group) or stranded.doubt(step):
                    raise LeftAloneError(cause)
                with ExitStack() as held:
                    while not try_lock(step.path, root, held):
                        if (patience := patience - _PAUSE_SECONDS) < 0:
                            raise LeftAloneError(
                                "another program, perhaps a suspended robota, keeps it locked"
                            )
                        time.sleep(_PAUSE_SECONDS)
                    _take(step, contents)
            except (LeftAloneError, OSError) as error:
                failed.append(Skipped(step.path, reason(error)))
                stranded.add(step.oldest)
                causes.setdefault(step.group, belongs_with(step.path))
        _remove_new_directories(stage)
    return failed


def _move_repositories(steps: Sequence[Step], left: set[Path]) -> Iterable[Skipped]:
    for step in steps:
        if step.git and step.path not in left:
            try:
                git_restoring.move(step.git)
            except OSError as error:
                yield Skipped(step.path, reason(error))


def _unready(steps: Sequence[Step]) -> dict[Path, str]:
    """By group, what has come up since the preview. A group is checked before its first file changes."""
    sizes, causes = Counter(step.group for step in steps), {}
    for step in steps:
        with suppress(LeftAloneError, OSError):
            if sizes[step.group] == 1 or look(step.path)[0] == step.current:
                continue
        causes[step.group] = f"{step.path.name} changed after the preview"
    return causes | companions.holders(sizes)


def _remove_new_directories(steps: Sequence[Step]) -> None:
    made = {
        directory
        for step in steps
        if step.action == "delete"
        for directory in step.path.parents[: step.oldest.new_directories]
    }
    for directory in sorted(made, reverse=True):
        with suppress(OSError):  # it holds something else by now
            if os.path.realpath(directory) == str(directory):
                directory.rmdir()


def clean_up(checkpoints: Iterable[Checkpoint]) -> None:
    """Remove the half-written file that a kill may have left beside one of these."""
    names: dict[Path, list[str]] = {}
    for path in (Path(checkpoint.path) for checkpoint in checkpoints):
        names.setdefault(path.parent, []).append(path.name)
    for directory, found in names.items():
        remove_drafts(directory, found)


def _in_order(steps: Sequence[Step]) -> list[list[Step]]:
    """What was removed comes back before anything is replaced or deleted, unless that is in its way."""
    coming = {step.path for step in steps if step.action == "recreate"}
    above = {
        parent for directory in {path.parent for path in coming} for parent in (directory, *directory.parents)
    }
    spellings = set(map(fold, coming))  # on a disk that ignores case, `B` is in the way of `b`

    def rank(step: Step) -> int:
        if step.action == "delete" and (step.path in above or not coming.isdisjoint(step.path.parents)):
            return 0
        if step.action == "delete" and fold(step.path) in spellings:
            return 0
        return 1 + ("recreate", "restore", "delete").index(step.action)

    return [list(stage) for _, stage in groupby(sorted(steps, key=rank), key=rank)]


def _take(step: Step, contents: Contents) -> None:
    path, target = step.path, step.target
    data = contents.source(target.content) if target.content else None
    if target.content and data is None:
        raise LeftAloneError(LOST)
    current, held = look(path)
    if current != step.current:
        raise LeftAloneError("it changed after the preview")
    if held is not None:
        contents.put(held, sync=True)
    if data is None:
        path.unlink()
    elif held is None:
        _make_way(path, step.oldest.directory_modes)
        _write(path, data, target, sync=False)  # nothing is replaced, and the content is stored too
    elif current.is_link or target.is_link or (path.lstat().st_nlink > 1 and not step.oldest.hard_linked):
        # Replace a symbolic link or a new hard link: writing through it would change another file.
        replace_name(path, data, target.mode or 0o644)
    else:
        _write(path, data, target, sync=True)


def _make_way(path: Path, modes: Sequence[int]) -> None:
    """A directory that comes back is as private as it was, but never read-only, as it has to be filled."""
    if path.is_dir():
        for directory, _, _ in os.walk(path, topdown=False):
            os.rmdir(directory)
    for depth in reversed(range(missing_parents(path))):
        path.parents[depth].mkdir(mode=modes[depth] | 0o700 if depth < len(modes) else 0o777)


def _write(path: Path, data: Content, target: State, *, sync: bool) -> None:
    if target.is_link:
        os.symlink(data, path)
    else:
        write_atomically(
            path, data, mode=None if target.mode is None else stat.S_IMODE(target.mode), sync=sync
        )
