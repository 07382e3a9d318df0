"""The call's commits and stashes as they would be without their changes to guarded paths.

This only writes new objects. No ref moves until the changes are put back.
"""

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from robota.execution.changes.git_state import BRANCHES, GitState
from robota.execution.changes.plumbing import Commit, Repository, Version
from robota.execution.guard.authorship import Authorship
from robota.system.git import GitError

MayRecord = Callable[[str, Version], bool]  # whether a commit may change this path to that version


@dataclass(slots=True)
class Rewriter:
    """Makes clean copies of commits. Give it parents before their children."""

    repository: Repository
    may_record: MayRecord
    copies: dict[str, str] = field(default_factory=dict)  # by the original's id
    offences: dict[str, list[str]] = field(default_factory=dict)  # the paths, by commit
    combined: set[str] = field(default_factory=set)  # paths in which git merged two sides' changes
    dropped: int = 0
    _forced: dict[str, dict[str, Version]] = field(default_factory=dict)  # where a copy's tree differs

    def clean(
        self, commit: Commit, originals: Callable[[Commit, list[str]], list[Commit]] | None = None
    ) -> None:
        """`originals` finds the commits of others, touching these paths, that this one may be repeating."""
        parents = commit.parents or ("",)
        diffs = [self.repository.diff(parent, commit.id) for parent in parents]
        forced = {
            path: version
            for parent, diff in zip(parents, diffs, strict=True)
            for path, version in self._forced.get(parent, {}).items()
            if path not in diff
        }
        # A merge that takes a path from one of its parents changes nothing there itself.
        changed = (path for path in diffs[0] if all(path in diff for diff in diffs))
        suspects = [path for path in changed if not self.may_record(path, diffs[0][path][1])]
        sources = originals(commit, suspects) if originals and suspects else []
        for path in suspects:
            old, new = diffs[0][path]
            by_others = [(each, pair) for each in sources if (pair := self._change(each, path))]
            if all(pair[1] != new for _, pair in by_others):
                self.offences.setdefault(commit.id, []).append(path)
                if any(diff[path][0] != old for diff in diffs):
                    self.combined.add(path)
                old = self._forced.get(parents[0], {}).get(path, old)
                repeated = [pair for each, pair in by_others if each.authorship == commit.authorship]
                forced[path] = self._version_to_keep(path, old, repeated)
        self._copy(commit, forced)

    def _change(self, commit: Commit, path: str) -> tuple[Version, Version] | None:
        return self.repository.diff(next(iter(commit.parents), ""), commit.id).get(path)

    def _version_to_keep(self, path: str, old: Version, repeated: list[tuple[Version, Version]]) -> Version:
        """An amended or rebased commit keeps what its original did to the path."""
        for before, after in repeated:
            if before == old:
                return after
        if repeated:
            self.combined.add(path)
        return old

    def _copy(self, commit: Commit, forced: dict[str, Version]) -> None:
        parents = tuple(self.copies.get(parent, parent) for parent in commit.parents)
        if forced or parents != commit.parents:
            self._forced[commit.id] = forced
            self.copies[commit.id] = self.repository.copy_of(commit, parents, forced)

    def drop_if_empty(self, commit: Commit) -> None:
        if commit.id in self.offences and len(commit.parents) == 1:
            copy = self.repository.commit(self.copies[commit.id])
            if not self.repository.diff(copy.parents[0], copy.id):
                self.copies[commit.id] = copy.parents[0]
                self.dropped += 1


@dataclass(slots=True)
class CleanHistory:
    """Where the refs belong."""

    head: str
    refs: dict[str, tuple[str, str]] = field(default_factory=dict)  # name, or HEAD, to its id now and then
    stashes: dict[str, str] = field(default_factory=dict)  # each new entry, to its clean copy
    committed: set[str] = field(default_factory=set)  # guarded paths
    stashed: set[str] = field(default_factory=set)
    pushed: set[str] = field(default_factory=set)  # committed in history that others may have by now
    combined: set[str] = field(default_factory=set)  # changed by both sides of a merge or a rebase
    conflicted: set[str] = field(default_factory=set)  # those of them that are in no commit yet
    tags: dict[str, str] = field(
        default_factory=dict
    )  # each new one on a commit that is replaced, to its copy
    dropped: int = 0  # how many commits changed nothing else
    returns_to: str = ""  # the branch or commit that HEAD was at, if a merge or a rebase is taken back whole
    discarded: set[str] = field(default_factory=set)  # the call's commits that do not stay on a branch

    def roll_back(self, before: GitState, after: GitState) -> None:
        """Leaving one side's change out of a merge would lose it for good, so all of the merge goes."""
        self.head, self.returns_to, self.tags, self.dropped = before.head, before.branch or before.head, {}, 0
        moved = {name: pair for name, pair in self.refs.items() if name != "HEAD"}
        self.refs = {name: (now, before.refs.get(name, then)) for name, (now, then) in moved.items()}
        if before.branch and after.refs.get(before.branch) != before.head:
            self.refs[before.branch] = after.refs.get(before.branch, ""), before.head


def clean_history(
    repository: Repository, before: GitState, after: GitState, authorship: Authorship, may_record: MayRecord
) -> CleanHistory:
    moved = _moved_tips(before, after)
    own = authorship.own(moved.values()) if moved else []
    rewriter, history = Rewriter(repository, may_record), CleanHistory(after.head)
    originals = _Originals(repository, before, after, authorship, set(own), moved)
    for id in own:
        rewriter.clean(repository.commit(id), originals)
        rewriter.drop_if_empty(repository.commit(id))
    history.committed = {path for paths in rewriter.offences.values() for path in paths}
    history.combined = rewriter.combined
    history.discarded = authorship.left_behind | rewriter.copies.keys()
    if pushed := authorship.pushed(rewriter.offences):
        # A branch that differed from its upstream would invite a forced push.
        history.pushed = {path for commit in pushed for path in rewriter.offences[commit]}
        moved = {
            name: tip
            for name, tip in moved.items()
            if pushed.isdisjoint(repository.commits([tip], authorship.accepted))
        }
    history.refs = {
        name: (tip, rewriter.copies[tip]) for name, tip in moved.items() if tip in rewriter.copies
    }
    history.head = history.refs.get(after.branch or "HEAD", ("", after.head))[1]
    if history.refs:
        history.dropped = rewriter.dropped
        history.tags = _moved_tags(repository, before, after, rewriter.copies)
    return history


def clean_stashes(
    repository: Repository,
    before: GitState,
    after: GitState,
    history: CleanHistory,
    is_free: Callable[[str], bool],
) -> None:
    """A guarded file stays in the tree, so a stash that also held it could never be popped."""
    rewriter = Rewriter(repository, lambda path, version: is_free(path))
    for id in after.stash:
        if id not in before.stash and not _was_stashed_elsewhere(entry := repository.commit(id), after):
            for part in entry.parents[1:]:  # the index, and perhaps the untracked files
                rewriter.clean(repository.commit(part))
            changed = repository.diff(entry.parents[0], id)
            forced = {path: old for path, (old, _) in changed.items() if not is_free(path)}
            parents = tuple(rewriter.copies.get(parent, parent) for parent in entry.parents)
            if forced or parents != entry.parents:
                history.stashes[id] = repository.copy_of(entry, parents, forced)
                history.stashed.update(forced)
    history.stashed.update(path for paths in rewriter.offences.values() for path in paths)


def _was_stashed_elsewhere(entry: Commit, state: GitState) -> bool:
    """Worktrees share the stash, and only an entry's message says on which branch it was made."""
    named = re.match(r"(?:WIP on|On) (\S+):", entry.message)
    return bool(named and BRANCHES + named[1] in state.elsewhere)


def _moved_tips(before: GitState, after: GitState) -> dict[str, str]:
    """A branch that another worktree has checked out is moved by whoever works there."""
    branches = {name: tip for name, tip in after.refs.items() if name.startswith(BRANCHES)}
    moved = {name: tip for name, tip in branches.items() if tip != before.refs.get(name)}
    if after.head not in ("", before.head) and not after.branch:
        moved["HEAD"] = after.head
    return {name: tip for name, tip in moved.items() if name not in after.elsewhere}


def _moved_tags(
    repository: Repository, before: GitState, after: GitState, copies: Mapping[str, str]
) -> dict[str, str]:
    """As after `git commit && git tag`. Pushing the tag would publish the original."""
    new = (
        name
        for name, id in after.refs.items()
        if not name.startswith(BRANCHES) and id != before.refs.get(name)
    )
    tagged = ((name, repository.run("rev-parse", f"{name}^{{}}").strip()) for name in new)
    return {
        name: repository.tag_on(after.refs[name], old, copies[old]) for name, old in tagged if old in copies
    }


@dataclass(frozen=True, slots=True)
class _Originals:
    """A rebase, an amendment or a squash makes new commits of changes that someone else had committed."""

    repository: Repository
    before: GitState
    after: GitState
    authorship: Authorship
    own: Collection[str]
    moved: Mapping[str, str]

    def __call__(self, commit: Commit, paths: list[str]) -> list[Commit]:
        repository, known = self.repository, (*self.authorship.accepted, *self.authorship.foreign)
        narrowed = paths if len(paths) <= 1_000 else ()  # a command line has a limit
        old_tips = [self.before.refs.get(name, "") for name in self.moved]
        old_tips += [] if self.before.branch else [self.before.head]
        replaced = set(repository.commits(old_tips, [commit.id], narrowed))
        with suppress(GitError):  # what `git reset` took off the branch in an earlier call
            left_behind = repository.run("rev-parse", "--verify", "--quiet", "ORIG_HEAD").split()
            replaced.update(repository.commits(left_behind, [commit.id, *self.after.refs.values()], narrowed))
        others = (each for each in repository.commits(known, [commit.id], narrowed) if self._is_foreign(each))
        commits = map(repository.commit, others)
        return [each for each in commits if each.id in replaced or self._repeats(commit, each)]

    def _repeats(self, commit: Commit, original: Commit) -> bool:
        """In the midst of a rebase, the message may have been reworded."""
        has_its_subject = commit.message.partition("\n")[0] == original.message.partition("\n")[0]
        is_rebasing = self.before.is_rebasing or self.after.is_rebasing
        return commit.authorship == original.authorship and (has_its_subject or is_rebasing)

    def _is_foreign(self, commit: str) -> bool:
        return commit not in self.own and not self.authorship.was_discarded(commit)
