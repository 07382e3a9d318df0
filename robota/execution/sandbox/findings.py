"""What a confined command ran into, as facts. Each also carries its sentence for the model and the user."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal

from robota.core.access import Address


@dataclass(frozen=True, slots=True)
class Finding:
    text: str


@dataclass(frozen=True, slots=True)
class Hint(Finding):
    """A fact about the sandbox that bears on what the command did or printed."""


@dataclass(frozen=True, slots=True)
class UnreachableHost(Finding):
    """It was allowed, so the sandbox is not to blame."""

    address: Address


@dataclass(frozen=True, slots=True)
class Blocked(Finding):
    """Something that the sandbox kept from the command."""

    @property
    def subject(self) -> str:
        """The address, path or port, which each kind has as its first field."""
        field = fields(self)[1].name
        return f"{'port ' * (field == 'port')}{getattr(self, field)}"

    def to_json(self) -> dict[str, str]:
        return {each.name: str(getattr(self, each.name)) for each in fields(self)}


@dataclass(frozen=True, slots=True)
class RefusedHost(Blocked):
    address: Address
    cause: Literal["rules", "private address"]  # "rules" includes the user's answer to a question
    reason: str


@dataclass(frozen=True, slots=True)
class BlockedPath(Blocked):
    """The command or its error message named it, and it really is closed."""

    path: Path
    cause: Literal["hidden", "protected", "git", "outside the workspace"]  # all but the first are read-only
    is_write: bool = True  # False if the error could as well have come from reading


@dataclass(frozen=True, slots=True)
class AbsentPath(Blocked):
    """The command or its error message named it, and only the user's real home has it."""

    path: Path


@dataclass(frozen=True, slots=True)
class BlockedPort(Blocked):
    """The command named it, and it answers on the user's loopback but not inside."""

    port: int


@dataclass(frozen=True, slots=True)
class RunReport:
    findings: tuple[Finding, ...] = ()  # each once, in the order in which to tell them

    @property
    def blocked(self) -> tuple[Blocked, ...]:
        return tuple(each for each in self.findings if isinstance(each, Blocked))
