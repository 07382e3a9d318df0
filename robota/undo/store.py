"""One session's undo data. The session log holds the checkpoints; this holds the contents that they name."""

from collections.abc import Callable, Sequence
from pathlib import Path

from robota.core.messages import FileChange
from robota.execution.changes import writers
from robota.execution.changes.contents import Contents, State, missing_parents
from robota.system.paths import real
from robota.system.text import clean
from robota.undo import planning, restoring
from robota.undo.checkpoint import Checkpoint
from robota.undo.describing import ChangedFile, Describer
from robota.undo.planning import Restore, Skipped, Step
from robota.undo.watching import Mark, Watcher

__all__ = ["ChangedFile", "Mark", "Restore", "Skipped", "Step", "UndoStore"]
MayRead = Callable[[Path], bool]


class UndoStore:
    """Every method blocks, and one runs at a time."""

    def __init__(self, directory: Path, root: Path, cwd: Path) -> None:
        self._contents = Contents(directory)
        self.root = real(root)
        self.watcher = Watcher(self._contents, root, cwd, self._notice)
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
