"""Running a command under bubblewrap, which holds it to the rules whatever it does inside."""

import fcntl
import hashlib
import os
import shutil
import stat
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from robota.core.errors import ToolError
from robota.execution.sandbox import variables
from robota.execution.sandbox.backend import Confinement, HostRules
from robota.execution.sandbox.bubblewrap.availability import ISOLATION, find_bubblewrap, find_nsenter
from robota.execution.sandbox.bubblewrap.layout import TMP, Layout, MountKind, children
from robota.execution.sandbox.bubblewrap.loopback import Loopback
from robota.execution.sandbox.bubblewrap.mount_placeholders import lock
from robota.execution.sandbox.bubblewrap.project import ProjectMounts
from robota.execution.sandbox.bubblewrap.run import BubblewrapRun, RunPlan
from robota.system import git
from robota.system.atomic import write_atomically
from robota.system.paths import data_dir, real
from robota.system.scanning import one_look

_MAX_MOUNTS = 2_000  # bubblewrap takes 9,000 arguments
_ENVIRONMENT_SIGNS = ("pyvenv.cfg", "conda-meta")  # programs in its bin need the rest of it


class Bubblewrap:
    """The `Backend` for Linux. Its commands share a /tmp and a loopback."""

    def __init__(self) -> None:
        self._loopback: Loopback | None = None
        self._program = ""
        self._lock = threading.RLock()
        self._cleanup = ExitStack()
        self._directory: Path | None = None
        self._project = ProjectMounts(self._own_file, self._holding)
        self._running: list[RunPlan] = []

    def check(self, workspace: Sequence[Path] = ()) -> str:
        self._program = find_bubblewrap(workspace)
        return self._program

    def new_run(self, confinement: Confinement, hosts: HostRules) -> BubblewrapRun:
        return BubblewrapRun(confinement, hosts, self._prepare, self._release)

    def _prepare(self, confinement: Confinement) -> RunPlan:
        """The mounts are worked out for each command, since files come and go between commands."""
        with one_look(), self._lock, ExitStack() as unless_ready:  # three walks of the workspace follow
            protected, hidden = confinement.protected.paths(), confinement.hidden.paths()
            plan = RunPlan(_base_layout(confinement.writable, confinement.environment))
            unless_ready.enter_context(plan.cleanup)
            # A placeholder for an absent ~/.bash_profile would change how the user's own shells start.
            plan.layout.freeze(real(Path.home()), except_hidden=True)
            self._project.add(plan, confinement, protected, hidden, is_alone=not self._running)
            sockets = [path for path in _host_sockets() if plan.layout.at(path) is MountKind.READ_ONLY]
            plan.layout.mask([data_dir(), *sockets])
            self._add_own_mounts(plan, confinement)
            plan.layout.pin()
            plan.argv = self._command_line(plan, confinement)
            plan.loopback = self._loopback
            unless_ready.pop_all()
            self._running.append(plan)
            return plan

    def _release(self, plan: RunPlan) -> list[str]:
        """Returns what the user and the model must be told."""
        with self._lock:
            if plan in self._running:
                plan.cleanup.close()
                plan.notices += self.sweep()
                self._running.remove(plan)
            return plan.notices

    def sweep(self) -> list[str]:
        with self._lock:
            return self._project.sweep() if self._running else []

    @property
    def is_busy(self) -> bool:
        return bool(self._running)

    @property
    def temporary(self) -> Path:
        return self._own_directory() / "tmp"

    def in_tmp(self, path: Path, writable: Sequence[Path], environment: Mapping[str, str]) -> Path | None:
        if path.is_relative_to(TMP) and _base_layout(writable, environment).at(path) is MountKind.PRIVATE:
            return self.temporary / path.relative_to(TMP)
        return None

    @property
    def ports(self) -> Loopback | None:
        return self._loopback

    def close(self) -> None:
        for plan in list(self._running):
            self._release(plan)
        if self._loopback:
            self._loopback.close()
        self._project.close()
        self._cleanup.close()
        self._directory = self._loopback = None

    def _add_own_mounts(self, plan: RunPlan, confinement: Confinement) -> None:
        """Add robota's own directories. The session's /tmp is also where the file tools say that it is."""
        plan.settings["TMPDIR"] = str(TMP)
        plan.extra.append((MountKind.WRITABLE, self.temporary, self.temporary))
        if confinement.logs and confinement.logs.is_dir():
            plan.extra.append((MountKind.READ_ONLY, real(confinement.logs), real(confinement.logs)))
        if confinement.network or confinement.hides_tokens:
            project = real(git.directories(confinement.writable[0]).common)
            caches = real(data_dir()) / "caches" / _digest(os.fsencode(project))
            caches.mkdir(0o700, parents=True, exist_ok=True)
            plan.extra.append((MountKind.WRITABLE, caches, caches))
            plan.settings |= variables.caches(caches)
        npmrc = real(Path.home() / ".npmrc")
        if confinement.hides_tokens and plan.layout.get(npmrc) is MountKind.MASKED:
            public = self._holding(variables.npmrc_without_secrets(npmrc))
            plan.extra.append((MountKind.READ_ONLY, public, public))
            plan.settings["npm_config_userconfig"] = str(public)

    def _command_line(self, plan: RunPlan, confinement: Confinement) -> list[str]:
        if len(plan.layout) > _MAX_MOUNTS:
            raise ToolError(
                f"The command did not run: the sandbox would have to cover {len(plan.layout):,} paths, and "
                f"can cover {_MAX_MOUNTS:,}. Rules that deny whole directories need fewer than single files.",
                "Tell the user.",
            )
        entry: list[str] = []
        if confinement.network is not True:
            if not (self._loopback and self._loopback.is_alive):
                self._loopback = Loopback(self._program, find_nsenter())
            entry = self._loopback.entry
            if confinement.network == "rules":
                plan.proxy_listener = self._loopback.listen()
                plan.settings |= variables.proxy(
                    plan.proxy_listener.getsockname()[1], confinement.environment
                )
        # What a command leaves running becomes a job, unless it could go on writing git's data.
        options = ["--share-net", *(["--die-with-parent"] if confinement.git_places else [])]
        for name, value in plan.settings.items():
            options += ["--setenv", name, value]
        mounts = plan.layout.arguments(self.temporary, plan.extra)
        return [
            *_unsetting(confinement, plan.settings),
            *entry,
            self._program,
            *ISOLATION,
            *options,
            *mounts,
        ]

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


def _base_layout(writable: Iterable[Path], environment: Mapping[str, str]) -> Layout:
    layout = Layout({Path("/"): MountKind.READ_ONLY})
    # The host's sockets live in these, and a read-only mount does not stop a connection.
    layout.update(
        {real(name): MountKind.PRIVATE for name in ("/tmp", "/run", "/var/run") if os.path.isdir(name)}
    )
    layout.reveal(_needed(environment))
    layout.update({real(path): MountKind.WRITABLE for path in writable if path.is_dir()})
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
