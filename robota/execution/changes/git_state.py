"""Where one repository stands: its refs, HEAD, index and stash, and the files that tell git what to run."""

import json
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from robota.execution.changes.contents import read_in_place
from robota.system import git

SECONDS = 20
BRANCHES, STASH = "refs/heads/", "refs/stash"
_INCOMING = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REBASE_HEAD")
_OPERATIONS = ("rebase-merge", "rebase-apply", "sequencer")
OPERATION_FILES = (*_INCOMING, "REVERT_HEAD", "MERGE_MSG", "MERGE_MODE", "MERGE_AUTOSTASH", *_OPERATIONS)
_REFLOG_ENTRIES = 1_000
_CONTROLS = ("config", "config.worktree", "commondir", "info/attributes", "info/exclude")

Control = tuple[int, str]  # the mode and the content, decoded as a path would be


class GitState(NamedTuple):
    """Only text, lists and dictionaries, so that it survives a kill as JSON."""

    head: str  # a commit's id; empty before the first commit
    branch: str  # the full name of the ref that HEAD is on; empty if it is detached
    refs: dict[str, str]  # branches and tags, by full name
    elsewhere: list[str]  # the branches that other worktrees have checked out
    incoming: list[str]  # the commits that a merge, a cherry-pick or a rebase has stopped at
    is_rebasing: bool
    stash: list[str]  # newest first
    reflog: list[str]  # of HEAD, newest first: the id, the time and the subject, parted by tabs
    staged: str  # the index: the rows of `git ls-files --stage -z`
    controls: dict[str, Control]  # by absolute path
    operation: str = ""  # the files of an unfinished merge, rebase or the like: JSON, by name in git's folder

    @classmethod
    def empty(cls) -> "GitState":
        return cls("", "", {}, [], [], False, [], [], "", {})

    @classmethod
    def from_json(cls, fields: list[Any]) -> "GitState":
        state = cls(*fields)
        return state._replace(controls={path: (mode, text) for path, (mode, text) in state.controls.items()})

    def parts_unlike(self, other: "GitState") -> list[str]:
        moved_head = (self.head, self.branch) != (other.head, other.branch)
        parts = {
            "the index": self.staged != other.staged,
            "HEAD": moved_head,
            "the stash": self.stash != other.stash,
            "a branch or a tag": self.refs != other.refs and not moved_head,  # a commit moves both
        }
        return [name for name, differs in parts.items() if differs]


def read_state(top: Path, index: str) -> GitState:
    """All but the controls, which cost no git process and are read at every look. Raises OSError."""
    fields = "--format=%(HEAD)%09%(objectname)%09%(refname)%09%(worktreepath)"
    rows = [row.split("\t", 3) for row in _lines(top, "for-each-ref", fields, BRANCHES, "refs/tags/", STASH)]
    refs = {name: commit for _, commit, name, _ in rows}
    answers = _lines(top, "cat-file", "--batch-check=%(objectname)", stdin="\n".join(("HEAD", *_INCOMING)))
    head, *incoming = ("" if " " in answer else answer for answer in answers)  # "NAME missing"
    own = git.directories(top).own
    branch = next((name for mark, _, name, _ in rows if mark == "*"), "")
    if not head:
        with suppress(git.GitError):  # a branch without a commit has no ref yet
            branch = "".join(_lines(top, "symbolic-ref", "--quiet", "HEAD"))
    has_stash = refs.pop(STASH, None)
    return GitState(
        head,
        branch,
        refs,
        [name for mark, _, name, tree in rows if tree and mark != "*"],
        list(filter(None, incoming)),
        any(os.path.isdir(own / name) for name in _OPERATIONS),
        _lines(top, "rev-list", "--walk-reflogs", STASH, "--") if has_stash else [],
        _reflog(top) if head else [],
        index,
        {},
        _operation(own),
    )


def _operation(own: Path) -> str:
    tops = [own / name for name in OPERATION_FILES if os.path.lexists(own / name)]
    paths = (path for top in tops if not top.is_symlink() for path in (top, *top.rglob("*")))
    files = {
        str(path.relative_to(own)): os.fsdecode(read_in_place(path, status))
        for path in paths
        if stat.S_ISREG((status := path.lstat()).st_mode)
    }
    return json.dumps(files, sort_keys=True) if files else ""


def _reflog(top: Path) -> list[str]:
    options = ("--no-show-signature", "--date=raw", f"--max-count={_REFLOG_ENTRIES}")
    return _lines(top, "log", "--walk-reflogs", *options, "--format=%H%x09%gd%x09%gs", "HEAD", "--")


def _lines(top: Path, *arguments: str, stdin: str = "") -> list[str]:
    return os.fsdecode(git.run(arguments, top, SECONDS, stdin=stdin.encode())).split("\n")[:-1]


def control_paths(top: Path) -> list[str]:
    """The files of a repository that are no data, and the folder of its hooks."""
    own, common = map(os.path.realpath, git.directories(top))
    named = [f"{folder}/{name}" for folder in dict.fromkeys((common, own)) for name in _CONTROLS]
    return [f"{top}/.git", *named, f"{common}/hooks"]


def read_controls(paths: list[str]) -> dict[str, Control]:
    found = {}
    for path in (*paths, *_hooks(paths[-1])):
        with suppress(OSError):
            status = os.lstat(path)
            if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                found[path] = status.st_mode, os.fsdecode(read_in_place(path, status))
    return found


def _hooks(folder: str) -> Iterator[str]:
    for at, _, names in () if os.path.islink(folder) else os.walk(folder):
        yield from (f"{at}/{name}" for name in names if not name.endswith(".sample"))
