"""One repository after a call: which of its changes git brought from other people's commits."""

from collections.abc import Callable, Collection, Iterator
from functools import cached_property

from robota.execution.changes.changeset import ChangeSet, Delta, GitMove
from robota.execution.changes.contents import MAX_CONTENT_BYTES
from robota.execution.changes.git_state import GitState
from robota.execution.changes.plumbing import Blob, Repository, Version
from robota.execution.guard.authorship import Authorship
from robota.execution.guard.history import CleanHistory, clean_history, clean_stashes
from robota.execution.scope import Scope


class Checkout:
    """Every method may raise OSError."""

    def __init__(
        self,
        move: GitMove,
        changes: ChangeSet,
        scope: Scope,
        discarded: Collection[str],
        was_touched: Callable[[str], bool],
    ) -> None:
        """`was_touched` says whether the call changed a working file."""
        self.repository = Repository(move.folder)
        self.before, self.after = move.before or GitState.empty(), move.after or GitState.empty()
        self._folder, self._changes, self._scope = move.folder, changes, scope
        self._discarded, self._was_touched = discarded, was_touched

    @cached_property
    def history(self) -> CleanHistory:
        repository, before, after = self.repository, self.before, self.after
        authorship = Authorship(repository, before, after, self._changes, self._discarded)
        history = clean_history(repository, before, after, authorship, self._may_record)
        if before != GitState.empty():
            clean_stashes(repository, before, after, history, lambda path: not self._scope.objection(path))
        self._add_conflicts(history)
        was_busy = before.incoming or before.is_rebasing
        if history.combined and before.head and not was_busy and not history.pushed:
            history.roll_back(before, after)
        return history

    def _add_conflicts(self, history: CleanHistory) -> None:
        """The guarded paths that both sides changed, in a merge or a rebase that has stopped half-way."""
        old, new = self._index
        history.conflicted = {path for path, blob in new.items() if not blob and self._scope.objection(path)}
        for path, blob in new.items() if self.after.incoming else ():
            if blob and not self._may_record(path, blob):
                sides = self._versions(path, [self.after.head, *self.after.incoming])
                history.conflicted.update([path] if len(sides) > 1 and blob not in sides else [])
        history.conflicted -= {path for path, blob in old.items() if not blob}
        history.combined |= history.conflicted

    @cached_property
    def _index(self) -> tuple[dict[str, Version], dict[str, Version]]:
        """The entries that the call took out of the index, and those that it put in. None is a conflict."""
        if self.before.staged == self.after.staged:
            return {}, {}
        old, new = (set(state.staged.split("\0")) - {""} for state in (self.before, self.after))
        return self._entries(old - new), self._entries(new - old)

    def _entries(self, rows: set[str]) -> dict[str, Version]:
        split = (row.split("\t", 1) for row in rows)
        return {self._folder + name: Blob(*it.split()[:2]) if it[-1] == "0" else None for it, name in split}

    def _may_record(self, path: str, version: Version) -> bool:
        """Where only an approval is lacking, a file that the call did not touch is the user's own work."""
        if not (objection := self._scope.objection(path)):
            return True
        if self._was_touched(path):
            return False
        if objection.is_denial:  # unless the user resolved a conflict in it, and left the commit to the agent
            row = version and f"{version.mode} {version.id} 0\t{path.removeprefix(self._folder)}"
            return bool(self.before.incoming and row in self.before.staged.split("\0"))
        return self.repository.file_holds(path, version)

    def brought(self, delta: Delta) -> bool:
        """Whether git replaced one commit's version of the file with another's, as in a switch or a merge."""
        path, repository, before = self._changes.root + delta.path, self.repository, self.before
        if path in self.history.pushed:
            return False
        old = self._versions(path, [before.head, *before.incoming])
        new = self._versions(path, [self.history.head, *self._incoming]) | self._in_stashes(path)
        if len(old | new) == 1 or not any(repository.file_holds(path, version) for version in new):
            return False
        if not delta.old:
            return None in old
        if not delta.old.kept or delta.old.size > MAX_CONTENT_BYTES:  # git refuses to replace unsaved work
            return True
        data, mode = self._changes.read(delta.old), delta.old.mode
        return any(repository.content_is(path, data, mode, version) for version in old)

    @cached_property
    def _incoming(self) -> list[str]:
        rejected = {*self._discarded, *self.history.discarded}
        return (
            []
            if self.history.returns_to
            else [commit for commit in self.after.incoming if commit not in rejected]
        )

    def _versions(self, path: str, commits: list[str]) -> set[Version]:
        return {self.repository.tree(commit).get(path) for commit in commits}

    def _in_stashes(self, path: str) -> set[Version]:
        """What the user's stashes did to the file. The agent's own hold no guarded change."""
        found: set[Version] = set()
        popped = [entry for entry in self.before.stash if entry not in self.after.stash]
        for entry in (*popped, *self.before.stash[:1]):
            base, _, *untracked = self.repository.commit(entry).parents
            diffs = [self.repository.diff(base, entry), *(self.repository.diff("", it) for it in untracked)]
            found.update(diff[path][1] for diff in diffs if path in diff)
        return found

    def rolled_back(self) -> dict[str, Version]:
        """What a merge or a rebase that is taken back had changed, with its entries from before."""
        old, new = self._index
        return {path: old.get(path) for path in {*old, *new}} if self.history.returns_to else {}

    def wrongly_staged(self) -> Iterator[tuple[str, Version]]:
        """Each guarded path whose entry in the index the call changed, with the entry that belongs there."""
        old, new = self._index
        for path in sorted({*old, *new}):
            staged = new.get(path)
            if (path in new and not staged) or self._may_record(path, staged):
                continue
            committed = self.repository.tree(self.history.head).get(path)
            if staged not in {committed, *self._versions(path, self._incoming), *self._in_stashes(path)}:
                is_same = committed == self.repository.tree(self.before.head).get(path)
                was_in_conflict = path in old and not old[path]
                yield path, old.get(path) if is_same and not was_in_conflict else committed
