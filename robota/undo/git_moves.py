"""A change of git's state as a checkpoint, with the objects that going back needs.

A position maps each part of the state that changed to its value, which is empty for what does not exist.
The objects go into the session's own store. There `gc` cannot reach them, and no ref litters the repository.
"""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from robota.execution.changes.contents import Contents
from robota.execution.changes.git_state import GitState, read_state
from robota.execution.changes.plumbing import Repository
from robota.undo.checkpoint import Checkpoint

Position = dict[str, str]

# Its other keys are the full names of refs, and INDEX followed by a path.
HEAD, OPERATION, STASH, INDEX = "HEAD", "operation", "stash", "index:"
_SUBMODULE = "160000"
_NO_OBJECTS = bytes(4)  # the count in the header of a pack


def position(state: GitState, rows: Iterable[str]) -> Position:
    """All of the state, but of the index only these rows."""
    found = {HEAD: state.branch or state.head, OPERATION: state.operation, STASH: " ".join(state.stash)}
    for row in sorted(filter(None, rows)):
        entry, _, name = row.partition("\t")
        found[INDEX + name] = f"{found.get(INDEX + name, '')}{entry}\n"  # a conflict has several
    return found | state.refs


def read_position(repository: Repository) -> tuple[Position, GitState]:
    state = read_state(Path(repository.top), repository.run("ls-files", "--stage", "-z"))
    return position(state, state.staged.split("\0")), state


def checkout_keys(*positions: Position) -> set[str]:
    """The parts that say what the files are checked out from. They move together or not at all."""
    heads = {it[HEAD] for it in positions if HEAD in it}
    return {HEAD, OPERATION, *(head for head in heads if head.startswith("refs/"))} if heads else set()


def difference(before: GitState, after: GitState) -> tuple[Position, Position]:
    old_rows, new_rows = (
        set(it.staged.split("\0") if before.staged != after.staged else ()) for it in (before, after)
    )
    names = {row.partition("\t")[2] for row in old_rows ^ new_rows}
    old = position(before, (row for row in old_rows if row.partition("\t")[2] in names))
    new = position(after, (row for row in new_rows if row.partition("\t")[2] in names))
    keys = {key for key in old | new if old.get(key) != new.get(key)}
    keys -= {*before.elsewhere, *after.elsewhere}  # whoever works in that worktree moved it
    if not keys.isdisjoint(checkout := checkout_keys(old, new)):
        keys |= checkout
    return {key: old.get(key, "") for key in keys}, {key: new.get(key, "") for key in keys}


def save(
    repository: Repository, old: Position, new: Position, state: GitState, contents: Contents, time: int
) -> Checkpoint:
    """`state` is the one before or after the move. Raises OSError, as when the old objects are gone."""
    staying = {it for key, it in (state.refs | new).items() if key.startswith("refs/") and it}
    head = old.get(old[HEAD], old[HEAD]) if HEAD in old else state.head
    objects = ""
    if wanted := objects_of(repository, old, head) - staying - set(new.get(STASH, "").split()):
        lines = "".join(f"{line}\n" for line in (*wanted, *(f"^{it}" for it in staying)))
        pack = os.fsencode(repository.run("pack-objects", "--revs", "--stdout", "--quiet", stdin=lines))
        objects = contents.put(pack, sync=True) if pack[8:12] != _NO_OBJECTS else ""
    before, after = (contents.put(json.dumps(it, sort_keys=True).encode()) for it in (old, new))
    return Checkpoint(f"{repository.top}/.git", before, after, True, git=True, objects=objects, time=time)


def objects_of(repository: Repository, some: Position, head: str) -> set[str]:
    """The ids from which all that it needs can be reached. `head` is the commit that is checked out there."""
    found = set(some.get(STASH, "").split())
    for key, value in some.items():
        if key.startswith(INDEX) and value:
            committed = repository.tree(head).get(f"{repository.top}/{key.removeprefix(INDEX)}")
            entries = (entry.split() for entry in value.splitlines())
            found |= {id for mode, id, _ in entries if mode != _SUBMODULE and (mode, id) != committed}
        elif key.startswith("refs/") or (key == HEAD and not value.startswith("refs/")):
            found.add(value)
    return found - {""}


def load(checkpoint: Checkpoint, contents: Contents) -> tuple[Position, Position]:
    """Before and after. Raises OSError."""
    old, new = (contents.get(name or "") for name in (checkpoint.before, checkpoint.after))
    if old is None or new is None:
        raise OSError("its saved state is missing or damaged")
    return json.loads(old), json.loads(new)
