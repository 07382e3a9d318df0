"""Moving a repository as planned. After a kill each part is at its old value or its new, and can go on."""

import json
import os
import shutil
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from robota.execution.changes.contents import Contents
from robota.execution.changes.git_state import OPERATION_FILES, GitState
from robota.execution.changes.plumbing import Repository
from robota.system import git
from robota.system.atomic import write_atomically
from robota.undo import git_moves
from robota.undo.checkpoint import Checkpoint
from robota.undo.git_moves import HEAD, INDEX, OPERATION, STASH, Position
from robota.undo.git_planning import GitPlan

_REASON = "robota: undo or redo"


def intended(plan: GitPlan, contents: Contents) -> Checkpoint:
    """The change that `move` will make, with all that its reverse needs. Raises OSError."""
    repository = Repository(str(plan.top))
    _unpack(repository, plan, contents)
    state = _as_planned(repository, plan)
    saved = git_moves.save(repository, plan.current, plan.target, state, contents, time.time_ns())
    return replace(saved, named=True)


def move(plan: GitPlan) -> None:
    """Call `intended` first. Raises OSError."""
    repository = Repository(str(plan.top))
    _as_planned(repository, plan)
    target = {key: value for key, value in plan.target.items() if value != plan.current[key]}
    _stage(repository, plan.current, target)  # first, since a lock on the index is the likeliest failure
    _move_refs(repository, plan.current, target)
    if head := target.get(HEAD):
        command = ("symbolic-ref",) if head.startswith("refs/") else ("update-ref", "--no-deref")
        repository.run(*command, "-m", _REASON, HEAD, head)
    if OPERATION in target:
        _replace_operation(git.directories(plan.top).own, target[OPERATION])
    if STASH in target:
        _replace_stash(repository, plan.current[STASH].split(), target[STASH].split())


def progress(checkpoint: Checkpoint, contents: Contents) -> tuple[bool, bool]:
    """Whether a move that a kill cut short has begun, and whether it has ended."""
    with suppress(OSError):
        now = git_moves.read_position(Repository(os.path.dirname(checkpoint.path)))[0]
        old, new = git_moves.load(checkpoint, contents)
        now = {key: now.get(key, "") for key in old}
        return now != old, now == new
    return False, False


def _as_planned(repository: Repository, plan: GitPlan) -> GitState:
    now, state = git_moves.read_position(repository)
    if any(now.get(key, "") != value for key, value in plan.current.items()):
        raise OSError("it changed after the preview")
    return state


def _unpack(repository: Repository, plan: GitPlan, contents: Contents) -> None:
    for pack in filter(None, map(contents.source, plan.packs)):
        data = pack.read_bytes() if isinstance(pack, Path) else pack
        repository.run("unpack-objects", "-q", stdin=os.fsdecode(data))
    target = plan.target
    try:
        head = target.get(target[HEAD], target[HEAD]) if HEAD in target else repository.head()
        wanted = "".join(f"{it}\n" for it in git_moves.objects_of(repository, target, head))
        repository.run("rev-list", "--objects", "--quiet", "--stdin", "--not", "--all", stdin=wanted)
    except git.GitError as error:
        raise OSError(f"git no longer has all that it held then ({error})") from error


def _stage(repository: Repository, current: Position, target: Position) -> None:
    names = [key.removeprefix(INDEX) for key in target if key.startswith(INDEX)]
    if not names:
        return
    tags = {row[2:]: row[0] for row in repository.run("ls-files", "-z", "-v").split("\0")[:-1]}
    # The mode 0 removes all of a path's entries.
    rows = [f"0 {old.split()[1]}\t{name}" for name in names if (old := current[INDEX + name])]
    rows += [f"{entry}\t{name}" for name in names for entry in target[INDEX + name].splitlines()]
    repository.run("update-index", "-z", "--index-info", stdin="".join(f"{row}\0" for row in rows))
    # New entries lack these flags, and a sparse checkout would then show their files as deleted.
    merged = [name for name in names if target[INDEX + name].endswith(" 0\n")]
    for flag, letters in (("--skip-worktree", "Ss"), ("--assume-unchanged", "hs")):
        if flagged := "".join(f"{name}\0" for name in merged if tags.get(name, "H") in letters):
            repository.run("update-index", flag, "-z", "--stdin", stdin=flagged)


def _move_refs(repository: Repository, current: Position, target: Position) -> None:
    """Deletions go first and apart, since `a/b` cannot be made while `a` exists."""
    refs = {name: commit for name, commit in target.items() if name.startswith("refs/")}
    deletions = [f"delete {name} {current[name]}\n" for name, commit in refs.items() if not commit]
    updates = [
        f"update {name} {commit} {current[name]}\n" if current[name] else f"create {name} {commit}\n"
        for name, commit in refs.items()
        if commit
    ]
    for lines in filter(None, (deletions, updates)):
        repository.run("update-ref", "-m", _REASON, "--stdin", stdin="".join(lines))


def _replace_operation(own: Path, operation: str) -> None:
    """git's own commands for this would write the project's files, through the repository's filters."""
    for path in (own / name for name in OPERATION_FILES):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    for name, text in json.loads(operation or "{}").items():
        write_atomically(own / name, os.fsencode(text), sync=False)


def _replace_stash(repository: Repository, current: list[str], target: list[str]) -> None:
    """The stash only grows at its top. An entry is stored again before it is dropped, so none is lost."""
    for entry in [it for it in current if it not in target]:
        repository.run("stash", "drop", "--quiet", f"stash@{{{current.index(entry)}}}")
        current.remove(entry)
    while current and target and current[-1] == target[-1]:
        del current[-1], target[-1]
    # git would not store its top entry again, and that is in the right place already.
    is_on_top = bool(current and target and current[0] == target[-1])
    for entry in reversed(target[: len(target) - is_on_top]):
        subject = repository.commit(entry).message.partition("\n")[0]
        repository.run("stash", "store", "--message", subject, entry)
    for _ in current[is_on_top:]:
        repository.run("stash", "drop", "--quiet", f"stash@{{{len(target)}}}")
