"""Letting git work in the sandbox, while whatever tells a later git to run a program stays read-only."""

import fcntl
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from robota.execution.sandbox.bubblewrap.layout import Layout, MountKind, children, stamp
from robota.execution.sandbox.bubblewrap.mount_placeholders import MountPlaceholders, lock
from robota.system import git, git_config
from robota.system.atomic import write_atomically
from robota.system.paths import real

# The parts of a git directory that name programs, or lead to something that does. Each has a placeholder
# for when it is absent: a directory, or a file whose content changes nothing.
_SEALED = {
    **dict.fromkeys(("hooks", "modules", "worktrees", "remotes", "branches")),
    "config": b"",
    "config.worktree": b"",
    "commondir": b"./\n",
}
_RUNS_IN_PASSING = re.compile(
    r"core\.fsmonitor|diff\.(external|.*\.(command|textconv))|merge\..*\.driver|gpg\..*(program|command)"
    r"|filter\.(?!lfs\.).*\.(clean|smudge|process)|(hook|trailer)\..*\.(command|cmd)"
)
_RUNS_ON_REQUEST = re.compile(r"(alias|pager)\..*|.*\.(pager|editor|helper|sshcommand|askpass|cmd)")
# A line that works on branches starts these hooks only if it commits or merges, and the others never.
_COMMIT_HOOKS = {
    *("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit", "post-rewrite"),
    *("pre-merge-commit", "post-merge"),
}
_OTHER_HOOKS = {"pre-push", "pre-rebase", "applypatch-msg", "pre-applypatch", "post-applypatch"}
_HIDDEN_RECORD = "robota-hidden"


class Repository:
    """One working tree, and what its configuration says. That is read again when one of its files changes."""

    def __init__(self, tree: Path) -> None:
        self.tree = tree
        self.own, self.common = map(real, git.directories(tree))
        self._settings: list[git_config.Setting] = []
        self._stamps: dict[Path, tuple[int, int, int] | None] = {}
        self._copied_at: dict[Path, object] = {}  # for each copy of the index, the stamp of its original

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

    def sources_of_programs(self) -> Iterator[Path]:
        """Its hooks, its configuration files and the scripts that they name, wherever those lie."""
        if self.own != self.tree / ".git":
            yield from (self.own, self.common)
        hooks = self.hooks
        if hooks.parent != self.common:
            yield hooks.parent if hooks.name == "_" else hooks  # husky's stubs run the scripts one level up
        yield from (hook for hook in children(hooks) if hook.is_symlink() and hook.exists())
        yield from filter(os.path.isfile, list(self._stamps))
        for each in self.settings:
            if _RUNS_IN_PASSING.fullmatch(each.key) or _RUNS_ON_REQUEST.fullmatch(each.key):
                words = re.findall(r"""[^\s!"';&|]+""", each.value)
                yield from filter(os.path.isfile, (self.tree / os.path.expanduser(word) for word in words))

    def open(self, layout: Layout, placeholders: MountPlaceholders, tracking: frozenset[str]) -> None:
        """Make git's data writable, but for the sealed parts.

        Git keeps a branch's upstream in `config`. So for a line that only works on branches that file stays
        writable, provided that git would start no hook or filter that could write it.
        """
        sealed = dict(_SEALED)
        if tracking and not self._runs_programs(tracking):
            del sealed["config"]
        for directory in dict.fromkeys((self.common, self.own)):
            layout[directory] = MountKind.WRITABLE
            for name, content in sealed.items():
                layout.protect(directory / name, placeholders, content)
        others = [path for path in self.sources_of_programs() if real(path) != self.common / "config"]
        for path in (*others, self.own / "gitdir"):
            if os.path.exists(path) and real(path) not in (self.own, self.common):
                layout.protect(path, placeholders)

    def _runs_programs(self, verbs: frozenset[str]) -> bool:
        idle = _OTHER_HOOKS if verbs & {"commit", "merge"} else _OTHER_HOOKS | _COMMIT_HOOKS
        has_hooks = any(hook.suffix != ".sample" and hook.stem not in idle for hook in children(self.hooks))
        return has_hooks or any(_RUNS_IN_PASSING.fullmatch(each.key) for each in self.settings)

    # A masked file is a device to git, and the files of a masked directory look deleted. So git is told to
    # pass over them: the untracked through `info/exclude`, and the tracked through a flag in the index.

    def exclusions(self, paths: Sequence[Path]) -> bytes:
        """The text of `info/exclude`, with these paths added."""
        names = (re.sub(rb"[^\w/.\x80-\xff-]", rb"\\\g<0>", name) for name in self._names(paths))
        added = b"".join(b"\n/" + name for name in names if b"\n" not in name)
        return (self.common / "info/exclude").read_bytes() + added + b"\n"

    def index_without(self, masked: Sequence[Path], copy: Path) -> bool:
        """Bring a copy of the index up to date, with the masked files flagged. False if none is needed.

        Each set of masked files needs its own copy, since subagents with different rules run side by side.
        """
        index = self.own / "index"
        if (now := stamp(index)) != self._copied_at.get(copy):
            copy.unlink(missing_ok=True)
            if tracked := self._tracked(masked):
                written = index.stat().st_mtime_ns  # git trusts no entry that is as new as the index
                write_atomically(copy, index.read_bytes())
                os.utime(copy, ns=(written, written))
                self._flag("--skip-worktree", tracked, copy)
            self._copied_at[copy] = now
        return copy.exists()

    def hide_in_index(self, masked: Sequence[Path], until: ExitStack) -> None:
        """For a line that writes the real index. The record lets `show_in_index` mend a crash too."""
        lock(until, self.own, fcntl.LOCK_SH)  # so that no other robota takes the flags away meanwhile
        if tracked := self._tracked(masked):
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
            with open(os.open(self.own / _HIDDEN_RECORD, flags, 0o644), "wb") as record:
                record.write(b"\0".join([*tracked, b""]))
            self._flag("--skip-worktree", tracked)

    def show_in_index(self) -> None:
        record = self.own / _HIDDEN_RECORD
        with suppress(OSError), ExitStack() as turn:  # the record stays, for the next command to try again
            if record.is_file():
                lock(turn, self.own, fcntl.LOCK_EX | fcntl.LOCK_NB)
                hidden = set(record.read_bytes().split(b"\0"))
                self._flag("--no-skip-worktree", [name for name in self._listed(b"S ") if name in hidden])
                record.unlink()

    def _names(self, paths: Sequence[Path]) -> list[bytes]:
        return [os.fsencode(path.relative_to(self.tree)) for path in paths if self.tree in path.parents]

    def _tracked(self, masked: Sequence[Path]) -> list[bytes]:
        if (names := self._names(masked)) and not (self.own / "index").is_symlink():
            with suppress(git.GitError, FileNotFoundError):  # a damaged index must not stop every command
                return self._listed(b"H ", names)
        return []

    def _listed(self, tag: bytes, below: Sequence[bytes] = ()) -> list[bytes]:
        arguments = ["--literal-pathspecs", "ls-files", "-t", "-z", "--", *map(os.fsdecode, below)]
        entries = git.run(arguments, self.tree, timeout=30).split(b"\0")
        return [entry.removeprefix(tag) for entry in entries if entry.startswith(tag)]

    def _flag(self, flag: str, names: Sequence[bytes], index: Path | None = None) -> None:
        environment = git_config.without_filters(self.settings)
        if index:
            environment["GIT_INDEX_FILE"] = str(index)
        for start in range(0, len(names), 500):
            some = map(os.fsdecode, names[start : start + 500])
            git.run(["update-index", flag, "--", *some], self.tree, 30, environment)
