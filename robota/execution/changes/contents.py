"""File contents by hash, and reading a file without following links."""

import hashlib
import os
import stat
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from robota.execution.changes.limits import LARGE_FILE_BYTES
from robota.system.atomic import Content, write_atomically

MAX_CONTENT_BYTES = 64_000_000  # the most that is read whole. It is more than Write or Edit handles
_RAW = ".raw"


def content_id(data: Content) -> str:
    if isinstance(data, bytes):
        return hashlib.sha256(data).hexdigest()
    with open(os.open(data, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


EMPTY = content_id(b"")


@dataclass(frozen=True, slots=True)
class State:
    content: str | None = None
    mode: int | None = None

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode or 0)

    def holds_same(self, other: "State") -> bool:
        return (self.content, self.is_link) == (other.content, other.is_link)


class Contents:
    """One file for each content. With no index or lock, the directory can simply be copied.

    A small one is compressed. A large one is not, so that it can be linked and cloned.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._sizes: dict[bool, int] = {}  # by whether the files are large

    def create(self) -> None:
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)

    def put(self, data: Content, *, sync: bool = False, is_final: bool = False) -> str:
        """`is_final` says that the file which holds it is never written again."""
        name = content_id(data)
        if self.source(name) is None:
            self.create()
            is_large = isinstance(data, Path)
            path = self.directory / (name + _RAW * is_large)
            if isinstance(data, bytes):
                write_atomically(path, zlib.compress(data, 1), mode=0o600, sync=sync)
            elif not (is_final and _link(data, path)):
                write_atomically(path, data, mode=0o600, sync=sync)
            if self._sizes:
                self._sizes[is_large] += path.stat().st_size
        return name

    def source(self, name: str) -> Content | None:
        """None if it is missing or damaged."""
        path = self.directory / os.path.basename(name)
        with suppress(OSError, zlib.error):
            if content_id(data := zlib.decompress(path.read_bytes())) == name:
                return data
        with suppress(OSError):
            if content_id(raw := Path(f"{path}{_RAW}")) == name:
                return raw
        return None

    def get(self, name: str) -> bytes | None:
        """None also if it is too large to hold in memory."""
        with suppress(OSError):
            if os.path.getsize(self.directory / (os.path.basename(name) + _RAW)) > MAX_CONTENT_BYTES:
                return None
        return found.read_bytes() if isinstance(found := self.source(name), Path) else found

    def size(self, *, large: bool) -> int:
        if not self._sizes:
            sizes = {False: 0, True: 0}
            for path in self.directory.iterdir() if os.path.lexists(self.directory) else ():
                sizes[path.suffix == _RAW] += path.stat().st_size
            self._sizes = sizes
        return self._sizes[large]


def _link(source: Path, target: Path) -> bool:
    try:
        target.hardlink_to(source)
    except OSError:
        return False
    return True


def content_in_place(path: str | Path, status: os.stat_result) -> Content:
    return Path(path) if status.st_size > LARGE_FILE_BYTES else read_in_place(path, status)


def id_in_place(path: str | Path, status: os.stat_result) -> str:
    return content_id(content_in_place(path, status))


def read_in_place(path: str | Path, status: os.stat_result) -> bytes:
    """A file's bytes or a link's target. Never follows a link, and never blocks on a pipe."""
    if stat.S_ISLNK(status.st_mode):
        return os.readlink(os.fsencode(path))
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        data = os.read(descriptor, status.st_size + 1)  # a file object would double the time of a first copy
    finally:
        os.close(descriptor)
    if len(data) != status.st_size:
        raise OSError(0, "it is being written")
    return data


def missing_parents(path: Path) -> int:
    return next((depth for depth, parent in enumerate(path.parents) if os.path.lexists(parent)), 0)
