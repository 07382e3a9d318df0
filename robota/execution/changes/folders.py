"""Telling folders of data, which undo keeps, from those that a build or an install makes again."""

import os
from contextlib import suppress
from dataclasses import dataclass

HISTORIES = {".git", ".hg", ".svn", ".jj"}
# These are left out unless git lists files in them.
_CACHES = {
    *("node_modules", "bower_components", ".pnpm-store", ".next", ".nuxt", ".svelte-kit", ".turbo"),
    *(".parcel-cache", "__pycache__", ".venv", "venv", ".tox", ".nox", ".cache", ".gradle", ".dart_tool"),
}
_CACHE_MARKERS = ("CACHEDIR.TAG", "pyvenv.cfg")
# These are left out only where git ignores them. Not `out`, which as often holds results.
_BUILDS = {"dist", "build", "target", "coverage", "htmlcov", "_build", "obj", ".build", "Pods", "DerivedData"}
BLOCK_BYTES = 4096  # the least that a file counts for


def is_cache(folder: str) -> bool:
    """It is absolute, and ends in a slash."""
    name = os.path.basename(folder[:-1])
    return name in _CACHES or any(os.path.lexists(folder + marker) for marker in _CACHE_MARKERS)


def is_in_build(path: str) -> bool:
    """It starts at the project's root, and ends in a slash if it is a folder's."""
    return not _BUILDS.isdisjoint(path.split("/")[:-1])


@dataclass(slots=True)
class Room:
    """What is left of the limits on data."""

    size: int
    files: int

    def reserve(self, folder: str) -> bool:
        """Whether all of the folder fits. Half a data set would cost much and be of little use."""
        size, files, waiting = self.size, self.files, [folder]
        while waiting:
            with suppress(OSError), os.scandir(waiting.pop()) as listing:
                for entry in listing:
                    if not entry.is_dir(follow_symlinks=False):
                        size -= max(entry.stat(follow_symlinks=False).st_size, BLOCK_BYTES)
                        files -= 1
                    elif entry.name not in HISTORIES | _BUILDS and not is_cache(f"{entry.path}/"):
                        waiting.append(entry.path)
                    if size < 0 or files < 0:
                        return False
        self.size, self.files = size, files
        return True
