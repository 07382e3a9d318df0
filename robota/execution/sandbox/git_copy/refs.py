"""Carrying over what a command did to branches, tags, HEAD and the stash.

`base` is how the copy began, `mine` how the command left it, and `real` may have moved on meanwhile.
"""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass

from robota.execution.sandbox.backend import MayDrop
from robota.execution.sandbox.git_copy import reflogs
from robota.execution.sandbox.git_copy.plumbing import GitDirectory
from robota.system import git

NO_HEAD = "ref: refs/heads/.invalid"  # what a new git directory starts with
_STASH, _SYMBOLIC = "refs/stash", "ref: "
_PER_TREE = re.compile(r"[A-Z_]+|refs/(bisect|worktree|rewritten)/.*")
_DISPOSABLE = re.compile(rf"{_PER_TREE.pattern}|refs/(remotes|prefetch|original)/.*")
_TARGET = re.compile(r"ref: refs(/(?!\.)(?:(?!\.\.|@\{)[^\x00-\x20\x7f~^:?*\[\\/])+(?<!\.lock)(?<!\.))+")
_MAY_PASS = re.compile(r"File exists|but expected|already exists|cannot lock references|No space|denied")
_ASK = "To do that, give the git command a line of its own, so that the user is asked"

Refs = dict[str, str]  # an object's id, or "ref: " and the name of another ref


def read_refs(directory: GitDirectory) -> Refs:
    if not directory.exists:
        return {}
    roots = ["--include-root-refs"] if directory.is_reftable else []  # otherwise they are plain files
    listed = directory.run("for-each-ref", "--format=%(refname) %(objectname) %(symref)", *roots)
    rows = (row.split(" ") for row in listed.split("\n")[:-1])
    refs = {name: _SYMBOLIC + target if target else id for name, id, target in rows}
    if not directory.is_reftable:
        refs["HEAD"] = git.read_file(directory.path / "HEAD")
    elif "HEAD" not in refs:  # its branch has no commit yet
        with suppress(git.GitError):
            refs["HEAD"] = _SYMBOLIC + directory.run("symbolic-ref", "HEAD").strip()
    return {name: value for name, value in refs.items() if value != NO_HEAD}


@dataclass(slots=True)
class RefCarrier:
    base: GitDirectory
    mine: GitDirectory
    real: GitDirectory
    may_drop: MayDrop
    own: set[tuple[str, str]]  # the refs and stashes that confined commands made, with their values
    notices: list[str]

    def carry(self, logged: Collection[str], *, shared: bool) -> None:
        """One tree's refs, and with `shared` those of the repository. `logged` have a changed reflog."""
        old, new = read_refs(self.base), read_refs(self.mine)
        names = {name for name in {*old, *new} if shared or _PER_TREE.fullmatch(name)}
        moves = {name: new.get(name, "") for name in sorted(names) if old.get(name) != new.get(name)}
        moves.pop(_STASH, None)
        if moves:
            now = read_refs(self.real)
            done = {name for name, value in moves.items() if now.get(name, "") == value}
            due = self._sound({name: value for name, value in moves.items() if name not in done})
            due = self._without_losses(self._without_races(due, old, now), now)
            self._apply(due, now)
            logged = {*logged, *due} - (moves.keys() - due.keys() - done)
        for name in sorted({"HEAD", *logged} & names & new.keys() - {_STASH}):
            reflogs.carry(name, self.base, self.mine, self.real)
        if _STASH in names:
            self._carry_stash()

    def _sound(self, moves: Refs) -> Refs:
        """Without those that would damage the repository, or falsify its history."""
        ids = {value for value in moves.values() if value and not value.startswith(_SYMBOLIC)}
        whole = ids if self._are_whole(ids) else {id for id in ids if self._are_whole([id])}
        sound = {}
        for name, value in moves.items():
            if value.startswith(_SYMBOLIC):
                is_head = name.endswith("HEAD") and _DISPOSABLE.fullmatch(name)
                is_sound = bool(is_head and _TARGET.fullmatch(value))
            else:
                is_sound = value in whole if value else name != "HEAD"
            if is_sound and not name.startswith("refs/replace/"):
                sound[name] = value
            else:
                self.notices.append(f"{_short(name)} was not carried over: it could damage the history.")
        return sound

    def _are_whole(self, ids: Collection[str]) -> bool:
        if not all(re.fullmatch(r"[0-9a-f]{40,64}", id) for id in ids):
            return False
        try:
            if ids:
                self.real.run(
                    "rev-list", "--objects", "--quiet", "--stdin", "--not", "--all", stdin=_lines(ids)
                )
        except git.GitError:
            return False
        return True

    def _without_races(self, moves: Refs, old: Refs, now: Refs) -> Refs:
        due = {}
        for name, value in moves.items():
            if now.get(name) == old.get(name) or (name != "HEAD" and _DISPOSABLE.fullmatch(name)):
                due[name] = value
                continue
            told = f"{_short(name)} was also changed outside the sandbox while the command ran, and stays so."
            if value.startswith(_SYMBOLIC):
                told += f" The command had switched to {_short(value.removeprefix(_SYMBOLIC))}."
            elif value:
                kind = "tags" if name.startswith("refs/tags/") else "heads"
                due[kept := f"refs/{kind}/robota-{_short(name).replace('/', '-')}-{value[:7]}"] = value
                told += f" The command's version is kept as {_short(kept)}."
            self.notices.append(told)
        return due

    def _without_losses(self, moves: Refs, now: Refs) -> Refs:
        """A branch that is moved stays in its reflog, but one that is deleted takes that with it."""
        if self.may_drop.refs:
            return moves
        after = {name: value for name, value in (now | moves).items() if not value.startswith(_SYMBOLIC)}
        holders = [
            id for name, id in after.items() if id and name.startswith(("refs/heads/", "refs/remotes/"))
        ]
        due = {}
        for name, value in moves.items():
            if name not in now or (name, now[name]) in self.own or _DISPOSABLE.fullmatch(name):
                is_lost = False
            elif name.startswith("refs/heads/") and not now[name].startswith(_SYMBOLIC):
                is_lost = not value and not self._is_within(now[name], holders)
            else:
                is_lost = not value or name.startswith("refs/tags/")
            if is_lost:
                self.notices.append(f"The command would have lost {_short(name)}, so that is kept. {_ASK}.")
            else:
                due[name] = value
        return due

    def _is_within(self, commit: str, tips: Iterable[str]) -> bool:
        return not self.real.run(
            "rev-list", "-1", "--stdin", stdin=_lines([commit, *(f"^{it}" for it in tips)])
        )

    def _apply(self, moves: Refs, now: Refs) -> None:
        """Each move names the old value, so git refuses it if the ref has moved even since `now`."""
        deletions, updates = [], []
        for name, value in moves.items():
            old = "" if now.get(name, "").startswith(_SYMBOLIC) else now.get(name, "0" * len(value))
            if not value:
                deletions.append(f"delete {name} {old}".strip())
            elif not value.startswith(_SYMBOLIC):
                updates.append(f"update {name} {value} {old}".strip())
        head = [command for command in updates if command.startswith("update HEAD ")]
        rest = [command for command in updates if command not in head]
        # Git takes neither HEAD with its branch in one step, nor `a/b` with the removal of `a`.
        is_blocked = any(f"{a}/".startswith(f"{b}/") or b.startswith(f"{a}/") for a, b in _pairs(moves))
        for commands in (head, *((deletions, rest) if is_blocked else (rest + deletions,))):
            self._update(commands)
        for name, value in moves.items():
            if value.startswith(_SYMBOLIC):
                self.real.run("symbolic-ref", "-m", reflogs.CARRIED, name, value.removeprefix(_SYMBOLIC))
            if name not in now or (name, now[name]) in self.own:
                self.own.add((name, value))

    def _update(self, commands: list[str]) -> None:
        """A move that git will never take must not hold up the others."""
        if not commands:
            return
        try:  # without its last line, as when robota is killed, git does none of it
            script = _lines(["start", *commands, "commit"])
            self.real.run("update-ref", "--no-deref", "-m", reflogs.CARRIED, "--stdin", stdin=script)
        except git.GitError as error:
            if _MAY_PASS.search(str(error)):
                raise
            if len(commands) == 1:
                self.notices.append(f"`{commands[0]}` was not carried over: {error}.")
            for command in commands if len(commands) > 1 else ():
                self._update([command])

    def _carry_stash(self) -> None:
        old, new = reflogs.read(self.base, _STASH), reflogs.read(self.mine, _STASH)
        dropped, added = reflogs.beyond(old, new), reflogs.beyond(new, old)
        users = [entry for entry in dropped if (_STASH, entry.new) not in self.own]
        if len(users) > self.may_drop.stashes:
            dropped = [entry for entry in dropped if entry not in users]
            names = "; ".join(entry.message for entry in users)
            self.notices.append(f"The command would have dropped a stash ({names}), so that is kept. {_ASK}.")
        for entry in dropped:
            ids = [each.new for each in reversed(reflogs.read(self.real, _STASH))]
            if ids == [entry.new]:
                self.real.run("update-ref", "-d", _STASH, entry.new)
            elif entry.new in ids:
                self.real.run(
                    "reflog", "delete", "--updateref", "--rewrite", f"{_STASH}@{{{ids.index(entry.new)}}}"
                )
        there = {each.new for each in reflogs.read(self.real, _STASH)} if added else set()
        for entry in added:
            if entry.new not in there and self._sound({_STASH: entry.new}):
                self.real.run(
                    "update-ref", "--create-reflog", "-m", entry.message or "stash", _STASH, entry.new
                )
                self.own.add((_STASH, entry.new))


def _pairs(moves: Refs) -> Iterable[tuple[str, str]]:
    deleted = [name for name, value in moves.items() if not value]
    return ((gone, name) for gone in deleted for name, value in moves.items() if value)


def _lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _short(name: str) -> str:
    return re.sub(r"^refs/(heads|tags)/", "", name)
