"""What taking checkpoints back would do. It never goes over a later change, nor removes an only copy."""

import os
import stat
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from robota.execution.changes.contents import EMPTY, Contents, State, content_id, content_in_place
from robota.execution.changes.limits import MAX_DATA_BYTES
from robota.system.atomic import Content
from robota.undo import companions, databases
from robota.undo.checkpoint import Checkpoint, may_hold
from robota.undo.describing import Describer
from robota.undo.git_planning import GitPlan

LOST = "its saved content is missing or damaged"


@dataclass(frozen=True, slots=True)
class Step:
    path: Path
    action: Literal["restore", "delete", "recreate"]
    by_command: bool
    diff: str
    current: State
    target: State
    oldest: Checkpoint  # the earliest of the checkpoints that this step undoes
    doubt: str = ""  # why it is taken only if the user picks it
    group: Path = Path()  # the same for the files that go back together or not at all
    git: GitPlan | None = None  # if the path is a `.git`
    may_be_yours: bool = False  # it changed while a command ran whose line does not account for that


@dataclass(frozen=True, slots=True)
class Skipped:
    path: Path
    reason: str
    passing: bool = False  # the cause can go away, so the turn is offered again


@dataclass(frozen=True, slots=True)
class Restore:
    """A file that can go only part of the way back is both a step and skipped."""

    steps: tuple[Step, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    doubtful: tuple[Step, ...] = ()  # these are skipped too, but can be picked
    refused: tuple[Skipped, ...] = ()  # picked, but not without another that was not

    def only(self, paths: Collection[Path]) -> "Restore":
        """Just the picked files. One that holds what a command took out of another needs that one too."""
        offered = (*self.steps, *self.doubtful)
        picked = [step for step in offered if step.path in paths]
        sources = Sources((step.oldest for step in offered if step.path not in paths), picked)
        causes = {step.path: why for step in picked if (why := sources.moved_into(step))}
        staying = {it.group: it.path for it in offered if it.path not in paths or it.path in causes}
        causes |= {
            step.path: belongs_with(staying[step.group])
            for step in picked
            if step.group in staying and step.path not in causes
        }
        steps = tuple(step for step in picked if step.path not in causes)
        return Restore(steps, refused=tuple(Skipped(*item) for item in causes.items()))


def belongs_with(other: Path) -> str:
    return f"it belongs with {other.name}, which stays"


class LeftAloneError(Exception):
    """Its message is the reason."""


class Sources:
    """Files that stay as a command left them. What they held before may now be in some other file alone."""

    def __init__(self, staying: Iterable[Checkpoint], steps: Iterable[Step] = ()) -> None:
        self._names: dict[str | None, str] = {}
        self._coming_back = {None, EMPTY, *(step.target.content for step in steps)}
        self.removed = ""  # one of them that the command removed
        for checkpoint in staying:
            self.add(checkpoint)

    def add(self, checkpoint: Checkpoint) -> None:
        if checkpoint.by_command and checkpoint.before not in self._coming_back:
            self._names[checkpoint.before] = name = os.path.basename(checkpoint.path)
            self.removed = self.removed or ("" if checkpoint.after else name)

    def moved_into(self, step: Step) -> str:
        name = self._names.get(step.current.content)
        return f"it holds what was in {name}, which is not coming back" if name else ""

    def doubt(self, step: Step, lost: str = "") -> str:
        """A new file may also be an archive of what was removed."""
        lost = lost or self.removed
        is_new = step.by_command and step.action == "delete" and step.current.content not in self._coming_back
        return self.moved_into(step) or (may_hold(lost) if lost and is_new else "")


def by_path(checkpoints: Iterable[Checkpoint]) -> dict[Path, list[Checkpoint]]:
    groups: dict[str, list[Checkpoint]] = {}
    for checkpoint in checkpoints:
        groups.setdefault(checkpoint.path, []).append(checkpoint)
    return {Path(path): groups[path] for path in sorted(groups, key=lambda path: path.split("/"))}


def plan(
    checkpoints: Sequence[Checkpoint],
    contents: Contents,
    describer: Describer,
    lost: dict[str, str],
    held: Mapping[Path, str],
) -> Restore:
    """`lost` says, by path, what was removed for good in or after the command that changed it.

    `held` has the files that go back only if they are picked, each with the reason.
    """
    with suppress(LeftAloneError):  # the steps say why
        checkpoints = databases.bridged(checkpoints, contents, look)
    histories = by_path(checkpoints)
    steps, skipped = _each_alone(histories, contents, describer)
    steps, skipped = _together(steps, skipped, checkpoints)
    staying = [checkpoint for item in skipped for checkpoint in histories[item.path]]
    # Content that was moved in from elsewhere, and on to another name, is not restored by any step.
    staying += [
        replace(history[-1], before=checkpoint.after)
        for history in histories.values()
        for checkpoint in history
        if checkpoint.doubt and not history[-1].after
    ]
    return _hold_back(sorted(steps, key=lambda step: step.path), skipped, staying, lost, held)


def _each_alone(
    histories: dict[Path, list[Checkpoint]], contents: Contents, describer: Describer
) -> tuple[list[Step], list[Skipped]]:
    steps: list[Step] = []
    skipped: list[Skipped] = []
    deleted: set[Path] = set()
    spellings: set[str] = set()  # those, folded
    # Deletions first: one may clear the way, where a file took a directory's place or the other way round.
    for path, history in sorted(histories.items(), key=lambda item: item[1][0].before is not None):
        try:
            is_other_file = fold(path) in spellings and not is_listed(path)
            current = State() if is_other_file else look(path, deleted)[0]
            target, undone, blocked = _go_back(current, history)
            if target != current:
                if target.content and contents.source(target.content) is None:
                    raise LeftAloneError(LOST)
                steps.append(_step(path, current, target, undone, describer))
                if not target.content:
                    deleted.add(path)
                    spellings.add(fold(path))
            if blocked and target != current:
                raise LeftAloneError("it was edited between two changes, so it goes back only to that edit")
            if blocked:
                raise LeftAloneError("it has changed since")
        except (LeftAloneError, OSError) as error:
            skipped.append(Skipped(path, reason(error)))
    return steps, skipped


def _together(
    steps: list[Step], skipped: list[Skipped], checkpoints: Sequence[Checkpoint]
) -> tuple[list[Step], list[Skipped]]:
    """Leaves alone each group that a program holds open, or that would not end as it once was."""
    groups = companions.groups({item.path for item in steps} | {item.path for item in skipped})
    steps = [replace(step, group=groups[step.path]) for step in steps]
    staying = {groups[it.path]: it.path for it in skipped if not companions.is_scratch(it.path)}
    causes = {
        step.group: belongs_with(staying[step.group])
        for step in steps
        if staying.get(step.group, step.path) != step.path
    }
    held = companions.holders(step.group for step in steps)
    causes = _misfits(steps, checkpoints) | causes | held
    named = {item.path for item in skipped}
    left = [
        Skipped(it.path, causes[it.group], it.group in held)
        for it in steps
        if it.group in causes and it.path not in named
    ]
    return [step for step in steps if step.group not in causes], [*skipped, *left]


def _misfits(steps: list[Step], checkpoints: Sequence[Checkpoint]) -> dict[Path, str]:
    """The groups in which a database would get another version's log, as one that nobody recorded."""
    oldest: dict[str, Checkpoint] = {}
    earliest: dict[str, str | None] = {}
    for checkpoint in checkpoints:
        earliest.setdefault(checkpoint.path, checkpoint.before)
        if not companions.is_scratch(checkpoint.path):
            oldest.setdefault(companions.main_file(checkpoint.path), checkpoint)
    targets, found = {str(step.path): step.target.content for step in steps}, {}
    for main, group in {companions.main_file(str(step.path)): step.group for step in steps}.items():
        if (first := oldest.get(main)) and first.by_command:
            on_disk = companions.company_on_disk(first.path)
            for other in companions.beside(first.path):
                name = os.path.basename(other)
                then = first.company.get(name) or earliest.get(other)  # older formats have no company
                if then == companions.UNKNOWN or (then or EMPTY) != (
                    targets.get(other, on_disk.get(name)) or EMPTY
                ):
                    found[group] = belongs_with(Path(other))
    return found


def _hold_back(
    steps: list[Step],
    skipped: list[Skipped],
    staying: list[Checkpoint],
    lost: dict[str, str],
    held: Mapping[Path, str],
) -> Restore:
    coming_back = {step.target.content for step in steps}
    steps = [replace(it, doubt="") if it.doubt and it.current.content in coming_back else it for it in steps]
    doubtful: list[Step] = []
    while True:  # a file that is held back may in turn have been moved into another
        sources = Sources([*staying, *(step.oldest for step in doubtful)], steps)
        in_doubt = {step.group: belongs_with(step.path) for step in doubtful}
        doubts = [
            held.get(it.path)
            or it.doubt
            or sources.doubt(it, lost.get(str(it.path), ""))
            or in_doubt.get(it.group, "")
            for it in steps
        ]
        if not any(doubts):
            offered = (Skipped(step.path, step.doubt) for step in doubtful)
            return Restore(tuple(steps), (*skipped, *offered), tuple(doubtful))
        doubtful += [replace(step, doubt=doubt) for step, doubt in zip(steps, doubts, strict=True) if doubt]
        steps = [step for step, doubt in zip(steps, doubts, strict=True) if not doubt]


def _go_back(state: State, history: list[Checkpoint]) -> tuple[State, list[Checkpoint], bool]:
    """The oldest state that can be restored, the checkpoints undone, and whether a later edit stopped it."""
    undone: list[Checkpoint] = []
    for checkpoint in reversed(history):
        before = State(checkpoint.before, checkpoint.before_mode)
        after = State(checkpoint.after, checkpoint.after_mode)
        sets_mode = None not in (before.mode, after.mode) and before.mode != after.mode
        if state.holds_same(after) and (not sets_mode or state.mode == after.mode):
            # Keep the current mode, which the user may have set, unless this checkpoint changed it.
            keeps_mode = before.content and after.content and not sets_mode
            state = State(before.content, state.mode) if keeps_mode else before
            undone.append(checkpoint)
        elif not state.holds_same(before):  # else the change never happened, or is already taken back
            return state, undone, not state.holds_same(State(history[0].before, history[0].before_mode))
    return state, undone, False


def _step(path: Path, current: State, target: State, undone: list[Checkpoint], describer: Describer) -> Step:
    return Step(
        path,
        "delete" if not target.content else "restore" if current.content else "recreate",
        any(checkpoint.by_command for checkpoint in undone),
        describer.diff(path, current, target),
        current,
        target,
        undone[-1],
        next((checkpoint.doubt for checkpoint in undone if checkpoint.doubt and current.content), ""),
        may_be_yours=any(checkpoint.by_command and not checkpoint.named for checkpoint in undone),
    )


def look(path: Path, deleted: Collection[Path] = ()) -> tuple[State, Content | None]:
    """What is at the path, once the `deleted` files are gone."""
    if deleted and any(parent in deleted for parent in path.parents):
        return State(), None
    if os.path.realpath(path.parent) != str(path.parent):
        raise LeftAloneError("a directory above it has become a link")
    try:
        status = path.lstat()
    except FileNotFoundError:
        return State(), None
    if stat.S_ISDIR(status.st_mode) and all(file in deleted for file in _files_under(path)):
        return State(), None
    if stat.S_IFMT(status.st_mode) not in (stat.S_IFREG, stat.S_IFLNK) or status.st_size > MAX_DATA_BYTES:
        raise LeftAloneError("it has changed since")
    data = content_in_place(path, status)
    return State(content_id(data), status.st_mode), data


def never_happened(checkpoint: Checkpoint) -> bool:
    """Whether the file is still as it was before a change that was recorded ahead of time."""
    with suppress(LeftAloneError, OSError):
        state = look(Path(checkpoint.path))[0]
        return state.content == checkpoint.before and checkpoint.before_mode in (None, state.mode)
    return checkpoint.before is None and not os.path.lexists(checkpoint.path)


def reason(error: Exception) -> str:
    return error.strerror.lower() if isinstance(error, OSError) and error.strerror else str(error)


def _files_under(directory: Path) -> Iterator[Path]:
    for path in directory.iterdir():
        yield from _files_under(path) if stat.S_ISDIR(path.lstat().st_mode) else [path]


def fold(path: Path) -> str:
    return unicodedata.normalize("NFC", str(path)).casefold()


def is_listed(path: Path) -> bool:
    """Whether it exists in this very spelling. A disk that ignores case also finds it under any other."""
    places = (each for each in (path, *path.parents[:-1]) if os.access(each.parent, os.R_OK))
    return os.path.lexists(path) and all(each.name in os.listdir(each.parent) for each in places)
