"""Judging a ChangeSet by a scope."""

import os
import stat
from collections.abc import Collection, Iterator
from functools import cached_property, partial
from pathlib import Path

from robota.execution.changes import writers
from robota.execution.changes.changeset import ChangeSet, Delta, GitMove
from robota.execution.changes.contents import content_id
from robota.execution.changes.copies import CACHE
from robota.execution.changes.git_state import read_state
from robota.execution.guard.breaches import Breach, GitRepair, How, Inspection, OldState
from robota.execution.guard.checkouts import Checkout
from robota.execution.guard.controls import is_bookkeeping
from robota.execution.scope import Objection, Scope
from robota.system import git

# Merely running the code in a folder, or looking at it, leaves these there.
_LITTER = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store"}


def inspect(changes: ChangeSet, scope: Scope, discarded: Collection[str]) -> Inspection:
    """It blocks, and changes nothing. `discarded` comes from the session's earlier inspections."""
    return _Inspector(changes, scope, discarded).inspect()


class _Inspector:
    def __init__(self, changes: ChangeSet, scope: Scope, discarded: Collection[str]) -> None:
        self._changes, self._scope, self._discarded, self._root = changes, scope, discarded, changes.root
        self._files = {changes.root + delta.path: delta for delta in changes.files}
        self._checkouts: dict[str, Checkout | None] = {}  # by the top of the working tree
        self._found = Inspection()
        self._taken_back: set[str] = set()  # with the merge that changed them

    def inspect(self) -> Inspection:
        for move in self._changes.git:
            self._check_controls(move)
            self._check_repository(move)
        for delta in self._changes.files:
            if delta.path.endswith("/"):
                self._check_unentered(delta)
            else:
                self._check_file(delta)
        for delta in self._changes.folders:
            self._check_folder(delta)
        return self._found

    def _check_file(self, delta: Delta) -> None:
        path = self._root + delta.path
        objection = self._scope.objection(path, ignored=delta.ignored) or self._through_link(path)
        if not objection or path in self._taken_back or self._is_robotas_write(delta):
            return
        if _is_litter(delta):
            self._found.files += [self._old_state(delta)._replace(is_litter=True)]
        elif not self._came_from_git(delta) and not self._is_later_work(path):
            self._found.breaches.append(Breach(path, _how(delta.old, delta.new), objection.cause))
            self._found.files.append(self._old_state(delta))

    def _old_state(self, delta: Delta) -> OldState:
        path, old = self._root + delta.path.removesuffix("/"), delta.old
        if not old or delta.path.endswith("/"):
            return OldState(path, old.mode if old else None)
        return OldState(
            path, old.mode, partial(self._changes.source, old) if old.kept else None, old.links > 1
        )

    def _through_link(self, path: str) -> Objection | None:
        """A denied link holds whatever its target does."""
        targets = self._denied_targets.items()
        return next((each for target, each in targets if f"{path}/".startswith(f"{target}/")), None)

    @cached_property
    def _denied_targets(self) -> dict[str, Objection]:
        links = (self._root + link for link in self._changes.links if self._root + link not in self._files)
        judged = ((link, self._scope.objection(link)) for link in links)
        targets = {os.path.realpath(link): it for link, it in judged if it and it.is_denial}
        return {target: it for target, it in targets.items() if target.startswith(self._root)}

    @cached_property
    def _announced(self) -> dict[str, list[writers.Write]]:
        return writers.writes_during(self._changes.started)

    def _is_robotas_write(self, delta: Delta) -> bool:
        """Write, Edit and undo have passed a gate, in this robota or in another."""
        if not (writes := self._announced.get(self._root + delta.path)):
            return False
        if not all(entry.kept for entry in (delta.old, delta.new) if entry):
            return False
        old, new = (content_id(self._changes.source(it)) if it else None for it in (delta.old, delta.new))
        return old != new and new == writers.after_writes(old, writes, self._changes.started)

    def _is_later_work(self, path: str) -> bool:
        """Whether it was written after a killed robota's commands had ended, and so by someone else."""
        ended = self._changes.ended
        if is_later := ended is not None and os.path.lexists(path) and os.lstat(path).st_ctime_ns > ended:
            name = path.removeprefix(self._root)
            self._found.unchecked.append(f"{name} changed after robota had ended, so it is left as it is.")
        return is_later

    def _came_from_git(self, delta: Delta) -> bool:
        top = git.working_tree(Path(self._root + delta.path).parent)
        try:
            return bool(top and (checkout := self._checkout_at(str(top))) and checkout.brought(delta))
        except OSError:  # then the old content is what the rule allows
            return False

    def _checkout_at(self, top: str) -> Checkout | None:
        """One in an ignored folder is not watched, so it counts as new, as a fresh clone is."""
        if top not in self._checkouts:
            self._checkouts[top] = None
            self._checkouts[top] = self._checkout(GitMove(f"{top}/", None, read_state(Path(top), "")))
        return self._checkouts[top]

    def _checkout(self, move: GitMove) -> Checkout:
        return Checkout(move, self._changes, self._scope, self._discarded, self._files.__contains__)

    def _check_unentered(self, delta: Delta) -> None:
        folder = self._root + delta.path[:-1]
        is_cache = any(entry and entry.place == CACHE for entry in (delta.old, delta.new))
        if not is_cache and self._scope.may_match_in(folder):
            self._found.unchecked.append(
                f"{delta.path} changed, and has too many files to look for denied ones."
            )

    def _check_folder(self, delta: Delta) -> None:
        """One that came or went with its files is judged by those."""
        path, old, new = self._root + delta.path[:-1], delta.old, delta.new
        if not (objection := self._scope.objection(path, is_folder=True, ignored=delta.ignored)):
            return
        modes = [entry.mode for entry in (old, new) if entry]
        if any(mode & stat.S_ISVTX for mode in modes):  # the sandbox's placeholder for an absent folder
            return
        if not (old and new) and (delta.path in self._folders_with_changes or _is_litter(delta)):
            if delta.path in self._folders_to_repair or _is_litter(delta):
                self._found.folders.append(self._old_state(delta))
        elif (old and new) or objection.is_denial:
            self._found.breaches.append(Breach(f"{path}/", _how(old, new), objection.cause))
            self._found.folders.append(self._old_state(delta))

    @cached_property
    def _folders_with_changes(self) -> set[str]:
        return {folder for delta in self._changes.files for folder in _folders_above(delta.path)}

    @cached_property
    def _folders_to_repair(self) -> set[str]:
        names = (each.path.removeprefix(self._root) for each in self._found.files)
        return {folder for name in names for folder in _folders_above(name)}

    def _check_controls(self, move: GitMove) -> None:
        """Nothing has obeyed a new repository's yet, and those of one that is gone would be of no use."""
        if not (move.before and move.after) or move.before.controls == move.after.controls:
            return
        for path in sorted({*move.before.controls, *move.after.controls}):
            old, new = move.before.controls.get(path), move.after.controls.get(path)
            if old == new or not (objection := self._scope.objection(path)):
                continue
            if (objection.is_denial or not is_bookkeeping(path, old, new)) and not self._is_later_work(path):
                self._found.breaches.append(Breach(path, _how(old, new), objection.cause))
                read = partial(os.fsencode, old[1]) if old else None
                self._found.files.append(OldState(path, old[0] if old else None, read))

    def _check_repository(self, move: GitMove) -> None:
        where = move.folder.removeprefix(self._root) or "the project"
        if not move.after:
            if move.folder == self._root and self._scope.objection(f"{move.folder}.git", is_folder=True):
                self._found.unchecked.append("The project's .git is gone, and robota has no copy of it.")
            return
        checkout, failure = self._checkout(move), move.failure
        self._checkouts[checkout.repository.top] = None if failure else checkout
        try:
            if not failure and (move.parts or not move.before):
                self._check_git(checkout)
        except OSError as error:
            failure = str(error)
        if failure:
            self._found.unchecked.append(f"The commits of {where} could not be checked: {failure}.")

    def _check_git(self, checkout: Checkout) -> None:
        history, index = checkout.history, dict(checkout.wrongly_staged())
        self._found.discarded |= history.discarded
        paths: dict[How, Collection[str]] = {
            "committed": history.committed,
            "stashed": history.stashed,
            "merged": history.conflicted,
            "staged": () if history.returns_to else index.keys() - history.committed,
        }
        for how, some in paths.items():
            judged = ((path, self._scope.objection(path)) for path in sorted(some))
            self._found.breaches += [
                Breach(path, how, objection.cause) for path, objection in judged if objection
            ]
        taken_back = checkout.rolled_back()
        self._taken_back.update(taken_back)
        self._found.files += [
            self._old_state(self._files[path]) for path in taken_back if path in self._files
        ]
        if any(paths.values()):
            self._found.git.append(
                GitRepair(checkout.repository, history, checkout.after.stash, index | taken_back)
            )


def _how(old: object, new: object) -> How:
    return "changed" if old and new else "created" if new else "removed"


def _is_litter(delta: Delta) -> bool:
    return not _LITTER.isdisjoint(delta.path.split("/"))


def _folders_above(path: str) -> Iterator[str]:
    return (path[: at + 1] for at, letter in enumerate(path[:-1]) if letter == "/")
