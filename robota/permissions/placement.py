"""Where a shell line runs: outside the sandbox, inside it, or inside it with git's data writable."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from robota.shell.lines import Command

# These need the user's credentials, which `auto` hides.
NEED_CREDENTIALS = ("git push", "git pull", "git fetch", "gh", "docker", "docker-compose")
ONLY_GIT = "only a line of nothing but everyday git and reading commands may write there"


@dataclass(frozen=True, slots=True)
class Placement:
    confined: bool
    git_places: frozenset[str] = frozenset()  # it may write the data of the repositories that hold these
    git_limit: str = ONLY_GIT  # why it may not; empty if it may
    tracking: frozenset[str] = frozenset()  # its git verbs, if it may need to record a branch's upstream
    mixed: str = ""  # why its commands cannot all work in one place, and what to do instead
    losing: tuple[tuple["Command", str], ...] = ()  # commands that undo cannot make up for, and why


OUTSIDE = Placement(confined=False)
PLAIN = Placement(confined=True, git_limit="only mode auto lets git write there")  # for any other mode
