"""One working tree, and the files that would tell a later git there to run a program."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from robota.execution.sandbox.bubblewrap.layout import children, stamp
from robota.execution.sandbox.git_copy.plumbing import GitDirectory
from robota.execution.sandbox.git_copy.tracked import TrackedPaths
from robota.system import git, git_config
from robota.system.paths import real

_RUNS_IN_PASSING = re.compile(
    r"core\.fsmonitor|diff\.(external|.*\.(command|textconv))|merge\..*\.driver|gpg\..*(program|command)"
    r"|filter\.(?!lfs\.).*\.(clean|smudge|process)|(hook|trailer)\..*\.(command|cmd)"
)
_RUNS_ON_REQUEST = re.compile(r"(alias|pager)\..*|.*\.(pager|editor|helper|sshcommand|askpass|cmd)")


class Repository:
    """One working tree, and what its configuration says. That is read again when one of its files changes."""

    def __init__(self, tree: Path) -> None:
        self.tree = tree
        self.own, self.common = map(real, git.directories(tree))
        self._settings: list[git_config.Setting] = []
        self._stamps: dict[Path, tuple[int, int, int] | None] = {}
        self.prefix = f"worktrees/{self.own.name}/" if self.own != self.common else ""
        self.directory = GitDirectory(self.common, self.prefix)
        self.tracked = TrackedPaths(tree, self.directory)
        self.tracked_settings = TrackedPaths(tree, self.directory)  # each remembers its last question

    @property
    def settings(self) -> list[git_config.Setting]:
        if not self._stamps or any(stamp(path) != old for path, old in self._stamps.items()):
            files = [self.common / "config", self.own / "config.worktree", Path.home() / ".gitconfig"]
            stamps = {path: stamp(path) for path in files}
            try:
                self._settings = git_config.configuration(self.tree)
            except (git.GitError, FileNotFoundError):  # then the user's git does not work here either
                self._settings = []
            more = [*(each.file for each in self._settings), *self.included(self._settings)]
            self._stamps = {path: stamp(path) for path in more} | stamps
        return self._settings

    @staticmethod
    def included(settings: Sequence[git_config.Setting]) -> list[Path]:
        includes = (each for each in settings if re.fullmatch(r"include(if\..*)?\.path", each.key))
        return [each.file.parent / os.path.expanduser(each.value) for each in includes]

    @property
    def hooks(self) -> Path:
        chosen = [each.value for each in self.settings if each.key == "core.hookspath" and each.value]
        return self.tree / os.path.expanduser(chosen[-1]) if chosen else self.common / "hooks"

    def _followed(self, link: Path) -> Path:
        """Its target, if it lies in `.git` and leads straight there. Any other link is protected itself."""
        if self.common in link.parents and real(link.parent) == link.parent:
            target = Path(os.path.normpath(link.parent / link.readlink()))
            return target if real(link) == target else link
        return link

    def sources_of_programs(self) -> Iterator[Path]:
        """Its hooks, its configuration files and the scripts that they name, wherever those lie."""
        if self.own != self.tree / ".git":
            yield from (self.own, self.common)
        hooks = self.hooks
        if hooks.parent != self.common:
            yield hooks
            yield from [hooks.parent] if hooks.name == "_" else ()  # husky's stubs run the scripts there
        yield from map(
            self._followed, (it for it in (hooks, *children(hooks)) if it.is_symlink() and it.exists())
        )
        yield from filter(os.path.isfile, list(self._stamps))
        for each in self.settings:
            if _RUNS_IN_PASSING.fullmatch(each.key) or _RUNS_ON_REQUEST.fullmatch(each.key):
                words = re.findall(r"""[^\s!"';&|]+""", each.value)
                yield from filter(os.path.isfile, (self.tree / os.path.expanduser(word) for word in words))
