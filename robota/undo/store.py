"""One session's undo data. The session log holds the checkpoints; this holds the contents that they name."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from robota.core.messages import FileChange
from robota.execution.changes import writers
from robota.execution.changes.changeset import ChangeSet
from robota.execution.changes.contents import Contents, State, missing_parents
from robota.execution.changes.copies import NotCoveredError
from robota.shell.lines import Line
from robota.system.paths import real
from robota.system.text import clean
from robota.undo import git_restoring, planning, restoring
from robota.undo.assessing import Assessment
from robota.undo.checkpoint import Checkpoint, Findings
from robota.undo.describing import ChangedFile, Describer
from robota.undo.git_planning import GitPlan, GitPlanner
from robota.undo.origins import Origins
from robota.undo.planning import Restore, Skipped, Step

__all__ = ["ChangedFile", "Restore", "Skipped", "Step", "UndoStore"]
MayRead = Callable[[Path], bool]

MAX_STORED_BYTES = 2_000_000_000  # compressed, of the small files
MAX_STORED_LARGE_BYTES = 10_000_000_000
_BY_JOB = "it changed while only a background job ran, so the change may be yours"
_FOUND_LATE = "it was written unnoticed, as through a memory map, and perhaps not by a command"


class UndoStore:
    """Every method blocks, and one runs at a time."""

    def __init__(self, directory: Path, root: Path) -> None:
        self._contents = Contents(directory)
        self.root = real(root)
        self._origins = Origins()
        self._unsaved: list[Skipped] = []  # the moves of git that `intend` could not record
        self._moved_git = False  # since the last watch began
        self._notices: dict[str, bool] = {}  # to whether it has been taken

    def record(self, change: FileChange) -> Checkpoint:
        """Call this before the change is made. Raises OSError if the contents cannot be saved."""
        path, after = change.path, self._contents.put(change.after)
        if change.before is None:
            checkpoint = Checkpoint(str(path), None, after, new_directories=missing_parents(path))
        else:
            before, status = self._contents.put(change.before, sync=True), path.stat()
            mode, linked = status.st_mode, status.st_nlink > 1
            checkpoint = Checkpoint(str(path), before, after, False, mode, mode, hard_linked=linked)
        self._announce([checkpoint])
        return checkpoint

    def expect(self, lines: Sequence[Line | None]) -> str:
        """Call this just before these run. Returns why there is no room for their changes, if so."""
        self._origins.begin(lines)
        self._moved_git = False
        try:
            is_full = self._contents.size(large=False) > MAX_STORED_BYTES
        except OSError as error:
            return str(error)
        return f"this session has over {MAX_STORED_BYTES // 10**6} MB of undo data" if is_full else ""

    @property
    def takes_large(self) -> bool:
        """Whether there is room for the changes of further large files."""
        try:
            return self._contents.size(large=True) <= MAX_STORED_LARGE_BYTES
        except OSError:
            return False

    def assess(self, changes: ChangeSet) -> Findings:
        """Save what it takes to undo these changes."""
        if changes.unwatched:
            return self.missed(
                f"Undo covers Write and Edit here, but not what commands change: {changes.unwatched}."
            )
        try:
            return Assessment(changes, self._contents, self._origins, self._notice).findings()
        except (NotCoveredError, OSError) as error:
            return self.missed(f"What a command changed cannot be undone: {error}.")

    def assess_late(self, changes: ChangeSet) -> Findings:
        """For changes that only a later scan found."""
        self._origins.begin([None])
        found = Findings() if changes.unwatched else self.assess(changes)
        return Findings(tuple(replace(it, doubt=_FOUND_LATE) for it in found.checkpoints), lost=found.lost)

    def assess_background(self, changes: ChangeSet) -> Findings:
        """For changes between calls, when the user is as likely to have made them as a job is."""
        self._origins.begin([None])
        changes = replace(changes, git=()) if self._moved_git else changes
        found = Findings() if changes.unwatched else self.assess(changes)
        checkpoints = tuple(replace(it, doubt=it.doubt or _BY_JOB) for it in found.checkpoints)
        # A watcher that only rebuilds `dist` must not make every turn one to undo.
        return replace(found, checkpoints=checkpoints) if checkpoints or found.lost else Findings()

    def missed(self, gap: str) -> Findings:
        self._notice(gap)
        return Findings(gaps=(gap,), lost="files that undo could not watch")

    def take_notices(self) -> list[str]:
        fresh = [text for text, taken in self._notices.items() if not taken]
        self._notices = dict.fromkeys(self._notices, True)
        return fresh

    def plan(self, checkpoints: Sequence[Checkpoint], may_read: MayRead, lost: dict[str, str]) -> Restore:
        """What taking these back would do. They come oldest first."""
        planners, skipped = {}, []
        histories = planning.by_path(it for it in checkpoints if it.git)
        held: dict[Path, str] = {}
        for path, history in histories.items():
            try:
                planners[path] = planner = GitPlanner(history, self._contents)
                if cause := planner.stuck or next((it.doubt for it in history if it.doubt), ""):
                    held |= dict.fromkeys(
                        planner.files, "it belongs to a commit that stays" if planner.stuck else cause
                    )
            except OSError as error:
                planners.pop(path, None)
                skipped.append(Skipped(path, planning.reason(error)))
        describer = Describer(self._contents, self.root, may_read)
        restore = planning.plan(
            [it for it in checkpoints if not it.git], self._contents, describer, lost, held
        )
        keeps_stashes = bool(restore.skipped)
        for path, planner in planners.items():
            try:
                restore = _with_git(restore, planner.plan(keeps_stashes=keeps_stashes), histories[path])
            except OSError as error:
                skipped.append(Skipped(path, planning.reason(error)))
        return replace(restore, skipped=(*skipped, *restore.skipped))

    def intend(self, restore: Restore) -> list[Checkpoint]:
        """The changes that `apply` is about to make, for the log to hold first."""
        checkpoints = [restoring.intended(step) for step in restore.steps if not step.git]
        self._announce(checkpoints)
        self._unsaved = []
        for step in restore.steps:
            try:
                checkpoints += [git_restoring.intended(step.git, self._contents)] if step.git else []
            except OSError as error:
                self._unsaved.append(Skipped(step.path, planning.reason(error)))
        return checkpoints

    def apply(self, restore: Restore) -> list[Skipped]:
        """Returns the steps that failed."""
        self._moved_git |= any(step.git for step in restore.steps)
        return restoring.apply(restore, self._contents, self.root, self._unsaved)

    def made_of(self, intended: Sequence[Checkpoint]) -> tuple[list[Checkpoint], bool]:
        """Those of the intended changes that were at least begun, and whether all were made in full."""
        restoring.clean_up(it for it in intended if not it.git)
        progress = [
            git_restoring.progress(it, self._contents) if it.git else (not planning.never_happened(it),) * 2
            for it in intended
        ]
        begun = [it for it, (has_begun, _) in zip(intended, progress, strict=True) if has_begun]
        return begun, all(has_ended for _, has_ended in progress)

    def changes(self, checkpoints: Sequence[Checkpoint], may_read: MayRead) -> list[ChangedFile]:
        """The net change to each file."""
        net = {}
        for path, history in planning.by_path(it for it in checkpoints if not it.git).items():
            before = State(history[0].before, history[0].before_mode)
            # A Write or an Edit may have failed after its checkpoint was recorded.
            while history and not history[-1].by_command and planning.never_happened(history[-1]):
                history.pop()
            after = State(history[-1].after, history[-1].after_mode) if history else before
            if before != after:
                net[path] = before, after
        return Describer(self._contents, self.root, may_read).describe_all(net)

    def _announce(self, checkpoints: Sequence[Checkpoint]) -> None:
        writes = ((it.path, it.before, it.after) for it in checkpoints)
        writers.announce(str(self._contents.directory), writes)

    def _notice(self, text: str) -> None:
        self._notices.setdefault(clean(text), False)


def _with_git(restore: Restore, plan: GitPlan, history: Sequence[Checkpoint]) -> Restore:
    """A repository's state is one more step, so that it is previewed and picked as a file is."""
    path = Path(history[0].path)
    skipped = [Skipped(path, clean(clause)) for clause in plan.left]
    doubt = next((it.doubt for it in history if it.doubt), "")
    step = Step(
        path, "restore", True, clean(plan.describe()), State(), State(), history[0], doubt, path, plan
    )
    step = replace(step, may_be_yours=not all(it.named for it in history))
    if plan.target and doubt:
        restore = replace(restore, doubtful=(step, *restore.doubtful))
        skipped.append(Skipped(path, doubt))
    elif plan.target:
        restore = replace(restore, steps=(step, *restore.steps))
    return replace(restore, skipped=(*skipped, *restore.skipped))
