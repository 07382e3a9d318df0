"""The index on its way into the copy and back.

A file that a Read rule hides is a device to git, and those of a hidden folder look deleted. So in the copy
they lie outside a sparse checkout: git moves their entries and leaves the files alone, which robota updates.
"""

import os
import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from robota.execution.sandbox.git_copy.folder import Content, Folder
from robota.execution.sandbox.git_copy.plumbing import GitDirectory
from robota.system import git, git_config

SPARSE = b"""
[core]
\tsparseCheckout = true
\tsparseCheckoutCone = false
[sparse]
\texpectFilesOutsideOfPatterns = true
"""
_UNSAFE_PATH = re.compile(r"(^|/)(\.\.?|\.git[. ]*|git~1|)(/|$)", re.IGNORECASE)
_LOCK_SECONDS = 2

Entries = dict[str, list[str]]  # by path: the mode, the id and the stage of each of its entries


class UnsafeIndex(Exception):
    """A later checkout would write outside the working tree, or into `.git`."""


def patterns(paths: Sequence[str], start: bytes) -> bytes:
    """Lines that name these paths, as in a `.gitignore`."""
    names = (re.sub(rb"[^\w/.\x80-\xff-]", rb"\\\g<0>", os.fsencode(path)) for path in paths)
    return b"".join(b"\n" + start + name for name in names if b"\n" not in name) + b"\n"


def skipped(directory: GitDirectory) -> list[str]:
    """What the user has told git to pass over. A sparse checkout would otherwise take that back."""
    return _tagged(directory, "S", ())


def with_hidden_skipped(base: GitDirectory, hidden: Sequence[str]) -> Content | None:
    with _draft(base) as draft:
        _flag(draft, "--skip-worktree", _tagged(draft, "H", hidden))
        return _content(draft, base)


def carry_index(
    base: GitDirectory,
    mine: GitDirectory,
    real: GitDirectory,
    tree: Path,
    hidden: Sequence[str],
    stamp: str | None,
) -> list[str]:
    """`stamp` is that of the real index when the copy was made from it. Returns what must be told."""
    folder, name = Folder(real.common), f"{real.prefix}index"
    with _draft(mine) as draft:
        try:
            new = _entries(draft)
        except git.GitError as error:
            raise UnsafeIndex(str(error)) from None
        if unsafe := next(filter(_UNSAFE_PATH.search, new), None):
            raise UnsafeIndex(f"it holds the path {unsafe}")
        if (real.path / "index.lock").exists() and new == _entries(base):
            return []  # only `git status` has been at it, which is not worth a wait
        _wait_for(real.path / "index.lock")
        found = folder.stamp(name)
        now = _entries(real) if hidden or found != stamp else {}
        notices = [] if found == stamp else _merge(draft, _entries(base), new, now)
        if hidden:
            flagged = set(_tagged(draft, "S", hidden)) - set(_tagged(real, "S", hidden))
            _flag(draft, "--no-skip-worktree", flagged)
            notices += _update_hidden(real, tree, hidden, now, _entries(draft))
        # Taking git's lock would leave it behind at a kill. One rename needs none.
        if (real.path / "index.lock").exists() or folder.stamp(name) != found:
            raise OSError("another git is writing the index")
        if content := _content(draft, mine):
            folder.write(name, content)
    return notices


def _merge(draft: GitDirectory, old: Entries, new: Entries, now: Entries) -> list[str]:
    """Add what was staged outside meanwhile."""
    theirs = [path for path in {*old, *now} if now.get(path) not in (old.get(path), new.get(path))]
    rows = []
    for path in theirs:
        id = (now.get(path) or old[path])[0].split()[1]
        rows += [f"0 {'0' * len(id)}\t{path}\0", *(f"{entry}\t{path}\0" for entry in now.get(path, ()))]
    if rows:
        draft.run("update-index", "-z", "--index-info", stdin="".join(rows))
    return [
        f"{path} was also staged outside the sandbox while the command ran, and stays so."
        + (f" The command's version is the object {new[path][0].split()[1][:12]}." if path in new else "")
        for path in sorted(theirs)
        if new.get(path) != old.get(path)
    ]


def _update_hidden(
    real: GitDirectory, tree: Path, hidden: Sequence[str], old: Entries, new: Entries
) -> list[str]:
    """Do for hidden files what the command's checkout could not. The check after the call judges that too."""
    below = tuple(f"{path}/" for path in hidden)
    moved = [it for it in sorted({*old, *new}) if f"{it}/".startswith(below) and old.get(it) != new.get(it)]
    if not moved:
        return []
    unfiltered = git_config.without_filters(git_config.configuration(tree))
    real, files, notices = real.with_variables(**unfiltered, GIT_WORK_TREE=str(tree)), Folder(tree), []
    for path in moved:
        content = files.read(path)
        held = content and real.run("hash-object", "--stdin", f"--path={path}", stdin=content.data).strip()
        before, after = ([row.split() for row in side.get(path, ())] for side in (old, new))
        if held == (after[0][1] if after else None):
            continue
        if held != (before[0][1] if before else None) or len(after) > 1:
            notices.append(f"{path} is hidden from the sandbox and has changes, so git did not update it.")
        elif after:
            mode, id, _ = after[0]
            data = os.fsencode(real.run("cat-file", "--filters", f"--path={path}", id))
            files.write(path, Content(data, int(mode, 8) & (content.mode | 0o770111 if content else ~0)))
        else:
            files.remove(path)
            files.remove_empty_parents(path)
    return notices


@contextmanager
def _draft(directory: GitDirectory) -> Iterator[GitDirectory]:
    """The same repository with an index that may be changed, and that needs no other file."""
    folder, name = Folder(directory.path), "index.draft"
    draft = directory.with_variables(GIT_INDEX_FILE=str(directory.path / name))
    try:
        if content := folder.read("index"):
            folder.write(name, content)
            if any(directory.path.glob("sharedindex.*")):
                draft.run("update-index", "--no-split-index")
        yield draft
    finally:
        folder.remove(name)


def _content(draft: GitDirectory, original: GitDirectory) -> Content | None:
    """With the original's time, since git trusts no entry that is as new as the index."""
    if not (data := Folder(draft.path).data("index.draft")):
        return None
    index = original.path / "index"
    return Content(data, written=index.stat().st_mtime_ns if index.exists() else None)


def _entries(directory: GitDirectory) -> Entries:
    entries: Entries = defaultdict(list)
    for row in directory.run("ls-files", "--stage", "-z").split("\0")[:-1] if directory.exists else ():
        entry, _, path = row.partition("\t")
        entries[path].append(entry)
    return dict(entries)


def _tagged(directory: GitDirectory, tag: str, below: Sequence[str]) -> list[str]:
    rows = directory.run("ls-files", "-t", "-z", "--", *below).split("\0")
    return [row[2:] for row in rows if row.startswith(tag)]


def _flag(draft: GitDirectory, flag: str, paths: Collection[str]) -> None:
    if paths:
        draft.run("update-index", flag, "-z", "--stdin", stdin="".join(f"{path}\0" for path in paths))


def _wait_for(lock: Path) -> None:
    """An editor's `git status` holds it for a moment."""
    end = time.monotonic() + _LOCK_SECONDS
    while lock.exists() and time.monotonic() < end:
        time.sleep(0.02)
