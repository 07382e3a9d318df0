"""The one way in which robota replaces a file."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path


def write_atomically(path: Path, data: bytes, *, mode: int | None = None, sync: bool = True) -> None:
    """Leave the old content or the new, never a mixture. Links, owner and attributes survive.

    Without `mode`, an existing file keeps its own and a new one follows the umask. `sync=False` is for data
    that can be rebuilt, and so need not survive a power cut.
    """
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    old = target.stat() if target.exists() else None
    if mode is None and old:
        mode = stat.S_IMODE(old.st_mode)
    if old and old.st_nlink > 1:
        _write_in_place(target, data)
        if mode != stat.S_IMODE(old.st_mode) and mode is not None:
            target.chmod(mode)
        return
    draft = _write_beside(target, data, "tmp", 0o666 if mode is None else 0o600, sync)
    try:
        if old:
            _copy_metadata(target, old, draft)
        if mode is not None:
            draft.chmod(mode)
        draft.replace(target)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def _write_beside(target: Path, data: bytes, suffix: str, mode: int, sync: bool) -> Path:
    path = target.with_name(f".{target.name[:40]}.robota-{os.urandom(4).hex()}.{suffix}")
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


def _write_in_place(target: Path, data: bytes) -> None:
    # A rename would part the file from its other hard links. The backup stays only if this is cut short.
    previous = target.read_bytes()
    backup = _write_beside(target, previous, "bak", 0o600, sync=True)
    try:
        _overwrite(target, data)
    except OSError:
        if target.read_bytes() != previous:
            _overwrite(target, previous)
        backup.unlink()
        raise
    backup.unlink()


def _overwrite(target: Path, data: bytes) -> None:
    with target.open("r+b") as file:
        file.write(data)
        file.truncate()
        os.fsync(file.fileno())


def _copy_metadata(source: Path, status: os.stat_result, draft: Path) -> None:
    # Only root may give a file away, but anyone may keep a group that they belong to.
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):
            os.chown(draft, owner, group)
    if sys.platform == "linux":
        with suppress(OSError):
            for name in os.listxattr(source):
                with suppress(OSError):
                    os.setxattr(draft, name, os.getxattr(source, name))
