"""One repository after a call: which of its changes git brought from other people's commits."""

from collections.abc import Callable, Collection, Iterator
from functools import cached_property

from robota.execution.changes.changeset import ChangeSet, Delta, GitMove
from robota.execution.changes.git_state import GitState
from robota.execution.guard.authorship import Authorship
from robota.execution.guard.history import CleanHistory, clean_history, clean_stashes
from robota.execution.guard.repository import Blob, Repository, Version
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
        return history

    def _may_record(self, path: str, version: Version) -> bool:
        """Where only an approval is lacking, a file that the call did not touch is the user's own work."""
        if not (objection := self._scope.objection(path)):
            return True
        if objection.is_denial or self._was_touched(path):
            return False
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
        if not delta.old.kept:  # it could not be put back anyway
            return True
        data, mode = self._changes.read(delta.old), delta.old.mode
        return any(repository.content_is(path, data, mode, version) for version in old)

    @cached_property
    def _incoming(self) -> list[str]:
        rejected = {*self._discarded, *self.history.discarded}
        return [commit for commit in self.after.incoming if commit not in rejected]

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
        """What a merge or a rebase that is taken back had changed, with the versions from before it."""
        if not self.history.rolls_back:
            return {}
        return {
            path: old for path, (old, _) in self.repository.diff(self.before.head, self.after.head).items()
        }

    def wrongly_staged(self) -> Iterator[tuple[str, Version]]:
        """Each guarded path whose entry in the index the call changed, with the entry that belongs there."""
        if self.before.staged == self.after.staged:
            return
        old_rows, new_rows = (set(state.staged.split("\0")) - {""} for state in (self.before, self.after))
        old, new = self._entries(old_rows - new_rows), self._entries(new_rows - old_rows)
        unmerged = self._unmerged(new_rows)
        for path in sorted({*old, *new, *self._unmerged(old_rows - new_rows)} - unmerged):
            if self._may_record(path, staged := new.get(path)):
                continue
            committed = self.repository.tree(self.history.head).get(path)
            if staged not in {committed, *self._versions(path, self._incoming), *self._in_stashes(path)}:
                is_same = committed == self.repository.tree(self.before.head).get(path)
                yield path, old.get(path) if is_same and path not in self._unmerged(old_rows) else committed

    def _entries(self, rows: set[str]) -> dict[str, Blob]:
        split = (row.split("\t", 1) for row in rows)
        return {self._folder + name: Blob(*it.split()[:2]) for it, name in split if it.endswith(" 0")}

    def _unmerged(self, rows: set[str]) -> set[str]:
        return {self._folder + name for it, name in (row.split("\t", 1) for row in rows) if it[-1] != "0"}
