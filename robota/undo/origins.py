"""Where the content that commands bring into the project came from, as far as their lines say.

The tree shows that a file appeared. Only the line tells a copy, whose original is still there, from a move.
"""

import glob
import os
import stat
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from robota.shell.lines import Command, Line
from robota.shell.syntax import Word

# These leave their originals where they are, unless they get an option such as --remove-files.
_COPIERS = {"cp", "rsync", "tar", "unzip", "cat", "head", "tail"}
_REMOVE_NOTHING = _COPIERS | {"cd", "mkdir", "ls", "echo", "touch", "chmod", "wc", "curl", "wget", "true"}
_PACKERS = {"zip", "7z", "gzip", "gunzip", "zcat", "bzip2", "xz", "zstd", "gpg", "base64"}
_CARRY_CONTENT = _COPIERS | _PACKERS | {"mv", "ln", "install", "sort", "jq", "sqlite3"}
_CHANGE_OPERANDS = {"rm", "mv", "touch", "chmod", "tee", "truncate", "sqlite3"}
_MOST_MATCHES = 100  # of one glob


class Origins:
    def __init__(self) -> None:
        self.only_copies = False  # whether the running commands are known to remove nothing
        self._named: dict[str, object] = {}  # what they name, each with its stamp from before
        self._copied: dict[str, object] = {}  # the same, of every command that has changed a file
        self._targets: set[str] = set()  # what the running commands say that they change
        self.runs_git = False

    def begin(self, lines: Sequence[Line | None]) -> None:
        """None stands for something that runs and is no shell line, such as an MCP tool."""
        commands = [command for line in lines if line for command in line.commands]
        understood = all(line and not line.problem for line in lines)
        self.only_copies = understood and all(map(_removes_nothing, commands))
        paths = {path for it in commands if it.program in _CARRY_CONTENT for path in _paths(it, _sources(it))}
        self._targets = {path for it in commands for path in _paths(it, _targets(it))}
        self.runs_git = any(it.program == "git" for it in commands)
        self._named = {path: stamp for path in paths if (stamp := _stamp(path))}

    def is_target(self, path: str, *, is_removed: bool) -> bool:
        """Whether the line itself accounts for a change to it, so that the user need not have made that."""
        above = map(str, Path(path).parents) if is_removed and self._targets else ()
        return not self._targets.isdisjoint((path, *above))

    def keep(self) -> None:
        """Call this if the running commands put content into the project."""
        self._copied |= self._named

    def was_copied(self, path: str, *, just_now: bool = False) -> bool:
        """Whether it, or a folder above it, may have been copied or packed."""
        origins = self._named if just_now else self._copied
        return any(f"{path}/".startswith(f"{origin}/") for origin in origins)

    def take_lost(self, root: str) -> list[str]:
        """The originals outside the project that have gone or changed since the last call."""
        lost = [it for it, old in self._copied.items() if not it.startswith(root) and _stamp(it) != old]
        for path in lost:
            del self._copied[path]
        return lost


def _removes_nothing(command: Command) -> bool:
    unclear = command.hides or any(word.computed or word.text.startswith("--rem") for word in command.words)
    return command.program in _REMOVE_NOTHING and not unclear


def _sources(command: Command) -> list[Word]:
    inputs = [redirect.target for redirect in command.redirects if redirect.operator == "<"]
    return [*(command.guess or command.words)[1:], *inputs]


def _targets(command: Command) -> list[Word]:
    in_place = command.program == "sed" and any(word.text.startswith("-i") for word in command.words)
    operands = command.words[1:] if in_place or command.program in _CHANGE_OPERANDS else ()
    return [*operands, *(redirect.target for redirect in command.redirects if ">" in redirect.operator)]


def _paths(command: Command, words: list[Word]) -> Iterator[str]:
    for word in words:
        for place in () if word.computed else filter(os.path.isabs, command.places):
            path = os.path.join(place, os.path.expanduser(word.text))
            for match in islice(glob.iglob(path), _MOST_MATCHES) if word.globs else [path]:
                # `.` and `..` are mostly where a copy goes, and would make an original of everything.
                if not f"{place}/".startswith(os.path.join(found := os.path.realpath(match), "")):
                    yield found


def _stamp(path: str) -> object:
    """None for what holds no content. A folder only has to stay."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    if stat.S_ISREG(status.st_mode):
        return status.st_size, status.st_mtime_ns
    return stat.S_ISDIR(status.st_mode) or None
