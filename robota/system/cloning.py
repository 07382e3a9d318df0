"""Copying a file of any size, at no cost where the file system can share its blocks."""

import fcntl
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

_FICLONE = 0x40049409  # in `fcntl` from Python 3.12 on
_CLONE_NOFOLLOW = 1
_CHUNK_BYTES = 1 << 26


def clone_file(source: str | Path, target: Path, mode: int = 0o600) -> None:
    """`target` must not exist, and a failure leaves none. Never follows a link or waits for a pipe."""
    if sys.platform == "darwin" and _clone_on_apfs(source, target):
        target.chmod(mode)
        return
    with (
        open(os.open(source, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as reader,
        open(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as writer,
    ):
        try:
            if not _copy_in_kernel(reader.fileno(), writer.fileno()):
                shutil.copyfileobj(reader, writer)  # from where the kernel left off
                writer.flush()
        except BaseException:
            target.unlink()
            raise


def _copy_in_kernel(source: int, target: int) -> bool:
    if sys.platform == "linux":
        with suppress(OSError):
            fcntl.ioctl(target, _FICLONE, source)
            return True
        with suppress(OSError):
            while os.sendfile(target, source, None, _CHUNK_BYTES):
                pass
            return True
    return False


def _clone_on_apfs(source: str | Path, target: Path) -> bool:
    import ctypes

    clonefile = ctypes.CDLL(None).clonefile
    return not os.path.islink(source) and not clonefile(os.fsencode(source), bytes(target), _CLONE_NOFOLLOW)
