"""Which back end confines commands on this machine."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from robota.execution.sandbox.backend import Backend, Confinement, HostRules, PortForwarder, SandboxRun


def pick_backend() -> Backend:
    """Whether it works here is for its `check` to say."""
    from robota.execution.sandbox.bubblewrap.backend import Bubblewrap

    return Bubblewrap()


class LazyBackend:
    """Picks the back end once it is needed, so that a robota that confines nothing never loads it."""

    def __init__(self) -> None:
        self._picked: Backend | None = None

    @property
    def _needed(self) -> Backend:
        self._picked = self._picked or pick_backend()
        return self._picked

    def check(self, workspace: Sequence[Path] = ()) -> str:
        return self._needed.check(workspace)

    def new_run(self, confinement: Confinement, hosts: HostRules) -> SandboxRun:
        return self._needed.new_run(confinement, hosts)

    @property
    def temporary(self) -> Path:
        return self._needed.temporary

    def in_tmp(self, path: Path, writable: Sequence[Path], environment: Mapping[str, str]) -> Path | None:
        return self._needed.in_tmp(path, writable, environment)

    @property
    def is_busy(self) -> bool:
        return self._picked is not None and self._picked.is_busy

    def sweep(self) -> list[str]:
        return self._picked.sweep() if self._picked else []

    @property
    def ports(self) -> PortForwarder | None:
        return self._picked.ports if self._picked else None

    def close(self) -> None:
        if self._picked:
            self._picked.close()
