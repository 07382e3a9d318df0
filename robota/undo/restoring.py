"""Carrying out a plan, in an order that keeps every content on disk for as long as possible."""

import os
import stat
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from robota.execution.changes.contents import Contents, State, missing_parents
from robota.system.atomic import remove_drafts, replace_name, write_atomically
from robota.system.locks import try_lock
from robota.undo.checkpoint import Checkpoint
from robota.undo.planning import LOST, LeftAloneError, Restore, Skipped, Sources, Step, look, reason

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
        0 if current.content else missing_parents(step.path),
        links > 1,
    )


def apply(restore: Restore, contents: Contents, root: Path) -> list[Skipped]:
    """Returns the steps that failed."""
    failed: list[Skipped] = []
    stranded, patience = Sources(()), LOCK_SECONDS
    for step in _in_order(restore.steps):
        try:
            if doubt := stranded.doubt(step):
                raise LeftAloneError(doubt)
            with ExitStack() as held:
                while not try_lock(step.path, root, held):
                    if (patience := patience - _PAUSE_SECONDS) < 0:
                        raise LeftAloneError("another program, perhaps a suspended robota, keeps it locked")
                    time.sleep(_PAUSE_SECONDS)
                _take(step, contents)
        except (LeftAloneError, OSError) as error:
            failed.append(Skipped(step.path, reason(error)))
            stranded.add(step.oldest)
    made = {
        directory
        for step in restore.steps
        if step.action == "delete"
        for directory in step.path.parents[: step.oldest.new_directories]
    }
    for directory in sorted(made, reverse=True):
        with suppress(OSError):  # it holds something else by now
            if os.path.realpath(directory) == str(directory):
                directory.rmdir()
    return failed


def clean_up(checkpoints: Iterable[Checkpoint]) -> None:
    """Remove the half-written file that a kill may have left beside one of these."""
    names: dict[Path, list[str]] = {}
    for path in (Path(checkpoint.path) for checkpoint in checkpoints):
        names.setdefault(path.parent, []).append(path.name)
    for directory, found in names.items():
        remove_drafts(directory, found)


def _in_order(steps: Sequence[Step]) -> list[Step]:
    """What was removed comes back before anything is replaced or deleted, unless that is in its way."""
    coming = {step.path for step in steps if step.action == "recreate"}
    above = {
        parent for directory in {path.parent for path in coming} for parent in (directory, *directory.parents)
    }

    def rank(step: Step) -> int:
        if step.action == "delete" and (step.path in above or not coming.isdisjoint(step.path.parents)):
            return 0
        return 1 + ("recreate", "restore", "delete").index(step.action)

    return sorted(steps, key=rank)


def _take(step: Step, contents: Contents) -> None:
    path, target = step.path, step.target
    data = contents.get(target.content) if target.content else None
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


def _write(path: Path, data: bytes, target: State, *, sync: bool) -> None:
    if target.is_link:
        os.symlink(data, path)
    else:
        write_atomically(
            path, data, mode=None if target.mode is None else stat.S_IMODE(target.mode), sync=sync
        )
