"""How far one repository can go back. What was pushed, or has moved since, stays."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from robota.execution.changes.contents import Contents
from robota.execution.changes.git_state import BRANCHES
from robota.execution.changes.plumbing import Repository
from robota.system.text import count
from robota.undo import git_moves
from robota.undo.checkpoint import Checkpoint
from robota.undo.git_moves import INDEX, OPERATION, STASH, Position

_PUSH = re.compile(r"^(\w+) refs/remotes/(.*)@\{(\d+) [-+]\d+\} update by push$", re.MULTILINE)
_MOVED = "has moved since"


@dataclass(slots=True)
class GitPlan:
    top: Path
    current: Position = field(default_factory=dict)  # empty if nothing moves
    target: Position = field(default_factory=dict)
    packs: tuple[str, ...] = ()  # content ids
    files: frozenset[Path] = frozenset()  # those that only fit the checkout that they came with
    stuck: str = ""  # why the checkout stays, so that those files should too
    left: list[str] = field(default_factory=list)  # a clause for each part that stays

    def describe(self) -> str:
        moving = {
            key: (old, self.target[key]) for key, old in self.current.items() if old != self.target[key]
        }
        lines = [line for key in sorted(moving) for line in _describe(key, *moving[key])]
        if staged := sum(key.startswith(INDEX) for key in moving):
            lines.append(f"the index changes for {count(staged, 'file')}")
        return "".join(f"{line}\n" for line in lines)


def _describe(key: str, old: str, new: str) -> Iterator[str]:
    if key == STASH:
        yield from (f"stash {it[:12]} comes back" for it in new.split() if it not in old)
        yield from (f"stash {it[:12]} is dropped" for it in old.split() if it not in new)
    elif key == OPERATION:
        yield f"the unfinished merge or rebase {'is as it was' if new else 'is given up'}"
    elif not key.startswith(INDEX):
        if old and new:
            yield f"{_short(key)} moves from {_short(old)} to {_short(new)}"
        else:
            yield f"{_short(key)} ({_short(old or new)}) {'comes back' if new else 'is deleted'}"


def _short(name: str) -> str:
    """Of a ref or a commit."""
    return name.split("/", 2)[2] if name.startswith("refs/") else name[:12]


class GitPlanner:
    """The checkpoints come oldest first. Making one, and each method, may raise OSError."""

    def __init__(self, history: Sequence[Checkpoint], contents: Contents) -> None:
        self._top, self._history = Path(history[0].path).parent, history
        if not Path(history[0].path).exists():
            raise OSError("the repository is gone")
        self._repository = Repository(str(self._top))
        self._now, self._state = git_moves.read_position(self._repository)
        self._moves = [git_moves.load(checkpoint, contents) for checkpoint in history]
        self._first: Position = {}
        self._last: Position = {}
        self._interrupted: set[str] = set()  # someone else changed these between two of the moves
        for old, new in self._moves:
            for key, value in old.items():
                if value not in (self._first.setdefault(key, value), self._last.get(key)):
                    self._interrupted.add(key)
            self._last |= new
        self._checkout = git_moves.checkout_keys(self._first, self._last)
        if all(self._first[key] in (self._last[key], self._now.get(key, "")) for key in self._checkout):
            self._checkout = set()

    @cached_property
    def stuck(self) -> str:
        causes = ((key, self._obstacle(key)) for key in sorted(self._checkout, reverse=True))
        return next((self._stays(key, cause) for key, cause in causes if cause), "")

    @cached_property
    def files(self) -> frozenset[Path]:
        names = (key for key in self._first if key.startswith(INDEX) and self._checkout)
        return frozenset(self._top / name.removeprefix(INDEX) for name in names)

    def plan(self, *, keeps_stashes: bool) -> GitPlan:
        """With `keeps_stashes`, none is dropped, as it may hold work that is not coming back to the files."""
        packs = tuple(checkpoint.objects for checkpoint in self._history if checkpoint.objects)
        plan = GitPlan(self._top, packs=packs, files=self.files, stuck=self.stuck)
        plan.left += filter(None, [self.stuck])
        target = {} if self.stuck else {key: self._first[key] for key in self._checkout}
        for key, value in sorted(self._first.items()):
            if key == STASH or key in self._checkout or value in (self._last[key], self._now.get(key, "")):
                continue
            if self.stuck and key.startswith(INDEX):
                continue
            if cause := "is checked out" if key == self._state.branch else self._obstacle(key):
                plan.left.append(self._stays(key, cause))
            else:
                target[key] = value
        if (stash := self._stash(keeps_stashes)) != self._now[STASH]:
            target[STASH] = stash
        kept = set(stash.split()) - set(self._stash(keeps=False).split())
        plan.left += [
            f"stash {it[:12]} stays, as it may hold what a file left alone held" for it in sorted(kept)
        ]
        if target:
            plan.current, plan.target = {key: self._now.get(key, "") for key in target}, target
        return plan

    def _stays(self, key: str, cause: str) -> str:
        if key.startswith(INDEX):
            return f"{key.removeprefix(INDEX)} was staged again since, so its entry stays"
        if key == OPERATION:
            return "a merge or a rebase has begun or gone on since, so the branch stays"
        was = f"It was at {_short(self._first[key])}" if self._first[key] else "It did not exist before"
        return f"{_short(key)} {cause}, so it stays. {was}"

    def _obstacle(self, key: str) -> str:
        now, first = self._now.get(key, ""), self._first[key]
        if key in self._interrupted or now not in (first, self._last[key]):
            return _MOVED
        if key in self._state.elsewhere:
            return "is checked out in another worktree"
        return "was pushed" if now and now != first and self._was_pushed(key) else ""

    @cached_property
    def _pushes(self) -> list[tuple[str, str]]:
        """Since the first move began: each commit, with its remote's name and its branch's."""
        options = ("--walk-reflogs", "--no-show-signature", "--date=raw", "--format=%H %gD %gs")
        remotes = self._repository.run("for-each-ref", "--format=%(refname)", "refs/remotes/")
        log = self._repository.run("log", *options, "--stdin", stdin=remotes) if remotes else ""
        since = self._history[0].time // 10**9
        return [(commit, name) for commit, name, time in _PUSH.findall(log) if int(time) >= since]

    def _was_pushed(self, key: str) -> bool:
        if not key.startswith("refs/") or not self._pushes:
            return False
        if any(name.partition("/")[2] == key.removeprefix(BRANCHES) for _, name in self._pushes):
            return True
        # Under another name, or as a part of another branch.
        tip, known = [self._now[key]], [self._first[key]]
        own = self._repository.commits(tip, known)
        unpushed = self._repository.commits(tip, [*known, *(commit for commit, _ in self._pushes)])
        return own != unpushed if self._first[key] else not unpushed

    def _stash(self, keeps: bool) -> str:
        """What came goes and what went comes back, so that the user's later entries stay."""
        entries = now = self._now[STASH].split()
        for old, new in reversed(self._moves):
            before, after = (it.get(STASH, "").split() for it in (old, new))
            later = [it for it in entries if it not in before and (it not in after or (keeps and it in now))]
            entries = later + [it for it in before if it in entries or it not in after]
        return " ".join(entries)
