"""Writing into a folder that commands can write too, where any name may be a link to the user's files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@contextmanager
def opened(base: Path, relative: Path) -> Iterator[int]:
    """A descriptor of the folder, which is made if need be. Whatever else is in its way is removed."""
    descriptor = os.open(base, _FOLDER)
    try:
        for name in relative.parts:
            with suppress(FileNotFoundError, IsADirectoryError):
                os.unlink(name, dir_fd=descriptor)
            with suppress(FileExistsError):
                os.mkdir(name, dir_fd=descriptor)
            descriptor, parent = os.open(name, _FOLDER, dir_fd=descriptor), descriptor
            os.close(parent)
        yield descriptor
    finally:
        os.close(descriptor)


def place_link(base: Path, relative: Path, target: str) -> None:
    with opened(base, relative.parent) as folder:
        with suppress(OSError):
            if os.readlink(relative.name, dir_fd=folder) == target:
                return
        _clear(relative.name, folder)
        os.symlink(target, relative.name, dir_fd=folder)


def place_file(base: Path, relative: Path, source: Path | None) -> None:
    """Move `source` there. Without one, only clear the place."""
    with opened(base, relative.parent) as folder:
        _clear(relative.name, folder)
        if source:
            os.replace(source, relative.name, dst_dir_fd=folder)


def _clear(name: str, folder: int) -> None:
    try:
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=folder)
    except IsADirectoryError:  # a tool's state from before the user had anything by that name
        os.rename(name, f"{name}.{os.urandom(4).hex()}", src_dir_fd=folder, dst_dir_fd=folder)
