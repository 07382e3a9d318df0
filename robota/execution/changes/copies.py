"""A private copy of the project's files, which has the old content of whatever a command turns out to change.

It is one file of records that only grows. Read up to a mark, it gives the project as it was at that moment,
which is how a command is still undone after robota was killed.
"""

import fcntl
import os
import struct
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from robota.core.errors import RobotaError

NOT_KEPT, CACHE = -1, -2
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
    place: int  # where its record starts if its content (a folder's names) is kept, or NOT_KEPT or CACHE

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

    def read(self, entry: Entry) -> bytes:
        return self._record(entry.place)[2]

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
        if disk.f_blocks and left < self.size + coming + min(
            disk.f_blocks * disk.f_frsize // 20, 500_000_000
        ):
            raise NotCoveredError("a copy of the project would leave too little room on the disk")
        if os.pwrite(self._file.fileno(), self._pending, self._written) != len(self._pending):
            raise NotCoveredError("the disk is full")
        self._written = self.size
        self._pending.clear()


def sweep(own: Path) -> None:
    """Free the copies of other sessions that were killed and never resumed."""
    for path in own.parent.parent.glob(f"*/{own.name}"):
        with suppress(OSError), path.open("rb") as file:
            if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()
