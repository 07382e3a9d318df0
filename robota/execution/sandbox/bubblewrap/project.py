"""The mounts within the project: what is protected or hidden, and what a command finds in place of `.git`."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from robota.execution.sandbox import variables
from robota.execution.sandbox.backend import Confinement
from robota.execution.sandbox.bubblewrap import git_quarantine
from robota.execution.sandbox.bubblewrap.layout import Layout, MountKind, children
from robota.execution.sandbox.bubblewrap.mount_placeholders import MountPlaceholders
from robota.execution.sandbox.bubblewrap.repositories import Repository
from robota.execution.sandbox.bubblewrap.run import RunPlan
from robota.system import git
from robota.system.paths import real


class ProjectMounts:
    def __init__(self, own_file: Callable[[bytes], Path], holding: Callable[[bytes], Path]) -> None:
        self._own_file, self._holding = own_file, holding
        self._placeholders = MountPlaceholders()
        self._watch = git_quarantine.Watch()
        self._watched: list[Path] = []
        self._repositories: dict[tuple[Path, git.Directories], Repository] = {}

    def add(
        self,
        plan: RunPlan,
        confinement: Confinement,
        protected: Sequence[Path],
        hidden: Sequence[Path],
        *,
        is_alone: bool,
    ) -> None:
        """Complete the plan. What must happen after the command goes into `plan.cleanup`."""
        self._look_around(plan, is_alone)
        self._serve_git(plan, confinement, self._protect(plan.layout, protected, hidden))

    def sweep(self) -> list[str]:
        return self._watch.sweep(self._watched)

    def close(self) -> None:
        self._placeholders.close()

    def _look_around(self, plan: RunPlan, is_alone: bool) -> None:
        """While another command runs, what is new may be its doing. Otherwise it is the user's."""
        folders = plan.layout.having(MountKind.WRITABLE)
        plan.notices += [] if is_alone else self.sweep()
        if is_alone or not set(folders) <= set(self._watched):
            self._watched = list({*folders, *(() if is_alone else self._watched)})
            self._watch.accept(self._watched)

    def _protect(self, layout: Layout, protected: Sequence[Path], hidden: Sequence[Path]) -> list[Repository]:
        """Returns the repositories in the workspace."""
        marks = {path for path in (*self._watch.known, *protected) if path.name == ".git"}
        repositories = [each for each in map(self._repository, sorted(marks)) if each.own.is_dir()]
        repositories = [each for each in repositories if os.path.lexists(each.own / "HEAD")]
        layout.reveal(path for each in repositories for path in (each.common, each.own))
        sources = [path for each in repositories for path in each.sources_of_programs()]
        for path in dict.fromkeys((*protected, *marks, *sources)):
            linked = (child for child in children(path) if os.path.islink(child) and os.path.exists(child))
            for each in (path, *linked):
                layout.protect(each, self._placeholders)
        included = (real(path) for each in repositories for path in each.included(each.settings))
        self._watch.keep_absent(path for path in included if layout.at(path) is MountKind.WRITABLE)
        layout.mask(hidden)
        return repositories

    def _repository(self, mark: Path) -> Repository:
        key = (real(mark.parent), git.directories(mark.parent))
        if key not in self._repositories:
            self._repositories[key] = Repository(key[0])
        return self._repositories[key]

    def _serve_git(self, plan: RunPlan, confinement: Confinement, repositories: list[Repository]) -> None:
        layout, masked = plan.layout, plan.layout.having(MountKind.MASKED)
        written = {git.working_tree(real(place)) for place in confinement.git_places}
        for each in repositories:
            if layout.at(each.own) is not MountKind.READ_ONLY:
                continue
            each.show_in_index()
            if each.tree in written:
                self._open(plan, each, confinement)
                plan.cleanup.callback(each.show_in_index)
                each.hide_in_index(masked, plan.cleanup)
            elif each.index_without(masked, copy := self._own_file(repr((each.tree, masked)).encode())):
                plan.extra.append((MountKind.READ_ONLY, copy, each.own / "index"))
            unwanted = [path for path in (*masked, *self._placeholders.empty) if each.tree in path.parents]
            exclude = each.common / "info/exclude"
            if unwanted and exclude == real(exclude) and exclude.is_file():
                plan.extra.append((MountKind.READ_ONLY, self._holding(each.exclusions(unwanted)), exclude))

    def _open(self, plan: RunPlan, repository: Repository, confinement: Confinement) -> None:
        placeholders = MountPlaceholders()
        plan.cleanup.callback(placeholders.close)
        repository.open(plan.layout, placeholders, confinement.tracking)
        plan.settings |= variables.for_writing_git(confinement.environment, confinement.writable)
        for directory in {repository.own, repository.common}:
            before = git_quarantine.stored_commands(directory)
            plan.cleanup.callback(_sweep_stored_commands, plan, directory, before)


def _sweep_stored_commands(plan: RunPlan, directory: Path, before: Mapping[Path, set[bytes]]) -> None:
    plan.notices += git_quarantine.sweep_stored_commands(directory, before)
