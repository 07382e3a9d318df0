"""What the spawner has to know of a program's sandbox."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol


class UserNamespace(NamedTuple):
    """Every process in it, or in one below it, is the program's. None can leave it."""

    inode: int
    reaper: int  # the process that adopts their orphans, in place of the supervisor


class Confine(Protocol):
    def wrap(self, argv: list[str], directory: Path) -> list[str]:
        """The argv that runs the program inside."""

    @property
    def namespace(self) -> UserNamespace | None: ...

    @property
    def disks(self) -> Sequence[Path]:
        """A folder on each disk that it can write to."""
