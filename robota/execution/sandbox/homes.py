"""Where the sandbox's private homes are kept: one for each project, and more for sessions side by side."""

import fcntl
import hashlib
import itertools
import os
import shlex
from contextlib import ExitStack, suppress
from pathlib import Path

from robota.system.paths import data_dir, real


def homes_dir() -> Path:
    return real(data_dir()) / "homes"


def claim_home(project: Path, until: ExitStack) -> Path:
    """The project's first that no other session is using. Two overlays must not share their changes."""
    folder = homes_dir() / hashlib.sha256(os.fsencode(project)).hexdigest()[:16]
    homes_dir().mkdir(0o700, parents=True, exist_ok=True)
    numbers = itertools.count(1)
    while True:
        (home := folder / str(next(numbers))).mkdir(parents=True, exist_ok=True)
        with ExitStack() as attempt, suppress(BlockingIOError):
            descriptor = os.open(home, os.O_RDONLY | os.O_DIRECTORY)
            attempt.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            until.push(attempt.pop_all())
            return home


def size_of_homes() -> int:
    """In bytes on the disk."""
    blocks = {}
    for folder, _, names in os.walk(homes_dir()):
        for name in names:
            with suppress(OSError):
                status = os.lstat(os.path.join(folder, name))
                blocks[status.st_ino] = status.st_blocks
    return sum(blocks.values()) * 512


def clearing_command() -> str:
    """Go and the kernel both leave folders that even their owner may not write to."""
    folder = shlex.quote(str(homes_dir()))
    return f"chmod -R u+rwX {folder} && rm -rf {folder}"
