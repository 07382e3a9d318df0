"""Telling the commits that a call made from those that it only fetched, merged or went back to."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from pathlib import Path

from robota.execution.changes.changeset import ChangeSet
from robota.execution.changes.git_state import BRANCHES, GitState
from robota.execution.guard.repository import Repository
from robota.system import git

# How HEAD's reflog begins the entry of a commit that was made there.
_MADE = re.compile(
    r"(commit|revert|am)\b|cherry-pick: (?!fast-forward$)|(merge|pull)\b.*: Merge made"
    r"|.*?\((pick|reword|edit|squash|fixup|continue|merge)\): (?!fast-forward$)"
)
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
        for commit, subject in self._new_entries:  # a later fetch overwrites that file
            if subject.startswith("pull") and subject.endswith("Fast-forward"):
                yield commit
            elif subject.startswith("pull") and "Merge made" in subject:
                yield f"{commit}^2"

    def own(self, tips: Collection[str]) -> list[str]:
        """The call's commits among the history of these, parents first."""
        if not (new := self._repository.commits(tips, self.accepted)):
            return []
        self.left_behind -= set(new)
        unexplained = set(self._repository.commits(tips, (*self.accepted, *self.foreign)))
        made = (each for each in new if each in unexplained or each in self.logged)
        in_time = set(filter(self._was_made_in_time, made))
        return [each for each in new if each in in_time or each in self._discarded]

    def _was_made_in_time(self, commit: str) -> bool:
        """A repository may be copied here with its history, and a user goes on working after a kill."""
        started, ended = self._changes.started, self._changes.ended
        if self._before != GitState.empty() and ended is None:
            return True
        time = self._repository.commit(commit).time
        is_early = self._before == GitState.empty() and time < started / 1e9 - _CLOCK_SECONDS
        return not is_early and (ended is None or time <= ended / 1e9)

    def was_discarded(self, commit: str) -> bool:
        return commit in self._discarded or commit in self.logged

    def pushed(self, commits: Iterable[str]) -> set[str]:
        asked = set(commits)
        return asked - set(self._repository.commits(asked, self._remote)) if asked and self._remote else set()
