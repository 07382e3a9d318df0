"""Linux's own list of the names that changed, which spares a project most of its scans."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

# On a network or a virtual machine's shared folder, files change without this kernel hearing of it.
_LOCAL = {"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs", "overlay"}
# A folder's watch misses a write through a hard link that is elsewhere. Files get their own watches up to
# this many, since the user's other programs need some too.
_MOST_WATCHES_FOR_FILES = 2_000


class Journal:
    """The kernel queues an event before the call that caused it returns, so there is nothing to wait for."""

    def __init__(self, root: str) -> None:
        """Raises OSError wherever the list could be incomplete."""
        if sys.platform != "linux" or not _on_one_local_disk(root):
            raise OSError("changes here are not all reported")
        from inotify_simple import INotify, flags, masks  # type: ignore[import-untyped]

        self._root, self._inotify = root, INotify()
        self._paths: dict[int, str] = {}
        self._mask = masks.ALL_EVENTS & ~(flags.ACCESS | flags.OPEN | flags.CLOSE_NOWRITE) | flags.DONT_FOLLOW
        self._of_folder, self._ended = int(flags.ISDIR), int(flags.IGNORED)
        self.complete = True

    def close(self) -> None:
        self._inotify.close()

    def watch(self, path: str) -> None:
        """Call this before the file or folder is read."""
        if len(self._paths) >= _MOST_WATCHES_FOR_FILES and not _is_folder(path):
            return
        try:
            self._paths[self._inotify.add_watch(self._root + path, self._mask)] = path
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            pass  # its parent reports when that changes
        except OSError:  # the user's limit on watches
            self.complete = False

    def take(self) -> set[str] | None:
        """The paths touched since the last call. None if the queue overflowed or a folder itself changed."""
        touched, whole = set(), False
        for event in self._inotify.read(timeout=0):
            watched = self._paths.get(event.wd, "")  # an overflow has no watch, so it counts as the root
            touched.add(path := watched + event.name)
            whole |= bool(event.mask & self._of_folder) or _is_folder(path)
            if event.mask & self._ended:
                self._paths.pop(event.wd, None)
        return None if whole else touched


def _is_folder(path: str) -> bool:
    return path[-1:] in ("", "/")


def _on_one_local_disk(root: str) -> bool:
    kinds = {}
    with suppress(OSError):
        for row in Path("/proc/self/mounts").read_bytes().splitlines():
            _, place, kind, *_ = row.split(b" ")
            place = re.sub(rb"\\([0-7]{3})", lambda match: bytes([int(match[1], 8)]), place)
            kinds[os.path.join(os.fsdecode(place), "")] = os.fsdecode(kind)
    above = max((place for place in kinds if root.startswith(place)), key=len, default="")
    return kinds.get(above) in _LOCAL and not any(place.startswith(root) for place in kinds.keys() - {root})
