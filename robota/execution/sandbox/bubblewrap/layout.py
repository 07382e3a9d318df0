"""The mounts of one command: what it finds at each path."""

import os
import stat
from collections.abc import Iterable
from enum import Enum
from pathlib import Path

from robota.execution.sandbox.bubblewrap.mount_placeholders import MountPlaceholders
from robota.system.paths import names_in, real

SYSTEM = ("--dev", "/dev", "--proc", "/proc")
TMP = Path("/tmp")


class MountKind(Enum):
    """What a command finds at a path, and below it as far as the next mount."""

    WRITABLE = "--bind"
    READ_ONLY = "--ro-bind"
    PRIVATE = "private"  # the sandbox's own directory, in place of the host's
    MASKED = "masked"


class Layout(dict[Path, MountKind]):
    """The mounts of one command. Every path is free of links."""

    def at(self, path: Path) -> MountKind:
        while (kind := self.get(path)) is None:
            path = path.parent
        return kind

    def reveal(self, paths: Iterable[Path]) -> None:
        """Keep what commands rely on, although it lies in a directory that the sandbox replaces."""
        for path in paths:
            if os.path.exists(path) and path not in self and self.at(path) is MountKind.PRIVATE:
                self[path] = MountKind.READ_ONLY

    def protect(self, path: Path, placeholders: MountPlaceholders, content: bytes | None = None) -> None:
        """Make it read-only. If it is absent, its placeholder is a directory, or a file with `content`."""
        given, path = path, real(path)
        if given != path or path.is_symlink():
            for link in filter(os.path.islink, (given, *given.parents)):
                self.freeze(real(link.parent))  # nothing can be mounted on a link, so it could be replaced
        while not os.path.isdir(path.parent):
            path, content = path.parent, None
        if self.at(path) is MountKind.WRITABLE and placeholders.occupy(path, content):
            self[path] = MountKind.READ_ONLY

    def freeze(self, directory: Path, *, except_hidden: bool = False) -> None:
        """Nothing can be added to it or taken from it, but what it holds stays writable."""
        if self.at(directory) is not MountKind.WRITABLE:
            return
        self[directory] = MountKind.READ_ONLY
        for child in children(directory):
            if not child.is_symlink() and not (except_hidden and child.name.startswith(".")):
                self.setdefault(child, MountKind.WRITABLE)

    def mask(self, paths: Iterable[Path]) -> None:
        for path in sorted({real(path) for path in paths}):
            if os.path.exists(path) and self.at(path) in (MountKind.WRITABLE, MountKind.READ_ONLY):
                self[path] = MountKind.MASKED
        for path in [path for path in self if MountKind.MASKED in map(self.get, path.parents)]:
            del self[path]

    def pin(self) -> None:
        """Make each writable parent of a mount a mount too. Renaming it would otherwise free the path."""
        for parent in {parent for path in self for parent in path.parents}:
            if self.at(parent) is MountKind.WRITABLE:
                self[parent] = MountKind.WRITABLE

    def arguments(self, temporary: Path, extra: Iterable[tuple[MountKind, Path, Path]]) -> list[str]:
        """`extra` are mounted last, each as (kind, source, place), and may lie in a masked directory."""
        mounts: list[str] = []
        seals: list[str] = []
        for path, kind in sorted(self.items()):  # parents first
            name = str(path)
            if kind is MountKind.PRIVATE:
                mounts += ["--bind", str(temporary), name] if path == TMP else ["--tmpfs", name]
            elif kind is not MountKind.MASKED:
                mounts += [kind.value, name, name, *(SYSTEM if name == "/" else ())]
            elif path.is_dir():
                mounts += ["--tmpfs", name]
                seals += ["--remount-ro", name]
            else:
                mounts += ["--ro-bind", os.devnull, name]  # a bind mount refuses to open a device
        for kind, source, place in extra:
            mounts += [kind.value, str(source), str(place)]
        return mounts + seals

    def having(self, kind: MountKind) -> list[Path]:
        return [path for path, each in self.items() if each is kind]


def children(directory: Path) -> list[Path]:
    return [directory / name for name in names_in(directory)]


def stamp(path: Path) -> tuple[int, int, int] | None:
    """A value that changes whenever the file does. None if it is absent, or an empty placeholder."""
    try:
        status = path.stat()
    except OSError:
        return None
    if status.st_mode & stat.S_ISVTX and not status.st_size and stat.S_ISREG(status.st_mode):
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns
