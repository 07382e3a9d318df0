"""File contents by hash, and reading a file without following links."""

import hashlib
import os
import stat
import zlib
from dataclasses import dataclass
from pathlib import Path

from robota.system.atomic import write_atomically

MAX_CONTENT_BYTES = 64_000_000  # more than Write or Edit handles, so a larger file has changed since


def content_id(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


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
    """One compressed file for each content. With no index or lock, the directory can simply be copied."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._size: int | None = None

    def create(self) -> None:
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)

    def put(self, data: bytes, *, sync: bool = False) -> str:
        name = content_id(data)
        if self.get(name) is None:
            self.create()
            packed = zlib.compress(data, 1)
            write_atomically(self.directory / name, packed, mode=0o600, sync=sync)
            if self._size is not None:
                self._size += len(packed)
        return name

    def get(self, name: str) -> bytes | None:
        """None if it is missing or damaged."""
        try:
            data = zlib.decompress((self.directory / os.path.basename(name)).read_bytes())
        except (OSError, zlib.error):
            return None
        return data if content_id(data) == name else None

    def size(self) -> int:
        if self._size is None:
            files = self.directory.iterdir() if os.path.lexists(self.directory) else ()
            self._size = sum(path.stat().st_size for path in files)
        return self._size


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
