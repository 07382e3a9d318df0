"""What each file of a git directory is, which decides whether and how it is carried over."""

import re
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto

from robota.execution.sandbox.git_copy.folder import Folder, Stamps, stamp_of

_TREE = re.compile(r"(worktrees/[^/]+/)?(.*)", re.DOTALL)
_OWN_FOLDERS = {"refs", "logs", "reftable", "hooks", "info", "rebase-merge", "rebase-apply", "sequencer"}
# Other programs keep their stores here too, and those can be of any size.
_MOST_FOREIGN_FILES, _MOST_FOREIGN_BYTES = 2_000, 32 << 20


class Kind(Enum):
    REFS = auto()
    INDEX = auto()
    OPERATION = auto()  # the state of a merge, a rebase, a bisect and the like
    LINK = auto()  # between a linked worktree and its repository
    CONFIG = auto()
    LARGE_FILE = auto()  # of Git LFS
    TRANSIENT = auto()
    PRIVATE = auto()  # hooks, and whatever else is not known to be mere data


_PATTERNS = {
    Kind.TRANSIENT: r".*\.lock|gc\.(log|pid)|info/refs|packed-refs\.new"
    r"|index\..*|next-index-.*|lfs/(tmp|cache)/.*",
    Kind.REFS: r"HEAD|packed-refs|refs|(refs|logs|reftable)/.*",
    Kind.INDEX: r"index|sharedindex\.\w+",
    Kind.OPERATION: r"[A-Z_]+_(HEAD|EDITMSG)|(MERGE|BISECT|SQUASH)_[A-Z_]+|AUTO_MERGE|shallow|locked"
    r"|(rebase-merge|rebase-apply|sequencer|rr-cache)/.*",
    Kind.LINK: r"gitdir|commondir",
    Kind.CONFIG: r"config",
    Kind.LARGE_FILE: r"lfs/.*",
}
_KINDS = re.compile("|".join(f"(?P<{kind.name}>{text})" for kind, text in _PATTERNS.items()), re.DOTALL)


def split(name: str) -> tuple[str, str]:
    """The prefix of its working tree, which is empty for the main one, and the rest."""
    match = _TREE.fullmatch(name)
    return (match[1] or "", match[2]) if match else ("", name)


def kind_of(name: str) -> Kind:
    prefix, rest = split(name)
    kind = Kind[match.lastgroup or ""] if (match := _KINDS.fullmatch(rest)) else Kind.PRIVATE
    is_misplaced = kind in (Kind.CONFIG, Kind.LARGE_FILE) if prefix else kind is Kind.LINK
    return Kind.PRIVATE if is_misplaced else kind


def _is_gits(folder: str) -> bool:
    return folder == "worktrees" or split(f"{folder}/")[1].partition("/")[0] in ("", *_OWN_FOLDERS)


def listing(folder: Folder, *, whole: bool) -> Stamps:
    """All but objects and submodules. Unless `whole`, also without the large stores of other programs."""
    stamps = folder.stamps("", _is_gits)
    for name in folder.folders(""):
        if name not in ("objects", "modules") and not _is_gits(name) and (whole or _is_small(folder, name)):
            stamps |= folder.stamps(f"{name}/")
    return {name: stamp for name, stamp in stamps.items() if split(name)[1] not in ("objects", "modules")}


def _is_small(folder: Folder, name: str) -> bool:
    size = 0
    for count, (_, entry) in enumerate(folder.walk(f"{name}/", lambda _: True)):
        with suppress(FileNotFoundError):
            size += entry.stat(follow_symlinks=False).st_size
        if count > _MOST_FOREIGN_FILES or size > _MOST_FOREIGN_BYTES:
            return False
    return True


def glance(folder: Folder) -> Stamps:
    """Far cheaper than a listing, and it changes with whatever git does.

    Git replaces a ref by a rename, which shows in the folder. Only the stash's reflog changes by itself.
    """

    def enters(name: str) -> bool:
        return _is_gits(name) and split(name)[1] != "logs"

    stamps = {"stash": folder.stamp("logs/refs/stash") or ""}
    for name, entry in folder.walk("", enters):
        if not name.endswith(".sample") and (not name.startswith("refs/") or entry.is_dir()):
            with suppress(FileNotFoundError):
                stamps[name] = stamp_of(entry.stat(follow_symlinks=False))
    return stamps


def submodules(folder: Folder, prefix: str) -> Iterator[str]:
    """The git directories of one working tree's submodules, but not those of their own submodules."""

    def is_module(name: str) -> bool:
        return folder.stamp(f"{name}/HEAD") is not None

    for name, entry in folder.walk(f"{prefix}modules/", lambda name: not is_module(name)):
        if entry.is_dir(follow_symlinks=False) and is_module(name):
            yield name
