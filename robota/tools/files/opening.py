"""What Read, Write and Edit share: naming a file, opening it safely, and saying why that failed."""

import errno
import os
import stat
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import Self

from pydantic import AliasChoices, Field

from robota.core.errors import ToolError
from robota.system.encoding import shown
from robota.system.paths import names_in, real, shorten
from robota.system.text import clean, nearest
from robota.tools.arguments import ToolArgs
from robota.tools.base import Workspace
from robota.tools.files.matching import fold

MAX_FILE_BYTES = 32_000_000  # for what must be held whole: a file to change, or an image

_NEXT_STEPS = {
    errno.EACCES: "The operating system forbids it: check the owner and mode with `ls -l`.",
    errno.ENOTDIR: "A part of that path is a file, not a directory.",
    errno.ELOOP: "Its symbolic links form a loop.",
    errno.ENOSPC: "Free some space, then try again.",
}


class FileArgs(ToolArgs):
    file_path: str = Field(
        min_length=1, max_length=4096, validation_alias=AliasChoices("filePath", "file_path", "path")
    )
    _renamed: bool = False

    def with_real_name(self, workspace: Workspace) -> Self:
        """If the file is missing and exactly one has a name that looks the same, that one is meant."""
        path = workspace.resolve(self.file_path)
        if os.path.lexists(path) or not (real := _look_alike(path)):
            return self
        name = real if os.path.isabs(self.file_path) else os.path.relpath(real, workspace.cwd)
        args = self.model_copy(
            update={"file_path": os.path.join(".", name) if str(name)[0] == "~" else str(name)}
        )
        args._renamed = True
        return args

    def name_note(self) -> str:
        if not self._renamed:
            return ""
        return f"[The file's real name is {shown(self.file_path)}, that is {self.file_path!a}.]\n"


def _look_alike(path: Path) -> Path | None:
    def look(name: str) -> str:
        return fold(unicodedata.normalize("NFKC", name))

    found = Path(path.anchor)
    for part in path.parts[1:]:
        names = [part]
        if not os.path.lexists(found / part):
            names = [name for name in names_in(found) if look(name) == look(part) and name == clean(name)]
        if len(names) != 1:
            return None
        found /= names[0]
    return found


def label(path: Path, workspace: Workspace) -> str:
    return shown(shorten(path, workspace.cwd))


@contextmanager
def explained(path: Path, workspace: Workspace) -> Iterator[None]:
    """Turn what the operating system says into an error with a next step."""
    name = label(path, workspace)
    try:
        yield
    except FileNotFoundError as error:
        raise ToolError(f"{name} does not exist.", _suggest(path, workspace)) from error
    except UnicodeEncodeError as error:
        raise ToolError(
            f"The name {name} cannot be spelt in this locale.", "Reach it through Bash."
        ) from error
    except OSError as error:
        step = _NEXT_STEPS.get(error.errno or 0, "Check the path and its file system.")
        raise ToolError(f"Cannot use {name}: {(error.strerror or str(error)).lower()}.", step) from error


def _suggest(path: Path, workspace: Workspace) -> str:
    if os.path.islink(path):
        return "It is a symbolic link whose target is missing."
    if not os.path.isdir(workspace.cwd):
        return f"The working directory was deleted. Give a full path, such as one under {workspace.root}."
    name = nearest(path.name, names_in(path.parent)[:5_000])
    if name and workspace.may_read(path.parent / name):
        if name != clean(name):
            return "A file with a similar name does, but that name is not valid UTF-8. Reach it through Bash."
        return f"Did you mean {label(path.parent / name, workspace)}?"
    return "Look for it with Glob, or create it with Write."


def open_regular(path: Path, name: str) -> BufferedReader:
    """Opening a pipe can wait for ever, and opening a device can act on it, so neither is opened."""
    mode = path.stat().st_mode
    if stat.S_ISDIR(mode):
        raise ToolError(f"{name} is a directory.", "Name a file in it.")
    if not stat.S_ISREG(mode):
        kind = "a pipe" if stat.S_ISFIFO(mode) else "a socket" if stat.S_ISSOCK(mode) else "a device"
        raise ToolError(f"{name} is {kind}, not a file.", "If you need it, use Bash with a timeout.")
    if path.name == "environ" or path.is_symlink():
        _refuse_environment(path, name)
    return open(path, "rb", opener=lambda path, flags: os.open(path, flags | os.O_NONBLOCK))


def _refuse_environment(path: Path, name: str) -> None:
    if real(path).match("/proc/*/environ") or real(path).match("/proc/*/task/*/environ"):
        raise ToolError(f"{name} is a process's environment, which may hold keys.", "Run env for your own.")
