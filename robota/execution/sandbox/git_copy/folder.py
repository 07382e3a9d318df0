"""Reading and writing in a folder that a running command may change. No link in it is ever followed."""

import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_MAX_BYTES = 1 << 30  # a sparse file costs a command nothing, and must not fill robota's memory
_MAX_DEPTH = 100

Stamps = dict[str, str]  # by name, a value that changes whenever the file does


class Content(NamedTuple):
    data: bytes  # of a link, its target
    mode: int = stat.S_IFREG | 0o666
    written: int | None = None  # git compares the time of the index with those of its entries

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)


def stamp_of(status: os.stat_result) -> str:
    return f"{status.st_ctime_ns}:{status.st_ino}:{status.st_size}"


class Folder:
    """Names are relative, with `/` between their parts."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def walk(self, start: str, enters: Callable[[str], bool]) -> Iterator[tuple[str, os.DirEntry[str]]]:
        """Each entry below `start`, which is empty or ends with `/`. Use an entry before taking the next."""
        waiting = [start]
        while waiting:
            with (
                suppress(FileNotFoundError, NotADirectoryError),
                self._parent(folder := waiting.pop()) as (parent, _),
                os.scandir(parent) as entries,
            ):
                for entry in entries:
                    yield (name := folder + entry.name), entry
                    if entry.is_dir(follow_symlinks=False) and name.count("/") < _MAX_DEPTH and enters(name):
                        waiting.append(f"{name}/")

    def stamps(self, start: str = "", enters: Callable[[str], bool] = lambda _: True) -> Stamps:
        """Of files and links."""
        found = {}
        for name, entry in self.walk(start, enters):
            if entry.is_symlink() or entry.is_file(follow_symlinks=False):
                with suppress(FileNotFoundError):
                    found[name] = stamp_of(entry.stat(follow_symlinks=False))
        return found

    def folders(self, start: str) -> list[str]:
        """Those directly in `start`."""
        return [name for name, it in self.walk(start, lambda _: False) if it.is_dir(follow_symlinks=False)]

    def stamp(self, name: str) -> str | None:
        with suppress(FileNotFoundError, NotADirectoryError), self._parent(name) as (parent, leaf):
            status = os.lstat(leaf, dir_fd=parent)
            return stamp_of(status) if stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFLNK) else None
        return None

    def open(self, name: str) -> BinaryIO:
        with self._parent(name) as (parent, leaf):
            descriptor = os.open(leaf, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise FileNotFoundError(f"{name} is no plain file")
        return open(descriptor, "rb")

    def read(self, name: str) -> Content | None:
        with suppress(FileNotFoundError, NotADirectoryError), self._parent(name) as (parent, leaf):
            if stat.S_ISLNK(mode := os.lstat(leaf, dir_fd=parent).st_mode):
                return Content(os.fsencode(os.readlink(leaf, dir_fd=parent)), mode)
            with self.open(name) as file:
                if (status := os.fstat(file.fileno())).st_size > _MAX_BYTES:
                    raise OSError(f"{name} is too large")
                return Content(file.read(status.st_size), status.st_mode, status.st_mtime_ns)
        return None

    def data(self, name: str) -> bytes:
        """Empty unless it is a plain file."""
        content = self.read(name)
        return content.data if content and not content.is_link else b""

    def write(self, name: str, content: Content) -> str:
        """Replace whatever has this name, in one step. Returns the new stamp."""
        draft = f".robota-{os.urandom(4).hex()}.lock"  # git passes over such a name among its refs
        with self._parent(name, create=True) as (parent, leaf):
            try:
                _create(draft, parent, content)
                with suppress(FileNotFoundError):
                    if stat.S_ISDIR(os.lstat(leaf, dir_fd=parent).st_mode):
                        shutil.rmtree(leaf, dir_fd=parent)
                os.replace(draft, leaf, src_dir_fd=parent, dst_dir_fd=parent)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=parent)
            return stamp_of(os.lstat(leaf, dir_fd=parent))

    def make_folder(self, name: str) -> None:
        with self._parent(f"{name}/", create=True):
            pass

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError, NotADirectoryError), self._parent(name) as (parent, leaf):
            if stat.S_ISDIR(os.lstat(leaf, dir_fd=parent).st_mode):
                shutil.rmtree(leaf, dir_fd=parent)
            else:
                os.unlink(leaf, dir_fd=parent)

    def remove_empty_parents(self, name: str) -> None:
        with suppress(OSError):
            while name := name.rpartition("/")[0]:
                with self._parent(name) as (parent, leaf):
                    os.rmdir(leaf, dir_fd=parent)

    def move_out(self, name: str, target: Path) -> None:
        """For a folder."""
        with self._parent(name) as (parent, leaf):
            os.rename(leaf, target, src_dir_fd=parent)
        if not stat.S_ISDIR(target.lstat().st_mode):
            target.unlink()
            raise NotADirectoryError(name)

    @contextmanager
    def _parent(self, name: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        *folders, leaf = name.split("/")
        descriptor = os.open(self.path, _DIRECTORY)
        try:
            for folder in folders:
                inner = _enter(folder, descriptor, create)
                os.close(descriptor)
                descriptor = inner
            yield descriptor, leaf
        finally:
            os.close(descriptor)


def _enter(name: str, parent: int, create: bool) -> int:
    try:
        return os.open(name, _DIRECTORY, dir_fd=parent)
    except (FileNotFoundError, NotADirectoryError) as error:
        if not create:
            raise
        if isinstance(error, NotADirectoryError):
            os.unlink(name, dir_fd=parent)
    with suppress(FileExistsError):
        os.mkdir(name, dir_fd=parent)
    return os.open(name, _DIRECTORY, dir_fd=parent)


def _create(name: str, parent: int, content: Content) -> None:
    if content.is_link:
        os.symlink(content.data, os.fsencode(name), dir_fd=parent)
        return
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    with open(os.open(name, flags, content.mode & 0o777, dir_fd=parent), "wb") as file:
        file.write(content.data)
        file.flush()
        if content.written is not None:
            os.utime(file.fileno(), ns=(content.written, content.written))
