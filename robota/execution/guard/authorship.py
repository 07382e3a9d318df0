"""Telling the commits that a call made from those that it only fetched, merged or went back to."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from pathlib import Path

from robota.execution.changes.changeset import ChangeSet
from robota.execution.changes.git_state import BRANCHES, GitState
from robota.execution.changes.plumbing import Repository
from robota.system import git

# How HEAD's reflog begins the entry of a commit that was made there.
_MADE = re.compile(
    r"(commit|revert|am)\b|cherry-pick: (?!fast-forward$)|(merge|pull)\b.*: Merge made"
    r"|.*?\((pick|reword|edit|squash|fixup|continue|merge)\): (?!fast-forward$)"
)
# Likewise in a branch's reflog, for commits that came from another repository.
_FETCHED = "^(fetch|clone|push)|^pull.*: (storing|[Ff]ast-forward)"
_CLOCK_SECONDS = 2


class Authorship:
    def __init__(
        self,
        repository: Repository,
        before: GitState,
        after: GitState,
        changes: ChangeSet,
        discarded: Collection[str],
    ) -> None:
        """`discarded` are commits of earlier calls that were never accepted on a branch."""
        self._repository, self._before, self._after, self._changes = repository, before, after, changes
        self._discarded = discarded
        entries = (entry.split("\t", 2) for entry in set(after.reflog) - set(before.reflog))
        self._new_entries = [(commit, subject) for commit, _, subject in entries]
        self.logged = {commit for commit, subject in self._new_entries if _MADE.match(subject)}
        self.left_behind = set(self.logged)  # those that `own` has not met

    @cached_property
    def accepted(self) -> list[str]:
        """The tips of the history that was on a branch before the call, and so is beyond question."""
        before = self._before
        return [before.head, *(commit for name, commit in before.refs.items() if name.startswith(BRANCHES))]

    @cached_property
    def foreign(self) -> list[str]:
        """The tips of history that is someone else's, unless the reflog says that it was made here."""
        before, after = self._before, self._after
        return [
            *before.refs.values(),
            *before.stash,
            *(entry.partition("\t")[0] for entry in before.reflog),
            *(after.refs[name] for name in after.elsewhere),
            *self._remote,
            *self._pulled(),
        ]

    @cached_property
    def _remote(self) -> list[str]:
        return self._repository.run("rev-parse", "--remotes").split()

    def _pulled(self) -> Iterator[str]:
        fetched = git.read_file(git.directories(Path(self._repository.top)).own / "FETCH_HEAD")
        yield from (row.partition("\t")[0] for row in fetched.splitlines())
        # A later fetch overwrites that file.
        options = ("--walk-reflogs", "--no-show-signature", "--format=%H", "--extended-regexp")
        yield from self._repository.run("log", *options, f"--grep-reflog={_FETCHED}", "--branches").split()
        for commit, subject in self._new_entries:
            if subject.startswith("pull") and "Merge made" in subject:
                yield f"{commit}^2"

    def own(self, tips: Collection[str]) -> list[str]:
        """The call's commits among the history of these, parents first."""
        # A repository that is new here may have been copied, with its history.
        since = self._changes.started // 10**9 - _CLOCK_SECONDS if self._before == GitState.empty() else 0
        if not (new := self._repository.commits(tips, self.accepted, since=since)):
            return []
        self.left_behind -= set(new)
        made = self.logged.intersection(new)
        if len(made) < len(new):
            made.update(self._repository.commits(tips, (*self.accepted, *self.foreign), since=since))
        if (ended := self._changes.ended) is not None:  # the user went on working after the kill
            made = {each for each in made if self._repository.commit(each).time <= ended / 10**9}
        return [each for each in new if each in made or each in self._discarded]

    def was_discarded(self, commit: str) -> bool:
        return commit in self._discarded or commit in self.logged

    def pushed(self, commits: Iterable[str]) -> set[str]:
        asked = set(commits)
        return asked - set(self._repository.commits(asked, self._remote)) if asked and self._remote else set()
