"""A session's file changes, and which of them undo and redo can reach."""

from dataclasses import dataclass, field
from typing import NamedTuple

from robota.core.messages import Json
from robota.sessions.entries import Changed, Checked, FileEntry, Opened, Redone, Reversing, Undone, Watching


class Batch(NamedTuple):
    number: int
    place: Opened  # where the session was at the time
    entry: Changed | Undone | Redone


@dataclass(slots=True)
class FileHistory:
    place: Opened = field(default_factory=lambda: Opened(""))
    batches: list[Batch] = field(default_factory=list)
    by_turn: dict[int, list[Batch]] = field(default_factory=dict)  # every turn that could change a file
    spent: set[int] = field(default_factory=set)  # the turns that undo has taken back or stepped past
    undone: dict[int, tuple[Opened, Undone]] = field(default_factory=dict)  # not yet redone, oldest first
    discarded: set[str] = field(default_factory=set)  # commits that a call must not bring back
    # Begun and not ended. In a stored session that means that robota was killed.
    watching: Watching | None = None
    reversing: tuple[Opened, Reversing] | None = None

    def add(self, number: int, entry: FileEntry) -> None:
        if isinstance(entry, Watching):
            self.watching = entry
        elif isinstance(entry, Checked):
            self.watching = None
            self.discarded.update(entry.discarded)
        elif isinstance(entry, Reversing):
            self.reversing = self.place, entry
        else:
            self._add_batch(Batch(number, self.place, entry))

    def _add_batch(self, batch: Batch) -> None:
        self.batches.append(batch)
        match entry := batch.entry:
            case Changed():
                self.by_turn.setdefault(entry.turn, []).append(batch)
                self.spent.discard(entry.turn)
                self.watching = None if entry.watched else self.watching
            case Undone():
                self.reversing = None
                self.spent.update(entry.turns)
                if entry.turns or entry.checkpoints or entry.rewind_to is not None:
                    self.undone[batch.number] = batch.place, entry
            case Redone(passed=True):
                if entry.undo in self.undone:  # it goes to the back, and so comes up again
                    self.undone = {entry.undo: self.undone.pop(entry.undo), **self.undone}
            case Redone():
                self.reversing = None
                if entry.undo in self.undone and (entry.checkpoints or not entry.partial):
                    self.spent.difference_update(self.undone[entry.undo][1].turns)
                if not entry.partial:
                    self.undone.pop(entry.undo, None)

    @property
    def everything(self) -> list[Json]:
        return [data for batch in self.batches for data in batch.entry.checkpoints]

    @property
    def turns_in_effect(self) -> list[int]:
        return [turn for turn in self.by_turn if turn not in self.spent]
