"""A private copy of the project's files, which has the old content of whatever a command turns out to change.

It is one file of records that only grows. Read up to a mark, it gives the project as it was at that moment,
which is how a command is still undone after robota was killed. Large contents are in a folder beside it.
"""

import fcntl
import os
import shutil
import struct
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from robota.core.errors import RobotaError
from robota.system.atomic import Content
from robota.system.cloning import clone_file

NOT_KEPT, CACHE = -1, -2
ENTERED, NAMES_ONLY = 0, 1  # the places of a folder: its files are kept, or only their names
_BUFFER_BYTES = 1 << 20
_ABANDONED_SECONDS = 7 * 24 * 3600


class NotCoveredError(RobotaError):
    """Why a command's changes cannot be undone."""


class Entry(NamedTuple):
    """A file, a link or a folder, as it was last seen."""

    mode: int
    size: int
    links: int
    stamp: int  # changes whenever the file does
    ignored: bool
    settled: bool  # older than a tick of the clock, so that any later write must change the stamp
    place: int  # where its record starts if its content is kept, or one of the values above

    @property
    def kept(self) -> bool:
        return self.place >= 0


class Copies:
    _head = struct.Struct("<4q2?qIII")  # an Entry, the lengths of its name and content, and their checksum

    def __init__(self, path: Path, mark: int = 0) -> None:
        """Starts empty, or with what a killed robota had written up to `mark`."""
        for folder in (path.parent.parent, path.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._written, self._pending = mark, bytearray()
        self._file = open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b", buffering=0)  # noqa: SIM115
        with suppress(OSError):  # it only tells `sweep` that the copy is in use
            fcntl.flock(self._file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        self._file.truncate(mark)
        self._large = _large_folder(path)
        self._large_bytes = 0
        self.superseded: set[int] = set()  # the places of large contents that only the current watch needs
        if not mark:
            shutil.rmtree(self._large, ignore_errors=True)

    @property
    def size(self) -> int:
        return self._written + len(self._pending)

    def close(self) -> None:
        self._file.close()

    def add(self, name: str, entry: Entry | None, data: bytes | None = None) -> Entry | None:
        """None records that the name is gone. With `data`, returns the entry with its new place."""
        if data is not None and entry:
            if len(self._pending) + len(data) > _BUFFER_BYTES:
                self._flush(len(data))
            entry = Entry(*entry[:-1], self.size)
        body = (path := os.fsencode(name)) + (data or b"")
        self._pending += self._head.pack(*entry or (0,) * 7, len(path), len(body), zlib.crc32(body))
        self._pending += body
        return entry

    def add_large(self, name: str, entry: Entry, source: str) -> Entry:
        """Raises NotCoveredError or OSError, and then has added nothing."""
        self._flush(entry.size)
        self._large.mkdir(mode=0o700, exist_ok=True)
        (target := self._large / str(self.size)).unlink(missing_ok=True)
        before = os.lstat(source)
        clone_file(source, target)
        if target.stat().st_size != entry.size or os.lstat(source).st_mtime_ns != before.st_mtime_ns:
            target.unlink()
            raise NotCoveredError("it is being written")
        self._large_bytes += entry.size
        return self.add(name, entry, b"") or entry

    def free_superseded(self) -> None:
        while self.superseded:
            with suppress(OSError):
                self._large_bytes -= (path := self._large / str(self.superseded.pop())).stat().st_size
                path.unlink()

    def source(self, entry: Entry) -> Content:
        data = self._record(entry.place)[2]
        return self._large / str(entry.place) if entry.size and not data else data

    def read(self, entry: Entry) -> bytes:
        return found.read_bytes() if isinstance(found := self.source(entry), Path) else found

    def is_same(self, one: Entry, other: Entry) -> bool:
        if one.size != other.size or one.place == other.place:
            return one.size == other.size
        first, second = self.source(one), self.source(other)
        if isinstance(first, Path) and isinstance(second, Path):
            return _same_bytes(first, second)
        return self.read(one) == self.read(other)

    def attach(self, data: bytes) -> int:
        """Keep something that is no file. Returns its place."""
        entry = self.add("", Entry(0, 0, 0, 0, False, False, NOT_KEPT), data)
        assert entry
        return entry.place

    def attachment(self, place: int) -> bytes:
        return self._record(place)[2]

    def replay(self) -> Iterator[tuple[str, Entry | None]]:
        place = 0
        while place < self._written:
            name, entry, _, place = self._record(place)
            if name:
                yield name, entry if entry.mode else None

    def mark(self) -> tuple[int, int]:
        """The size so far, and the time by the clock that stamps files, which lags behind the system's."""
        self._flush(0)
        os.utime(self._file.fileno())
        return self._written, os.fstat(self._file.fileno()).st_mtime_ns

    def _record(self, place: int) -> tuple[str, Entry, bytes, int]:
        *fields, name_size, size, checksum = self._head.unpack(self._bytes(place, self._head.size))
        body = self._bytes(place + self._head.size, size)
        if not size or zlib.crc32(body) != checksum:
            raise NotCoveredError("undo's copy of the project is damaged")
        return os.fsdecode(body[:name_size]), Entry(*fields), body[name_size:], place + self._head.size + size

    def _bytes(self, place: int, size: int) -> bytes:
        if place >= self._written:
            return bytes(self._pending[place - self._written : place - self._written + size])
        return os.pread(self._file.fileno(), min(size, self._written - place), place)

    def _flush(self, coming: int) -> None:
        """The copy leaves free as much as it takes, and a twentieth of the disk (at most 500 MB) besides."""
        disk = os.fstatvfs(self._file.fileno())
        left = disk.f_bavail * disk.f_frsize - len(self._pending) - coming
        if disk.f_blocks and left < self.size + self._large_bytes + coming + min(
            disk.f_blocks * disk.f_frsize // 20, 500_000_000
        ):
            raise NotCoveredError("a copy of the project would leave too little room on the disk")
        if os.pwrite(self._file.fileno(), self._pending, self._written) != len(self._pending):
            raise NotCoveredError("the disk is full")
        self._written = self.size
        self._pending.clear()


def _same_bytes(one: Path, other: Path) -> bool:
    """Not `filecmp`, which remembers its answers by name, size and time."""
    with one.open("rb") as first, other.open("rb") as second:
        while chunk := first.read(_BUFFER_BYTES):
            if chunk != second.read(_BUFFER_BYTES):
                return False
    return True


def _large_folder(copy: Path) -> Path:
    return copy.with_name(f"{copy.name}-large")


def remove(copy: Path) -> None:
    shutil.rmtree(_large_folder(copy), ignore_errors=True)
    copy.unlink()


def sweep(own: Path) -> None:
    """Free the copies of other sessions that were killed and never resumed."""
    for path in own.parent.parent.glob(f"*/{own.name}"):
        with suppress(OSError), path.open("rb") as file:
            if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                remove(path)
