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
from robota.undo import planning, restoring
from robota.undo.assessing import Assessment
from robota.undo.checkpoint import Checkpoint, Findings
from robota.undo.describing import ChangedFile, Describer
from robota.undo.origins import Origins
from robota.undo.planning import Restore, Skipped, Step

__all__ = ["ChangedFile", "Restore", "Skipped", "Step", "UndoStore"]
MayRead = Callable[[Path], bool]

MAX_STORED_BYTES = 1_000_000_000
_FOUND_LATE = "it was written unnoticed, as through a memory map, and perhaps not by a command"


class UndoStore:
    """Every method blocks, and one runs at a time."""

    def __init__(self, directory: Path, root: Path) -> None:
        self._contents = Contents(directory)
        self.root = real(root)
        self._origins = Origins()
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
        try:
            is_full = self._contents.size() > MAX_STORED_BYTES
        except OSError as error:
            return str(error)
        return f"this session has over {MAX_STORED_BYTES // 10**6} MB of undo data" if is_full else ""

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

    def missed(self, gap: str) -> Findings:
        self._notice(gap)
        return Findings(gaps=(gap,), lost="files that undo could not watch")

    def take_notices(self) -> list[str]:
        fresh = [text for text, taken in self._notices.items() if not taken]
        self._notices = dict.fromkeys(self._notices, True)
        return fresh

    def plan(self, checkpoints: Sequence[Checkpoint], may_read: MayRead, lost: dict[str, str]) -> Restore:
        """What taking these back would do. They come oldest first."""
        return planning.plan(
            checkpoints, self._contents, Describer(self._contents, self.root, may_read), lost
        )

    def intend(self, restore: Restore) -> list[Checkpoint]:
        """The changes that `apply` is about to make, for the log to hold first."""
        checkpoints = list(map(restoring.intended, restore.steps))
        self._announce(checkpoints)
        return checkpoints

    def apply(self, restore: Restore) -> list[Skipped]:
        """Returns the steps that failed."""
        return restoring.apply(restore, self._contents, self.root)

    def made_of(self, intended: Sequence[Checkpoint]) -> list[Checkpoint]:
        """Those of the intended changes that were made before robota was killed."""
        restoring.clean_up(intended)
        return [checkpoint for checkpoint in intended if not planning.never_happened(checkpoint)]

    def changes(self, checkpoints: Sequence[Checkpoint], may_read: MayRead) -> list[ChangedFile]:
        """The net change to each file."""
        net = {}
        for path, history in planning.by_path(checkpoints).items():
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
