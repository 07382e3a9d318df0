"""The one way in which robota replaces a file."""

import errno
import os
import re
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

Content = bytes | Path  # a path is that of a file which holds it


def write_atomically(path: Path, data: Content, *, mode: int | None = None, sync: bool = True) -> None:
    """Leave the old content or the new, never a mixture. Links, owner and attributes survive.

    Where a rename is impossible or would lose those, the file is backed up and overwritten in place.

    Without `mode`, an existing file keeps its own and a new one follows the umask. `sync=False` is for data
    that can be rebuilt, and so need not survive a power cut.
    """
    target = Path(os.path.realpath(path))
    old = _status(target)
    if old is None:
        target.parent.mkdir(parents=True, exist_ok=True)
    elif mode is None:
        mode = stat.S_IMODE(old.st_mode)
    if not _swap(target, old, data, mode, sync):
        _write_in_place(target, data.read_bytes() if isinstance(data, Path) else data, mode)


def replace_name(path: Path, data: Content, mode: int) -> None:
    """Put a new file or link, as `mode` says, under this name. What the name is linked to stays as it is."""
    if stat.S_ISLNK(mode):
        os.symlink(data, draft := _draft_beside(path, "tmp"))
    else:
        draft = _write_beside(path, data, "tmp", 0o600, sync=True)
        _set_mode(draft, stat.S_IMODE(mode))
    try:
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _draft_beside(target: Path, suffix: str) -> Path:
    return target.with_name(f".{target.name[:40]}.robota-{os.urandom(4).hex()}.{suffix}")


def remove_drafts(directory: Path, names: Iterable[str]) -> None:
    """Those that a kill left beside these files."""
    stems = {name[:40] for name in names}
    with suppress(OSError):
        for name in os.listdir(directory):
            if (draft := re.fullmatch(r"(?s)\.(.*)\.robota-[0-9a-f]{8}\.tmp", name)) and draft[1] in stems:
                (directory / name).unlink()


def _status(target: Path) -> os.stat_result | None:
    try:
        status = target.stat()
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(target))
    if not stat.S_ISREG(status.st_mode):  # a rename would put a file where a pipe or a device was
        raise OSError(errno.EINVAL, "Not a regular file", str(target))
    return status


def _swap(target: Path, old: os.stat_result | None, data: Content, mode: int | None, sync: bool) -> bool:
    """False where a rename is impossible, or would lose the file's owner or its other hard links."""
    if old and (old.st_nlink > 1 or not os.access(target.parent, os.W_OK)):
        return False
    draft = _write_beside(target, data, "tmp", 0o666 if mode is None else 0o600, sync)
    try:
        if old and not _copy_metadata(target, old, draft) and os.access(target, os.W_OK):
            return False
        if mode is not None:
            _set_mode(draft, mode)
        draft.replace(target)
    except OSError as error:
        if old and error.errno == errno.EBUSY:  # the file is a mount point, as is common in containers
            return False
        raise
    finally:
        draft.unlink(missing_ok=True)
    if sync:
        _sync_directory(target.parent)
    return True


def _write_beside(target: Path, data: Content, suffix: str, mode: int, sync: bool) -> Path:
    path = _draft_beside(target, suffix)
    if isinstance(data, Path):
        from robota.system.cloning import clone_file

        clone_file(data, path, mode)
        descriptor, data = os.open(path, os.O_WRONLY), b""
    else:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            if sync:
                os.fsync(descriptor)
    except BaseException:
        path.unlink(missing_ok=True)
        raise
    return path


def _write_in_place(target: Path, data: bytes, mode: int | None) -> None:
    """The old content is put back on failure. Its backup stays only if that fails too, or on a kill."""
    import tempfile

    previous = target.read_bytes()
    if mode is not None:
        _set_mode(target, mode)  # first, since the new content may be the reason for a stricter mode
    directory = target.parent if os.access(target.parent, os.W_OK) else Path(tempfile.gettempdir())
    backup = _write_beside(directory / target.name, previous, "bak", 0o600, sync=True)
    try:
        _overwrite(target, data)
    except BaseException:
        if target.read_bytes() != previous:
            _overwrite(target, previous)
        backup.unlink()
        raise
    backup.unlink()


def _set_mode(path: Path, mode: int) -> None:
    # Only when it differs: some file systems, and other people's files, refuse any chmod.
    if stat.S_IMODE(path.stat().st_mode) != mode:
        path.chmod(mode)


def _sync_directory(directory: Path) -> None:
    with suppress(OSError):  # not every file system can
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _overwrite(target: Path, data: bytes) -> None:
    with target.open("r+b") as file:
        file.write(data)
        file.truncate()
        os.fsync(file.fileno())


def _copy_metadata(source: Path, status: os.stat_result, draft: Path) -> bool:
    """Whether the owner and group could be kept."""
    # Only root may give a file away, but anyone may keep a group that they belong to.
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):
            os.chown(draft, owner, group)
    if sys.platform == "linux":
        with suppress(OSError):
            for name in os.listxattr(source):
                with suppress(OSError):
                    os.setxattr(draft, name, os.getxattr(source, name))
    copied = draft.stat()
    return (copied.st_uid, copied.st_gid) == (status.st_uid, status.st_gid)
