"""What a call changed that it may not, and what would mend that."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from robota.execution.changes.plumbing import Repository, Version
from robota.execution.guard.history import CleanHistory
from robota.system.atomic import Content

How = Literal["created", "changed", "removed", "committed", "merged", "staged", "stashed"]


class Breach(NamedTuple):
    path: str  # absolute
    how: How
    cause: str  # the objection's


class OldState(NamedTuple):
    """What belongs at a path."""

    path: str
    mode: int | None  # None: nothing does
    read: Callable[[], Content] | None = None  # None where no copy was kept, and for a folder
    hard_linked: bool = False
    is_litter: bool = False  # a cache that a program left in passing, which nobody needs to hear of


@dataclass(slots=True)
class GitRepair:
    repository: Repository
    history: CleanHistory
    stash: list[str]  # as it is now
    index: dict[str, Version] = field(default_factory=dict)


@dataclass(slots=True)
class Inspection:
    breaches: list[Breach] = field(default_factory=list)
    files: list[OldState] = field(default_factory=list)
    folders: list[OldState] = field(default_factory=list)
    git: list[GitRepair] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)  # a sentence for each thing that could not be checked
    discarded: set[str] = field(default_factory=set)  # commits that a later call must not bring back

    @property
    def needs_repair(self) -> bool:
        return bool(self.breaches or self.files or self.folders)
