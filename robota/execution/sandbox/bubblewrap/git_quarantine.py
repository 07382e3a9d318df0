"""Finding what a command made that would have a later git, outside the sandbox, run a program.

Mounts guard the repositories that exist. But a command can make a new one anywhere in the workspace, and git
obeys its configuration as soon as someone runs git there, or `git status` above it once it has been added.
"""

import os
import re
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from robota.execution.sandbox.bubblewrap.layout import children, stamp
from robota.execution.sandbox.git_copy.folder import Folder
from robota.execution.sandbox.git_copy.objects import stop_borrowing
from robota.execution.sandbox.git_copy.operations import STORED_COMMANDS
from robota.execution.sandbox.git_copy.private_copy import submodules_of
from robota.system import git, git_config
from robota.system.paths import data_dir, real, shorten
from robota.system.scanning import Entries, Picked, Scanner, look_again

_PLAIN_SETTING = re.compile(  # what `git init` and `git clone` write
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks"
    r"|autocrlf|sparsecheckout\w*)|remote\..*\.(url|fetch|mirror|tagopt|promisor|partialclonefilter)"
    r"|branch\..*\.(remote|merge)|user\.(name|email)|extensions\.(objectformat|refstorage)|commit\.gpgsign"
)
_LEADS_ELSEWHERE = ("commondir", "config.worktree", "modules", "worktrees", "remotes")
_WRITTEN_IN_PLACE = ("logs", "rebase-", "sequencer")  # git follows a link in these when it writes


class Watch:
    """Compares the workspace with how it was when no command was running."""

    def __init__(self) -> None:
        self.known: dict[Path, object] = {}  # each `.git` and each bare repository, with its state
        self.new_trees: list[Path] = []  # worktrees and submodules, for the caller to take
        self._absent: list[Path] = []
        self._scanner = Scanner(self._pick)
        self._data_dir = str(real(data_dir()))
        self._closed: set[str] = set()

    def accept(self, folders: Sequence[Path]) -> None:
        """What is there now is the user's."""
        self._closed, self._absent = set(), []
        self.known = {path: _state(path) for path in self._find(folders, accepting=True)}

    def keep_absent(self, paths: Iterable[Path]) -> None:
        """For files that git's configuration includes if they exist."""
        self._absent += [path for path in paths if not os.path.lexists(path) and path not in self._absent]

    def sweep(self, folders: Sequence[Path]) -> list[str]:
        """Set aside whatever is new and dangerous, and say so."""
        notices = [_set_aside(path) for path in self._absent if os.path.lexists(path)]
        for path in self._find(folders, accepting=False):
            if self.known.get(path) == _state(path):
                continue
            if self._is_registered(path):
                self.known[path] = _state(path)
                self.new_trees.append(path.parent)
                continue
            if _is_plain(path):
                with suppress(OSError):  # then it goes on borrowing, which works as well
                    stop_borrowing(Folder(path), lambda lender: lender.parent in self._commons())
                continue
            if path.name != ".git":
                notices.append(_set_aside(path / "HEAD"))
                continue
            if not path.is_symlink() and os.path.lexists(path / "HEAD"):
                _set_aside(path / "HEAD")  # or it would be a bare repository under its new name
            notices.append(_set_aside(path))
        return notices

    def _is_registered(self, path: Path) -> bool:
        """Whether it leads to a worktree or a submodule of a known repository, which only robota can add."""
        if path.name != ".git" or path.is_symlink() or not path.is_file():
            return False
        own = real(git.directories(path.parent).own)
        commons = self._commons(without=path)
        with suppress(OSError):
            if any(own.parent == common / "worktrees" for common in commons):
                return real(own / (own / "gitdir").read_text(errors="replace").strip()) == path
        return any(own in submodules_of(it, ["", *_worktrees(it)]) for it in commons if it in own.parents)

    def _commons(self, without: Path | None = None) -> set[Path]:
        marks = (each for each in self.known if each.name == ".git" and each != without)
        return {real(git.directories(each.parent).common) for each in marks}

    def _find(self, folders: Sequence[Path], accepting: bool) -> list[Path]:
        def retry(folder: str) -> bool:
            """Git can pass through a directory that cannot be listed, so a command must not hide in one."""
            if accepting:
                self._closed.add(folder)
            return folder not in self._closed and _open_up(folder)

        return [*map(Path, dict.fromkeys(self._scanner.scan(map(str, folders), retry)))]

    def _pick(self, folder: str, entries: Entries) -> Picked:
        names = {entry.name: entry for entry in entries}
        found = [names.pop(".git").path] if ".git" in names else []
        if "HEAD" in names and ("commondir" in names or {"objects", "refs"} <= names.keys()):
            found.append(folder)
        folders = (entry.path for entry in names.values() if entry.is_dir(follow_symlinks=False))
        return Picked(found, [path for path in folders if path not in (self._data_dir, "/proc", "/sys")])


def _stored_commands(directory: Path) -> dict[Path, set[bytes]]:
    """The programs that its unfinished work would run, and the links that git would write through."""
    found = {
        directory / name: _commands_in(directory / name, pattern) for name, pattern in STORED_COMMANDS.items()
    }
    folders = [str(directory)]
    for folder in folders:  # the loop appends to the list
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_symlink():
                    found[Path(entry.path)] = {os.fsencode(os.readlink(entry))}
                elif entry.is_dir() and (folder != folders[0] or entry.name.startswith(_WRITTEN_IN_PLACE)):
                    folders.append(entry.path)
    return found


def _commands_in(path: Path, pattern: re.Pattern[bytes]) -> set[bytes]:
    if path.parent.is_symlink() or not os.path.lexists(path):
        return set()
    with suppress(OSError):
        if stat.S_ISREG(path.lstat().st_mode):
            return set(pattern.findall(path.read_bytes()))
    return {b"no plain file"}


def _worktrees(common: Path) -> list[str]:
    return [f"worktrees/{path.name}/" for path in children(common / "worktrees")]


def _state(directory: Path) -> object:
    if directory.name == ".git":  # a known folder is behind a mount
        return (directory.is_symlink(), directory.is_dir(), git.read_file(directory))
    parts = [directory / name for name in ("config", "hooks", *_LEADS_ELSEWHERE)]
    return [stamp(path) for path in (*parts, *children(directory / "hooks"))]


def _is_plain(directory: Path) -> bool:
    """Whether it is a git directory that names no program, as `git init` and `git clone` leave it."""
    config, hooks = directory / "config", directory / "hooks"
    if not directory.is_dir() or any(map(os.path.islink, (directory, config, hooks))):
        return False
    if any(os.path.lexists(directory / name) for name in _LEADS_ELSEWHERE):
        return False
    try:
        if hooks.exists() and any(not name.endswith(".sample") for name in os.listdir(hooks)):
            return False
        if config.exists() and not config.is_file():
            return False
        settings = git_config.configuration(Path("/"), config) if config.exists() else []
    except OSError:
        return False
    is_idle = not any(_stored_commands(directory).values())
    return is_idle and all(_PLAIN_SETTING.fullmatch(each.key) for each in settings)


def _open_up(folder: str | Path) -> bool:
    """Give its owner every right, which a command may have taken away."""
    with suppress(OSError):
        os.chmod(folder, stat.S_IMODE(os.stat(folder).st_mode) | stat.S_IRWXU)
        return True
    return False


def _set_aside(path: Path) -> str:
    aside = path.with_name(f"{path.name}.untrusted-{os.urandom(3).hex()}")
    danger = f"{shorten(path)} appeared during a sandboxed command, and could make git run a program outside."
    try:
        if not os.access(path.parent, os.W_OK | os.X_OK):
            _open_up(path.parent)
        path.rename(aside)
        look_again()
    except OSError as error:
        return f"{danger} It could not be renamed ({error.strerror}): remove it before you run git there."
    return f"{danger} It was renamed to {aside.name}."
