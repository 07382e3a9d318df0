"""Running a command under bubblewrap, which holds it to the rules whatever it does inside."""

import fcntl
import hashlib
import os
import shutil
import socket
import stat
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from robota.core.errors import ToolError
from robota.execution.sandbox import planted, variables
from robota.execution.sandbox.availability import ISOLATION, find_bubblewrap, find_nsenter
from robota.execution.sandbox.layout import TMP, Layout, View, children
from robota.execution.sandbox.loopback import Loopback
from robota.execution.sandbox.repositories import Repository
from robota.execution.sandbox.stand_ins import StandIns, lock
from robota.system import git
from robota.system.atomic import write_atomically
from robota.system.paths import data_dir, real

_MAX_MOUNTS = 2_000  # bubblewrap takes 9,000 arguments
_ENVIRONMENT_SIGNS = ("pyvenv.cfg", "conda-meta")  # programs in its bin need the rest of it


@dataclass(frozen=True, slots=True)
class Confinement:
    """What one command may reach. It is worked out for each, since files come and go between commands."""

    writable: Sequence[Path]  # the project's root comes first
    protected: Sequence[Path]  # read-only, and if absent, kept from being created
    hidden: Sequence[Path]
    network: bool | Literal["rules"]
    environment: Mapping[str, str]
    hides_tokens: bool = False  # those in the environment
    logs: Path | None = None  # of the session's jobs
    git_places: Sequence[Path] = ()  # the command may write the data of the repositories that hold these
    tracking: frozenset[str] = frozenset()  # its git verbs, if it may need to record a branch's upstream


@dataclass(slots=True)
class Cell:
    """The sandbox of one command. `Bubblewrap.release` takes it back once the command has ended."""

    layout: Layout
    start: list[str] = field(default_factory=list)
    proxy_listener: socket.socket | None = None
    extra: list[tuple[View, Path, Path]] = field(default_factory=list)
    settings: dict[str, str] = field(default_factory=dict)  # environment variables
    cleanup: ExitStack = field(default_factory=ExitStack)
    notices: list[str] = field(default_factory=list)

    def wrap(self, argv: list[str], directory: Path) -> list[str]:
        return [*self.start, "--chdir", str(directory), "--", *argv]


class Bubblewrap:
    """What commands share: a /tmp and a loopback. Its methods block, and may be called from threads."""

    def __init__(self) -> None:
        self.loopback: Loopback | None = None
        self._program = ""
        self._lock = threading.RLock()
        self._cleanup = ExitStack()
        self._directory: Path | None = None
        self._stand_ins = StandIns()
        self._watch = planted.Watch()
        self._watched: list[Path] = []
        self._repositories: dict[tuple[Path, git.Directories], Repository] = {}
        self._running: list[Cell] = []

    def check(self, workspace: Sequence[Path]) -> None:
        """Call this before the first command. Raises UsageError if the sandbox does not work here."""
        self._program = find_bubblewrap(workspace)

    def prepare(self, confinement: Confinement) -> Cell:
        with self._lock, ExitStack() as unless_ready:
            cell = Cell(_base_layout(confinement.writable, confinement.environment))
            unless_ready.enter_context(cell.cleanup)
            self._look_around(cell)
            repositories = self._protect(cell.layout, confinement)
            self._serve_git(cell, confinement, repositories)
            self._furnish(cell, confinement)
            cell.layout.pin()
            cell.start = self._command_line(cell, confinement)
            unless_ready.pop_all()
            self._running.append(cell)
            return cell

    def release(self, cell: Cell) -> list[str]:
        """Returns what the user and the model must be told."""
        with self._lock:
            if any(each is cell for each in self._running):
                cell.cleanup.close()
                cell.notices += self.sweep()
                self._running = [each for each in self._running if each is not cell]
            return cell.notices

    def sweep(self) -> list[str]:
        """Disarm what running commands have planted for git so far."""
        with self._lock:
            return self._watch.sweep(self._watched) if self._running else []

    @property
    def is_busy(self) -> bool:
        return bool(self._running)

    @property
    def temporary(self) -> Path:
        """What commands know as /tmp."""
        return self._own_directory() / "tmp"

    def in_tmp(self, path: Path, writable: Sequence[Path], environment: Mapping[str, str]) -> Path | None:
        """Where the file lies that commands know by this name, if that is in their own /tmp."""
        if path.is_relative_to(TMP) and _base_layout(writable, environment).at(path) is View.PRIVATE:
            return self.temporary / path.relative_to(TMP)
        return None

    def close(self) -> None:
        """Call this once the last command has ended."""
        for cell in list(self._running):
            self.release(cell)
        if self.loopback:
            self.loopback.close()
        self._stand_ins.close()
        self._cleanup.close()
        self._directory = self.loopback = None

    def _look_around(self, cell: Cell) -> None:
        """While another command runs, what is new may be its doing. Otherwise it is the user's."""
        folders = cell.layout.having(View.WRITABLE)
        cell.notices += self.sweep()
        if not (self._running and set(folders) <= set(self._watched)):
            self._watched = list({*folders, *(self._watched if self._running else ())})
            self._watch.accept(self._watched)

    def _protect(self, layout: Layout, confinement: Confinement) -> list[Repository]:
        """Returns the repositories in the workspace."""
        marks = {path for path in (*self._watch.known, *confinement.protected) if path.name == ".git"}
        repositories = [each for each in map(self._repository, sorted(marks)) if each.own.is_dir()]
        repositories = [each for each in repositories if os.path.lexists(each.own / "HEAD")]
        # A stand-in for an absent ~/.bash_profile would change how the user's own shells start.
        layout.freeze(real(Path.home()), except_hidden=True)
        layout.reveal(path for each in repositories for path in (each.common, each.own))
        sources = [path for each in repositories for path in each.sources_of_programs()]
        for path in dict.fromkeys((*confinement.protected, *marks, *sources)):
            linked = (child for child in children(path) if os.path.islink(child) and os.path.exists(child))
            for each in (path, *linked):
                layout.protect(each, self._stand_ins)
        included = (real(path) for each in repositories for path in each.included(each.settings))
        self._watch.keep_absent(path for path in included if layout.at(path) is View.WRITABLE)
        sockets = [path for path in _host_sockets() if layout.at(path) is View.READ_ONLY]
        layout.mask([*confinement.hidden, data_dir(), *sockets])
        return repositories

    def _repository(self, mark: Path) -> Repository:
        key = (real(mark.parent), git.directories(mark.parent))
        if key not in self._repositories:
            self._repositories[key] = Repository(key[0])
        return self._repositories[key]

    def _serve_git(self, cell: Cell, confinement: Confinement, repositories: list[Repository]) -> None:
        layout, masked = cell.layout, cell.layout.having(View.MASKED)
        written = {git.working_tree(real(place)) for place in confinement.git_places}
        for each in repositories:
            if layout.at(each.own) is not View.READ_ONLY:
                continue
            each.show_in_index()
            if each.tree in written:
                self._open(cell, each, confinement)
                cell.cleanup.callback(each.show_in_index)
                each.hide_in_index(masked, cell.cleanup)
            elif each.index_without(masked, copy := self._own_file(repr((each.tree, masked)).encode())):
                cell.extra.append((View.READ_ONLY, copy, each.own / "index"))
            unwanted = [path for path in (*masked, *self._stand_ins.empty) if each.tree in path.parents]
            exclude = each.common / "info/exclude"
            if unwanted and exclude == real(exclude) and exclude.is_file():
                cell.extra.append((View.READ_ONLY, self._holding(each.exclusions(unwanted)), exclude))

    def _open(self, cell: Cell, repository: Repository, confinement: Confinement) -> None:
        stand_ins = StandIns()
        cell.cleanup.callback(stand_ins.close)
        repository.open(cell.layout, stand_ins, confinement.tracking)
        cell.settings |= variables.for_writing_git(confinement.environment, confinement.writable)
        for directory in {repository.own, repository.common}:
            cell.cleanup.callback(_sweep_stored_commands, cell, directory, planted.stored_commands(directory))

    def _furnish(self, cell: Cell, confinement: Confinement) -> None:
        """Add robota's own directories. The session's /tmp is also where the file tools say that it is."""
        cell.settings["TMPDIR"] = str(TMP)
        cell.extra.append((View.WRITABLE, self.temporary, self.temporary))
        if confinement.logs and confinement.logs.is_dir():
            cell.extra.append((View.READ_ONLY, real(confinement.logs), real(confinement.logs)))
        if confinement.network or confinement.hides_tokens:
            project = real(git.directories(confinement.writable[0]).common)
            caches = real(data_dir()) / "caches" / _digest(os.fsencode(project))
            caches.mkdir(0o700, parents=True, exist_ok=True)
            cell.extra.append((View.WRITABLE, caches, caches))
            cell.settings |= variables.caches(caches)
        if confinement.hides_tokens and cell.layout.get(npmrc := real(Path.home() / ".npmrc")) is View.MASKED:
            public = self._holding(variables.npmrc_without_secrets(npmrc))
            cell.extra.append((View.READ_ONLY, public, public))
            cell.settings["npm_config_userconfig"] = str(public)

    def _command_line(self, cell: Cell, confinement: Confinement) -> list[str]:
        if len(cell.layout) > _MAX_MOUNTS:
            raise ToolError(
                f"The command did not run: the sandbox would have to cover {len(cell.layout):,} paths, and "
                f"can cover {_MAX_MOUNTS:,}. Rules that deny whole directories need fewer than single files.",
                "Tell the user.",
            )
        entry: list[str] = []
        if confinement.network is not True:
            if not (self.loopback and self.loopback.is_alive):
                self.loopback = Loopback(self._program, find_nsenter())
            entry = self.loopback.entry
            if confinement.network == "rules":
                cell.proxy_listener = self.loopback.listen()
                cell.settings |= variables.proxy(
                    cell.proxy_listener.getsockname()[1], confinement.environment
                )
        # What a command leaves running becomes a job, unless it could go on writing git's data.
        options = ["--share-net", *(["--die-with-parent"] if confinement.git_places else [])]
        for name, value in cell.settings.items():
            options += ["--setenv", name, value]
        mounts = cell.layout.arguments(self.temporary, cell.extra)
        return [*_unsetting(confinement, cell.settings), *entry, self._program, *ISOLATION, *options, *mounts]

    def _own_file(self, key: bytes) -> Path:
        return self._own_directory() / _digest(key)

    def _holding(self, content: bytes) -> Path:
        if not (path := self._own_file(b"\0" + content)).exists():
            write_atomically(path, content)
        return path

    def _own_directory(self) -> Path:
        """It lasts for the session, and lies where no command can swap it for a link."""
        if self._directory is None:
            with self._lock:
                self._directory = self._directory or _new_directory(self._cleanup)
        return self._directory


def _unsetting(confinement: Confinement, settings: Mapping[str, str]) -> list[str]:
    """Variables go before bwrap starts, since a command can read bwrap's own in /proc."""
    replaced = {name.upper() for name in settings} - {"PATH"}  # npm reads its variables in any letter case
    names = [name for name in confinement.environment if name.upper() in replaced]
    names += variables.tokens(confinement.environment) if confinement.hides_tokens else ()
    return ["/usr/bin/env", *(f"-u{name}" for name in names)] if names else []


def _sweep_stored_commands(cell: Cell, directory: Path, before: Mapping[Path, set[bytes]]) -> None:
    cell.notices += planted.sweep_stored_commands(directory, before)


def _base_layout(writable: Iterable[Path], environment: Mapping[str, str]) -> Layout:
    layout = Layout({Path("/"): View.READ_ONLY})
    # The host's sockets live in these, and a read-only mount does not stop a connection.
    layout.update({real(name): View.PRIVATE for name in ("/tmp", "/run", "/var/run") if os.path.isdir(name)})
    layout.reveal(_needed(environment))
    layout.update({real(path): View.WRITABLE for path in writable if path.is_dir()})
    return layout


def _needed(environment: Mapping[str, str]) -> Iterator[Path]:
    yield real(Path.home())
    yield real("/etc/resolv.conf")
    yield from (real(environment[name]) for name in variables.CERTIFICATES if environment.get(name))
    for entry in map(Path, os.get_exec_path(environment)):
        if not entry.is_absolute():
            continue
        # A virtual environment's Python is a link into the installation that it was made from.
        python = entry / "python"
        for folder in (real(entry), real(python).parent) if os.path.islink(python) else (real(entry),):
            whole = any(os.path.exists(folder.parent / sign) for sign in _ENVIRONMENT_SIGNS)
            yield folder.parent if whole else folder


def _host_sockets() -> Iterator[Path]:
    with suppress(OSError):
        for line in Path("/proc/net/unix").read_bytes().splitlines():
            name = os.fsdecode(line.split(None, 7)[-1])
            if name.startswith("/") and not name.startswith("/dev/"):
                with suppress(OSError, ValueError):
                    if stat.S_ISSOCK(os.stat(name).st_mode):
                        yield real(name)


def _new_directory(until: ExitStack) -> Path:
    parent = real(data_dir()) / "tmp"
    parent.mkdir(0o700, parents=True, exist_ok=True)
    with ExitStack() as turn:
        lock(turn, parent, fcntl.LOCK_EX)
        for left in children(parent):  # by a robota that was killed, unless it is locked
            with suppress(OSError):
                lock(turn, left, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(left, ignore_errors=True)
        made = Path(until.enter_context(tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True)))
        lock(until, made, fcntl.LOCK_SH)
    (made / "tmp").mkdir()
    return made


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
