"""From the gate's rules to the sandbox: whether it works, what a command may reach, and where its /tmp is."""

import os
from contextlib import suppress
from pathlib import Path

from robota.core.errors import RobotaError
from robota.core.modes import Mode
from robota.execution.sandbox.backend import Backend, Confinement, MayDrop
from robota.permissions.gate import Gate
from robota.permissions.placement import Placement
from robota.settings.resolved import Settings
from robota.system.paths import data_dir, names_in, real


class Sandboxing:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._checked_for: Gate | None = None

    def check(self, gate: Gate, mode: Mode) -> None:
        """Raises UsageError if the mode needs a sandbox, and that does not work here."""
        if gate.is_sandboxed(mode) and gate is not self._checked_for:
            self.backend.check(gate.workspace)
            self._checked_for = gate

    def own_tmp(self) -> str:
        """The folder that commands know as /tmp. Empty until a mode has needed the sandbox."""
        with suppress(OSError, RobotaError):  # a command reports why the folder cannot be made
            return str(self.backend.temporary) if self._checked_for else ""
        return ""

    def relocate(self, path: Path, gate: Gate, mode: Mode) -> Path:
        """The file tools see the sandbox's /tmp. What only the user's /tmp holds is still found there."""
        if not (gate.is_sandboxed(mode) and gate.may_read(path, mode)):
            return path
        if not (own := self.backend.in_tmp(path, gate.workspace, gate.environment)):
            return path
        is_new = mode.sandboxed and not os.path.lexists(path)
        return own if is_new or os.path.lexists(own) else path


def finish_git_after_kill(root: Path) -> list[str]:
    """Returns what the user must be told."""
    if not names_in(data_dir() / "git/running"):
        return []
    from robota.execution.sandbox.git_copy.private_copy import finish_after_kill

    return finish_after_kill(real(root))


def confinement(
    gate: Gate, settings: Settings, mode: Mode, placement: Placement | None = None, logs: Path | None = None
) -> Confinement:
    from robota.permissions.sandbox_paths import HiddenPaths, ProtectedPaths

    sandbox = settings.sandbox
    return Confinement(
        writable=gate.workspace,
        protected=ProtectedPaths(gate, mode),
        hidden=HiddenPaths(gate, mode, settings.credential_files),
        network=gate.network(mode),
        environment=settings.command_environment,
        readable=[*gate.opened_for_reading, *settings.sandbox_readable, *gate.allowed_for_reading(mode)],
        passed=sandbox.pass_env,
        logs=[logs] if logs else [],
        writes_git=mode.sandboxed,
        may_drop=placement.may_drop if placement else MayDrop(),
    )
