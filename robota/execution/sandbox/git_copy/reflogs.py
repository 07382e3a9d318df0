"""Adding a command's reflog entries to the real reflogs, which never lose one of their own.

`git switch -`, `HEAD@{2}` and the check after a call all go by these entries.
"""

import os
import re
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from robota.execution.sandbox.git_copy.folder import Content, Folder
from robota.execution.sandbox.git_copy.plumbing import GitDirectory
from robota.system import git

CARRIED = (
    "robota: carried over from the sandbox"  # git logs each move, and the command's own entries replace that
)
_LINE = re.compile(
    r"^([0-9a-f]{40,64}) ([0-9a-f]{40,64}) ([^<\n]*) <([^>\n]*)> (\d+ [+-]\d{4})\t?(.*)$", re.M
)
_MOST_ENTRIES = 2_000


class Entry(NamedTuple):
    old: str
    new: str
    name: str
    email: str
    time: str
    message: str

    @property
    def line(self) -> str:
        start = f"{self.old} {self.new} {self.name} <{self.email}> {self.time}"
        return f"{start}\t{self.message}\n" if self.message else f"{start}\n"


def read(directory: GitDirectory, ref: str) -> list[Entry]:
    """Oldest first."""
    if not directory.exists:
        return []
    if not directory.is_reftable:
        text = os.fsdecode(Folder(directory.common).data(_file(directory, ref)))
        return [Entry(*fields) for fields in _LINE.findall(text)]
    options = ("--no-show-signature", "--date=raw", "--format=%H%x00%gn%x00%ge%x00%gd%x00%gs")
    try:
        rows = directory.run("log", "--walk-reflogs", f"-{_MOST_ENTRIES}", *options, ref, "--").split("\n")
    except git.GitError:  # there is no such ref
        return []
    entries: list[Entry] = []
    for new, name, email, selector, message in (row.split("\0", 4) for row in reversed(rows) if "\0" in row):
        old = entries[-1].new if entries else "0" * len(new)
        entries.append(Entry(old, new, name, email, selector.rpartition("{")[2][:-1], message))
    return entries


def beyond(entries: list[Entry], known: list[Entry]) -> list[Entry]:
    """Git rewrites `old` when an earlier entry goes, so that is not compared."""
    left, added = Counter(entry[1:] for entry in known), []
    for entry in entries:
        left[entry[1:]] -= 1
        added += [entry] if left[entry[1:]] < 0 else []
    return added


def carry(ref: str, base: GitDirectory, mine: GitDirectory, real: GitDirectory) -> None:
    before = read(base, ref)
    if not (added := beyond(read(mine, ref), before)):
        return
    there = read(real, ref)
    added = beyond(added, beyond(there, before))  # a carry-over that was killed may have got this far
    present = real.present(id for entry in added for id in entry[:2])
    added = [it for it in added if all(id in present or not id.strip("0") for id in it[:2])]
    logged = {id for entry in (*there, *added) if entry.message != CARRIED for id in entry[:2]}
    spare = 0  # an entry of robota's stays if it alone remembers where the ref was
    while spare < len(there) and (last := there[-1 - spare]).message == CARRIED:
        if last.old.strip("0") and last.old not in logged:
            break
        spare += 1
    (_replace_in_table if real.is_reftable else _replace_in_file)(real, ref, spare, added)


def _replace_in_file(real: GitDirectory, ref: str, spare: int, added: list[Entry]) -> None:
    folder, name = Folder(real.common), _file(real, ref)
    lines = folder.data(name).split(b"\n")[:-1]
    kept = b"".join(line + b"\n" for line in lines[: len(lines) - spare])
    folder.write(name, Content(kept + os.fsencode("".join(entry.line for entry in added))))


def _replace_in_table(real: GitDirectory, ref: str, spare: int, added: list[Entry]) -> None:
    with suppress(git.GitError):  # a git without `reflog write` keeps robota's entry for the whole move
        for entry in added:
            author = real.with_variables(
                GIT_COMMITTER_NAME=entry.name, GIT_COMMITTER_EMAIL=entry.email, GIT_COMMITTER_DATE=entry.time
            )
            author.run("reflog", "write", "--", ref, entry.old, entry.new, entry.message)
        for _ in range(spare):
            real.run("reflog", "delete", f"{ref}@{{{len(added)}}}")


def _file(directory: GitDirectory, ref: str) -> str:
    return f"{directory.prefix if ref == 'HEAD' else ''}logs/{ref}"
