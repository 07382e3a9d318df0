"""Where a shell line runs: outside the sandbox, or inside it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from robota.execution.sandbox.backend import MayDrop

if TYPE_CHECKING:
    from robota.shell.lines import Command

# These need the user's credentials, which `auto` hides.
NEED_CREDENTIALS = ("git push", "git pull", "git fetch", "gh", "docker", "docker-compose")


@dataclass(frozen=True, slots=True)
class Placement:
    confined: bool
    git_limit: str = ""  # why it may not write git's data; empty if it may
    mixed: str = ""  # why it runs outside, although some of its commands would not by themselves
    irreversible_commands: tuple[tuple["Command", str], ...] = ()  # each with what undo cannot make up for
    may_drop: MayDrop = field(default_factory=MayDrop)


OUTSIDE = Placement(confined=False)
PLAIN = Placement(confined=True, git_limit="only mode auto lets git write there")  # for any other mode
